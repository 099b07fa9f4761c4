"""Makes a lazy cube of what a graph asks of a collection."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from lineo import parallel
from lineo.catalog.collection import Collection, joint_times
from lineo.catalog.grid import Grid, joint_grid, main_zone, zones
from lineo.catalog.naming.damage import fail
from lineo.catalog.part import Part
from lineo.catalog.selection import Warn, choose_bands, choose_parts, passing
from lineo.catalog.stac.fetch import open_layers
from lineo.sources.describe import IMAGES, blaming
from lineo.sources.files import unreadable
from lineo.sources.layer import Layer
from lineo.sources.mosaic import Mosaic, Touched
from lineo.sources.reading import Reading
from lineo.sources.tables import Column, Table
from lineo.sources.web import CONNECTIONS
from lineo_processes.backend import Selection
from lineo_processes.cubes.cube import Cube, Encoding, Recipe, common_encoding
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.features import bare
from lineo_processes.cubes.grid import resample
from lineo_processes.cubes.layout import broadcast, concatenate, gather, pick, take, with_dimension
from lineo_processes.cubes.pixelwise import pixelwise
from lineo_processes.cubes.region import Region, crop, hull, shape
from lineo_processes.errors import OpenEOError


@dataclass(frozen=True)
class Loader:
    collection: Collection
    reading: Reading
    touched: Touched
    warn: Warn
    dry: bool  # no pixel will be read, so a file whose STAC gives its grid need not be opened

    def cube(self, selection: Selection) -> Cube | None:
        bands = choose_bands(self.collection, selection)
        for note in self.collection.notes:
            if note.warns:
                self.warn(note.text)
        if table := self.collection.table:
            kept = np.flatnonzero(passing(self.collection, selection, self.warn))
            return take(self._vector(table, bands), "geometry", kept)
        parts = choose_parts(self.collection, bands, selection, self.warn)
        parts = [part for part in parts if not part.unopened or part.unopened.location]
        remote = any(part.unopened and isinstance(part.unopened.location, str) for part in parts)
        layers = [each.as_layer() for each in parallel.each(self._open, parts, CONNECTIONS if remote else 1)]
        t = joint_times(layer.t for layer in layers)
        if not layers or (
            not t and any(part.t for part in self.collection.parts if part.band in bands.labels)
        ):
            return None
        return self._raster(layers, t or self.collection.t, bands, selection)

    def _open(self, part: Part) -> Part:
        """A file's own grid counts, since that in its STAC is at times wrong."""
        if not (asset := part.unopened) or (self.dry and asset.has_grid and asset.format in IMAGES):
            return part
        try:
            layers = open_layers(asset.location, asset.format, self.reading)
        except OpenEOError as error:
            if (
                not asset.has_grid
                or asset.format not in IMAGES
                or error.code not in ("FileNotFound", "FileContentInvalid")
            ):
                raise
            # A later filter may yet drop it.
            return replace(part, layer=replace(part.layer, read=partial(fail, error)))
        named = [layer for layer in layers if asset.format not in IMAGES and layer.band == part.band]
        if not named and (len(layers) != asset.bands or (asset.format not in IMAGES and len(layers) > 1)):
            reason = f"it has {len(layers)} bands, and its STAC does not say which of them '{part.band}' is"
            raise unreadable(layers[0].file.path, reason)
        layer = named[0] if named else layers[asset.position]
        return replace(part, layer=layer, t=layer.t or (part.t and part.t.select([0])))

    def _raster(
        self, layers: Sequence[Layer], t: Dimension | None, bands: Dimension, selection: Selection
    ) -> Cube:
        """Files in another CRS are put together on their own grid, and then fill the main one's gaps."""
        found = zones(layers)
        main = main_zone(found, selection.box)
        grid = joint_grid(main, found)
        cubes = []
        for zone in sorted(found, key=lambda zone: zone is not main):
            own = self._stack(
                [layers[member] for member in zone.members], t, bands, grid if zone is main else zone.grid
            )
            cubes.append(resample(own, *grid))
        return reduce(_first_valid, cubes)

    def _stack(self, layers: Sequence[Layer], t: Dimension | None, bands: Dimension, grid: Grid) -> Cube:
        by_band = defaultdict(list)
        for layer in layers:
            by_band[layer.band].append(layer)
        parts = []
        for position, band in enumerate(bands.labels):
            if own := by_band[band]:
                cube = Mosaic(
                    own, t if own[0].t else None, grid, self.collection.scenes, self.reading, self.touched
                ).cube()
            else:
                cube = _nothing((), self.collection.encodings[band])
            parts.append(broadcast(cube, [*([t] if t else []), bands.select([position]), *grid]))
        return concatenate(parts, bands)

    def _vector(self, table: Table, bands: Dimension) -> Cube:
        self.touched.companions.update(table.files)
        if not bands:
            return bare(table.geometries)
        dimensions = (table.geometries, *([table.t] if table.t else []))
        parts = [
            broadcast(self._column(table, table.columns[band]), [*dimensions, bands.select([position])])
            for position, band in enumerate(bands.labels)
        ]
        cube, t = concatenate(parts, bands), self.collection.t
        return (
            gather([cube], t, np.array([table.t.position(label) for label in t.labels]))
            if t and table.t
            else cube
        )

    def _column(self, table: Table, column: Column) -> Cube:
        dimensions = (table.t, table.geometries) if column.dated and table.t else (table.geometries,)

        def read(region: Region) -> np.ndarray:
            steps, rows = region[0] if column.dated else [0], hull(region[-1])
            stored = np.empty((len(steps), len(rows), 1), column.packing.stored)
            self.touched.times.update(dimensions[0].labels[step] for step in steps if column.dated)
            with blaming(table.files[0]):
                column.read(steps, rows, range(1), stored, self.reading)
            values = column.packing.unpack(stored).reshape(*shape(region)[:-1], -1)
            return crop(values, (*region[:-1], rows), region)

        packing = column.packing
        return Cube(
            dimensions, packing.dtype, lambda region: Recipe((), partial(read, region)), (packing.encoding,)
        )


