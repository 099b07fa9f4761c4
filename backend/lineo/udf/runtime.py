"""The one runtime: the Python that Lineo is installed in."""

import platform
import re
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

from lineo_processes.errors import OpenEOError

VERSION = f"3.{sys.version_info.minor}"
# Those that UDFs commonly use. The list is public, so it does not tell all that is installed.
_LIBRARIES = """dask geopandas lightgbm netCDF4 numba numpy onnxruntime openeo pandas pyarrow pyproj rasterio
requests rioxarray scikit-image scikit-learn scipy shapely statsmodels tensorflow torch xarray xgboost"""


@cache
def runtimes() -> dict[str, Any]:
    libraries = {}
    for name in _LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            libraries[name] = {"version": metadata.version(name)}
    versions = {version: {"libraries": libraries} for version in ("3", VERSION)}
    return {
        "Python": {"title": f"Python {VERSION}", "type": "language", "default": VERSION, "versions": versions}
    }


def check_runtime(runtime: str, version: str | None) -> str | None:
    """A warning, if there is one. Code for an earlier Python 3 nearly always runs."""
    if runtime.casefold() != "python":
        raise OpenEOError("InvalidRuntime", f"There is no UDF runtime '{runtime:.80}'. There is 'Python'.")
    if version in (None, "3", VERSION, platform.python_version()):
        return None
    asked = re.fullmatch(r"3\.(\d{1,2})(\.\d+)?", version or "")
    if not asked or int(asked[1]) > sys.version_info.minor:
        raise OpenEOError("InvalidVersion", f"There is no Python '{version:.80}'. There is '{VERSION}'.")
    return f"The UDF asks for Python {version}, and runs on {platform.python_version()}."
