"""What Lineo takes from openeo-processes-dask: the definitions, and its element-wise maths."""

import importlib
import importlib.util
import json
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import openeo_processes_dask

_PACKAGE = "openeo_processes_dask.process_implementations"
# Importing `specs` would read all of them, and in the locale's encoding.
_DEFINITIONS = Path(openeo_processes_dask.__file__).parent / "specs" / "openeo-processes"


def definition(process_id: str) -> dict[str, Any]:
    return json.loads((_DEFINITIONS / f"{process_id}.json").read_bytes())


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
