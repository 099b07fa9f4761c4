"""NetCDF files and Zarr stores: which variables are bands, and their values."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any, Protocol

import numpy as np

from lineo.lazy import xr
from lineo.sources import cf, cf_axes
from lineo.sources.cf_packing import packing
from lineo.sources.files import File, Unsuitable
from lineo.sources.layer import Layer
from lineo.sources.reading import Reading
from lineo.sources.remote import Remote
from lineo.sources.sizes import MOST_BANDS, check_chunk, check_length
from lineo_processes.cubes.region import Positions, Region, hull, shape


class Stored(Protocol):
    """A variable whose values can be read without its format's library."""

    @property
    def extent(self) -> tuple[int, ...]: ...

    def read(self, region: Region, out: np.ndarray, reading: Reading) -> None: ...


Opener = Callable[[File | Remote, Reading], AbstractContextManager["xr.Dataset"]]
Locator = Callable[[File | Remote, str, Reading], Stored | None]

# xarray only gives access to the arrays here. What their attributes mean is in `cf`.
UNDECODED: dict[str, Any] = {"decode_cf": False, "cache": False, "create_default_indexes": False}


def checked(dataset: xr.Dataset) -> xr.Dataset:
    """Before any of its values is read."""
    check_length(max(dataset.sizes.values(), default=0))
    for variable in dataset.variables.values():
        check_chunk(tuple(variable.encoding.get("preferred_chunks", {}).values()), variable.dtype.itemsize)
    return dataset


def layers(
    opened: Opener, located: Locator, file: File | Remote, companions: tuple[File, ...], reading: Reading
) -> list[Layer]:
    with opened(file, reading) as dataset:
        variables = cf.variables(dataset)
        roles = cf_axes.roles(variables)
        axes = cache(partial(cf_axes.axes, variables))
        measured = cf.measurements(dataset)
        rasters = _rasters(measured, roles, variables)
        skipped = tuple(name for name, each in measured.items() if name not in rasters and each.ndim > 1)
        found = []
        for name, order in rasters.items():
            variable = variables[name]
            names = dict(zip(order, map(str, variable.dims), strict=True))
            mapping = str(variable.attrs.get("grid_mapping", ""))
            crs = str(variable.attrs.get("crs") or dataset.attrs.get("crs", ""))
            t, y, x = axes(names.get("t"), names["y"], names["x"], mapping, crs)
            chunks = variable.encoding.get("preferred_chunks", {})
            y, x = (_chunked(axis, chunks.get(names[str(axis.axis)], 1)) for axis in (y, x))
            t = t and replace(t, chunk=chunks.get(names.get("t"), 1))
            tags = cf.variant(dataset, variable)
            for band, index in _bands(name, variable, order, variables):
                reader = Slice(opened, located, file, name, variable.shape, index)
                found.append(Layer(file, band, t, y, x, packing(variable), reader, companions, tags, skipped))
    if not found:
        curved = any(cf_axes.role(name, each) == "x" and each.ndim == 2 for name, each in variables.items())
        raise Unsuitable(
            "its grid is curvilinear or a swath. Regrid it first, as cdo remapnn does"
            if curved
            else "no variable of its root group lies on a grid of x and y"
        )
    return found


def _rasters(
    measured: cf.Variables, roles: dict[str, str], variables: cf.Variables
) -> dict[str, tuple[str | None, ...]]:
    """The variables on the grid, with the role of each of their dimensions."""
    orders = {
        name: tuple(roles.get(str(each)) for each in variable.dims) for name, variable in measured.items()
    }
    orders = {
        name: order for name, order in orders.items() if "".join(sorted(filter(None, order))) in ("xy", "txy")
    }
    # Beside others, one with a further dimension that has no labels is bookkeeping, such as bounds.
    labelled = {
        name: order
        for name, order in orders.items()
        if all(
            each in roles or size == 1 or cf.labels(variables.get(str(each)), size)
            for each, size in measured[name].sizes.items()
        )
    }
    return labelled or orders


@lru_cache(maxsize=256)
def _chunked(axis: Any, chunk: int) -> Any:
    return axis if chunk == 1 else replace(axis, chunk=chunk)


def _bands(
    name: str, variable: xr.Variable, order: tuple[str | None, ...], variables: Mapping[str, xr.Variable]
) -> Iterator[tuple[str, tuple[str | int, ...]]]:
    """A band for each pressure level, member or the like, with its index: an axis's role or a position."""
    further = [str(dimension) for dimension, role in zip(variable.dims, order, strict=True) if not role]
    if math.prod(variable.sizes[dimension] for dimension in further) > MOST_BANDS:
        raise Unsuitable(f"'{name}' would be more than {MOST_BANDS:,} bands")
    sizes = {dimension: variable.sizes[dimension] for dimension in further}
    labels = [
        cf.labels(variables.get(each), size) or list(map(str, range(1, size + 1)))
        for each, size in sizes.items()
    ]
    own_names = further in (["band"], ["bands"]) and not labels[0][0][:1].isdigit()
    # ERA5's final and preliminary values fill each other's gaps, so each `expver` is the same band.
    telling = [own_names or (size > 1 and each != "expver") for each, size in sizes.items()]
    for chosen in itertools.product(*map(enumerate, labels)):
        words = [label for _, label in itertools.compress(chosen, telling)]
        positions = (position for position, _ in chosen)
        yield (
            "_".join(words if own_names else [name, *words]),
            tuple(role or next(positions) for role in order),
        )


@dataclass(frozen=True, slots=True)
class Slice:
    """The reader of one band."""

    opened: Opener
    located: Locator
    file: File | Remote
    name: str
    extent: tuple[int, ...]  # of the variable. HDF5 may hold less, along an unlimited dimension
    index: tuple[str | int, ...]  # for each of its dimensions, an axis's role or a position

    def __call__(
        self, steps: Sequence[int], rows: range, columns: range, out: np.ndarray, reading: Reading
    ) -> None:
        if not isinstance(steps, range) and (np.diff(steps) <= 0).any():
            rising, order = np.unique(steps, return_inverse=True)
            values = np.empty((len(rising), *out.shape[1:]), out.dtype)
            self(rising.tolist(), rows, columns, values, reading)
            out[...] = values[order]
            return
        dates = hull(steps) if len(hull(steps)) == len(steps) else tuple(steps)
        wanted: dict[Any, Positions] = {"t": dates, "y": rows, "x": columns}
        region = tuple(
            range(each, each + 1) if isinstance(each, int) else wanted[each] for each in self.index
        )
        # The same memory, with the variable's axes.
        roles = sorted("tyx", key=lambda role: self.index.index(role) if role in self.index else -1)
        target = out.transpose(["tyx".index(role) for role in roles]).reshape(shape(region))
        stored = reading.direct and self.located(self.file, self.name, reading)
        if stored and stored.extent == self.extent:
            stored.read(region, target, reading)
            return
        key = tuple(
            slice(each.start, each.stop) if isinstance(each, range) else list(each) for each in region
        )
        with self.opened(self.file, reading) as dataset:
            target[...] = dataset.variables[self.name][key].to_numpy()
