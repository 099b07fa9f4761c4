"""What Lineo takes from openeo-processes-dask: the definitions, and its element-wise maths."""

import importlib
import importlib.util
import keyword
import sys
from types import ModuleType
from typing import Any

from openeo_processes_dask import specs

_PACKAGE = "openeo_processes_dask.process_implementations"


def definition(process_id: str) -> dict[str, Any]:
    name = (
        process_id if process_id in specs.__all__ and not keyword.iskeyword(process_id) else f"_{process_id}"
    )
    return getattr(specs, name)


def _import_maths() -> ModuleType:
    """Import the one module, without running the packages around it.

    Their `__init__` imports every process. That takes over a second and needs a dozen more libraries,
    for loaders and a UDF runner that Lineo must not expose.
    """
    before = set(sys.modules)
    for package in _PACKAGE, f"{_PACKAGE}.cubes":
        if package not in sys.modules and (spec := importlib.util.find_spec(package)):
            sys.modules[package] = importlib.util.module_from_spec(spec)
    try:
        return importlib.import_module(f"{_PACKAGE}.math")
    finally:
        # Leave no hollow package behind for a program that imports the real one.
        for name in set(sys.modules) - before:
            if name.startswith(_PACKAGE):
                del sys.modules[name]


maths = _import_maths()
