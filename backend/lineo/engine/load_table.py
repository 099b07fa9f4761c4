"""Makes a lazy vector cube of a table."""

from functools import partial

import numpy as np

from lineo.sources.describe import blaming
from lineo.sources.reading import Reading
from lineo.sources.tables import Column, Table
from lineo.sources.touched import Touched
from lineo_processes.cubes.cube import Cube, Encoding, Recipe
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.features import bare
from lineo_processes.cubes.layout import broadcast, concatenate, take
from lineo_processes.cubes.region import Region, crop, hull, shape


def vector_cube(table: Table, bands: Dimension, reading: Reading, touched: Touched) -> Cube:
    touched.companions.update(table.files)
    if not bands:
        return bare(table.geometries)
    dimensions = (table.geometries, *([table.t] if table.t else []))
    parts = [
        broadcast(_column(table, table.columns[band], reading, touched), [*dimensions, bands.select([at])])
        for at, band in enumerate(bands.labels)
    ]
    cube = concatenate(parts, bands)
    if not (t := table.t):
        return cube
    return take(cube, t.name, [t.position(label) or 0 for label in sorted(set(t.labels))])


def _column(table: Table, column: Column, reading: Reading, touched: Touched) -> Cube:
    dimensions = (table.t, table.geometries) if column.dated and table.t else (table.geometries,)
    packing = column.packing

    def read(region: Region) -> np.ndarray:
        steps, rows = region[0] if column.dated else [0], hull(region[-1])
        stored = np.empty((len(steps), len(rows), 1), packing.stored)
        touched.times.update(dimensions[0].labels[step] for step in steps if column.dated)
        with blaming(table.files[0]):
            column.read(steps, rows, range(1), stored, reading)
        values = packing.unpack(stored).reshape(*shape(region)[:-1], -1)
        return crop(values, (*region[:-1], rows), region).astype(packing.dtype, copy=False)

    return Cube(
        dimensions, packing.dtype, lambda region: Recipe((), partial(read, region)), (packing.encoding,)
    )


def nothing(dimensions: tuple[Dimension, ...], encoding: Encoding) -> Cube:
    """A cube of no-data."""
    dtype = np.result_type(encoding.dtype, np.float32)
    return Cube(
        dimensions,
        dtype,
        lambda region: Recipe((), partial(np.full, shape(region), np.nan, dtype)),
        (encoding,),
    )