def _nothing(dimensions: tuple[Dimension, ...], encoding: Encoding) -> Cube:
    dtype = np.result_type(encoding.dtype, np.float32)
    return Cube(
        dimensions,
        dtype,
        lambda region: Recipe((), partial(np.full, shape(region), np.nan, dtype)),
        (encoding,),
    )


def _first_valid(a: Cube, b: Cube) -> Cube:
    encodings = tuple(
        common_encoding([a.encoding(band), b.encoding(band)]) for band in range(len(a["bands"]))
    )

    def fill(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(first), second, first)

    return pixelwise(fill, [a, b], encodings)


def as_described(cube: Cube, dimensions: Any) -> Cube:
    """With the dimensions of a STAC's `cube:dimensions`, which clients take for granted."""
    if not (
        isinstance(dimensions, dict)
        and dimensions
        and all(isinstance(each, dict) for each in dimensions.values())
    ):
        return cube
    names = {str(each.get("axis") or each.get("type")): name for name, each in dimensions.items()}
    for own in cube.dimensions:
        if name := names.get(own.axis or own.type):
            cube = cube if name in cube.names else with_dimension(cube, own.name, replace(own, name=name))
        elif own.type == "bands" and (other := _other(own, dimensions)):
            cube = with_dimension(cube, own.name, other)
        elif len(own) == 1 and not own.axis:
            cube = pick(cube, own.name, 0)
    return cube


def _other(bands: Dimension, dimensions: dict[str, Any]) -> Dimension | None:
    """Labels such as quantiles, which a GeoTIFF holds as bands."""
    for name, each in dimensions.items():
        values = {
            str(value): value for value in each.get("values") or () if isinstance(value, str | int | float)
        }
        if each.get("type") == "other" and name not in "xy" and values.keys() >= set(bands.labels):
            return Dimension(name, "other", tuple(values[band] for band in bands.labels))
    return None
