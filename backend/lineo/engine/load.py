"""Makes a lazy cube of what a graph asks of a collection."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from lineo import parallel
from lineo.catalog.collection import Collection, joint_times
from lineo.catalog.grid import Grid, joint_grid, main_zone, zones
from lineo.catalog.naming.damage import fail
from lineo.catalog.part import Part
from lineo.catalog.selection import Warn, choose_bands, choose_parts, passing
from lineo.catalog.stac.fetch import open_layers
from lineo.engine.load_table import nothing, vector_cube
from lineo.sources.describe import IMAGES
from lineo.sources.files import unreadable
from lineo.sources.layer import Layer
from lineo.sources.mosaic import Mosaic, Touched
from lineo.sources.overviews import coarsened
from lineo.sources.reading import Reading
from lineo.sources.web import CONNECTIONS
from lineo_processes.backend import Selection
from lineo_processes.cubes.cube import Cube, Encoding, common_encoding
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.grid import resample
from lineo_processes.cubes.layout import broadcast, concatenate, take
from lineo_processes.cubes.pixelwise import first_known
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
            return take(vector_cube(table, bands, self.reading, self.touched), "geometry", kept)
        parts = choose_parts(self.collection, bands, selection, self.warn)
        parts = [part for part in parts if not part.unopened or part.unopened.location]
        remote = any(part.unopened and isinstance(part.unopened.location, str) for part in parts)
        layers = [each.as_layer() for each in parallel.each(self._open, parts, CONNECTIONS if remote else 1)]
        t = joint_times(layer.t for layer in layers)
        if not layers or (
            not t and any(part.t for part in self.collection.parts if part.band in bands.labels)
        ):
            return None
        return self._raster(coarsened(layers, self.reading), t or self.collection.t, bands, selection)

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
                cube = nothing((), self.collection.encodings.get(band, Encoding(np.dtype(np.float32))))
            parts.append(broadcast(cube, [*([t] if t else []), bands.select([position]), *grid]))
        return concatenate(parts, bands)


def _first_valid(a: Cube, b: Cube) -> Cube:
    encodings = tuple(
        common_encoding([a.encoding(band), b.encoding(band)]) for band in range(len(a["bands"]))
    )
    return first_known(a, b, encodings)
