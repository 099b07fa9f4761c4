"""What a UDF's process gets: its environment, its memory and its time."""

import os
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from lineo.memory import LEAST, budget

# What finds programs and data, or sets a language or a number of threads. Not proxies, which hold passwords.
_VARIABLES = """PATH HOME USER LOGNAME TMPDIR TZ LANG LANGUAGE LC_* XDG_CACHE_HOME *_NUM_THREADS
PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONNOUSERSITE PYTHONUTF8 PYTHONHASHSEED PYTHONDONTWRITEBYTECODE
PYTHONPYCACHEPREFIX VIRTUAL_ENV CONDA_PREFIX LD_LIBRARY_PATH DYLD_LIBRARY_PATH NUMBA_CACHE_DIR
GDAL_DATA GDAL_DRIVER_PATH PROJ_DATA PROJ_LIB HDF5_PLUGIN_PATH CUDA_HOME CUDA_VISIBLE_DEVICES
SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE"""
_LEAST_DEFAULT = 4 * 10**9  # bytes
_SECONDS = 3600


class Bounds(NamedTuple):
    memory: int  # in bytes, of one process with all that it starts
    seconds: float  # for one call


def bounds() -> Bounds:
    """Raises a ValueError that names the variable at fault."""
    return Bounds(_memory(os.environ.get("LINEO_UDF_MEMORY")), _seconds(os.environ.get("LINEO_UDF_SECONDS")))


def _memory(setting: str | None) -> int:
    if not setting:
        return max(budget(), _LEAST_DEFAULT)
    with suppress(ValueError):
        return budget(setting)
    raise ValueError(f"LINEO_UDF_MEMORY must be {LEAST // 10**6}MB or more, such as 8GB, not '{setting}'.")


def _seconds(setting: str | None) -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(setting or _SECONDS)) <= 10**9:
            return seconds
    raise ValueError(f"LINEO_UDF_SECONDS must be a positive number, not '{setting}'.")


def environment() -> dict[str, str]:
    kept = [*_VARIABLES.split(), *os.environ.get("LINEO_UDF_VARIABLES", "").split()]
    return {
        name: value for name, value in os.environ.items() if any(fnmatchcase(name, each) for each in kept)
    }
