"""NetCDF files: which variables are bands, and their pixels."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import netCDF4
import numpy as np

from lineo.sources import cf
from lineo.sources.files import File
from lineo.sources.layer import Layer
from lineo.sources.reading import Reading

LOCK = threading.RLock()  # the NetCDF library is not thread-safe
_MOST_OPEN = 16


def layers(file: File) -> list[Layer]:
    with LOCK, _open(file.path) as dataset:
        coordinates = {name: each for name, each in dataset.variables.items() if each.dimensions == (name,)}
        roles = {name: role for name, each in coordinates.items() if (role := cf.role(each))}
        auxiliary = {
            name
            for each in dataset.variables.values()
            for name in str(getattr(each, "coordinates", "")).split()
        }
        axes = cache(partial(cf.axes, dataset))
        found = [
            _layer(file, variable, roles, axes)
            for name, variable in dataset.variables.items()
            if name not in auxiliary and _is_raster(variable, roles)
        ]
    if not found:
        raise ValueError("no variable lies on a grid of x and y, or of x, y and time")
    return found


def _open(path: Path) -> netCDF4.Dataset:
    dataset = netCDF4.Dataset(path)
    dataset.set_auto_maskandscale(False)
    return dataset


def _is_raster(variable: netCDF4.Variable, roles: dict[str, str]) -> bool:
    sizes = dict(zip(variable.dimensions, variable.shape, strict=True))
    return (
        sorted(roles[name] for name in sizes if name in roles) in (["x", "y"], ["t", "x", "y"])
        and all(size == 1 for name, size in sizes.items() if name not in roles)
        and variable.size > 0
        and np.dtype(variable.dtype).kind in "iuf"
    )


def _layer(
    file: File, variable: netCDF4.Variable, roles: dict[str, str], axes: Callable[..., cf.Axes]
) -> Layer:
    names = {roles[name]: name for name in variable.dimensions if name in roles}
    t, y, x = axes(names.get("t"), names["y"], names["x"], str(getattr(variable, "grid_mapping", "")))
    order = tuple(roles.get(name) for name in variable.dimensions)
    if isinstance(chunking := variable.chunking(), list):
        chunks = dict(zip(order, chunking, strict=True))
        y, x = replace(y, chunk=chunks["y"]), replace(x, chunk=chunks["x"])
        t = t and replace(t, chunk=chunks.get("t", 1))
    read = partial(_read, file.path, variable.name, order)
    return Layer(file, variable.name, t, y, x, cf.packing(variable), read)


def _read(
    path: Path,
    name: str,
    roles: tuple[str | None, ...],
    steps: Sequence[int],
    rows: range,
    columns: range,
    out: np.ndarray,
    reading: Reading,
) -> None:
    consecutive = (np.diff(steps) == 1).all()
    index = {
        "t": slice(steps[0], steps[-1] + 1) if consecutive else list(steps),
        "y": slice(rows.start, rows.stop),
        "x": slice(columns.start, columns.stop),
        None: 0,
    }
    with LOCK:
        values = _handle(path, reading)[name][tuple(index[role] for role in roles)]
    present = [role for role in roles if role]
    out[...] = values.transpose([present.index(role) for role in "tyx" if role in present])


def _handle(path: Path, reading: Reading) -> netCDF4.Dataset:
    """Files stay open during a run, for the sake of the library's chunk cache."""
    if not reading.handles:
        reading.callback(_close, reading, 0)
    if path not in reading.handles:
        _close(reading, _MOST_OPEN - 1)
        reading.handles[path] = _open(path)
    return reading.handles[path]


def _close(reading: Reading, keep: int) -> None:
    with LOCK:
        while len(reading.handles) > keep:
            reading.handles.pop(next(iter(reading.handles))).close()
