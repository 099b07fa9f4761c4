"""Makes a lazy cube of what a graph asks of a collection."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from lineo import parallel
from lineo.catalog.collection import Collection, joint_times
from lineo.catalog.grid import Grid, Zone, joint_grid, main_zone, wrapped, zones
from lineo.catalog.naming.damage import fail
from lineo.catalog.part import Part
from lineo.catalog.selection import Warn, choose_bands, choose_parts, passing, reconciled
from lineo.catalog.stac.fetch import open_layers
from lineo.engine.load_table import nothing, vector_cube
from lineo.sources.describe import IMAGES
from lineo.sources.files import unreadable
from lineo.sources.layer import Layer
from lineo.sources.mosaic import Mosaic
from lineo.sources.overviews import coarsened
from lineo.sources.reading import Reading
from lineo.sources.touched import Touched
from lineo.sources.web import CONNECTIONS
from lineo_processes.backend import Selection
from lineo_processes.cubes.cube import Cube, Encoding, common_encoding
from lineo_processes.cubes.dimension import Dimension, same_crs
from lineo_processes.cubes.grid import resample
from lineo_processes.cubes.layout import broadcast, concatenate, take
from lineo_processes.cubes.pixelwise import first_known
from lineo_processes.errors import OpenEOError


@dataclass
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
        layers = [part.as_layer() for part in self.parts(bands, selection)]
        t = joint_times(layer.t for layer in layers)
        if not layers or (
            not t and any(part.t for part in self.collection.parts if part.band in bands.labels)
        ):
            return None
        found = zones(chosen := coarsened(layers, self.reading))
        return self._raster(chosen, found, self.grid(found, selection), self.times(t), bands)

    def parts(self, bands: Dimension, selection: Selection) -> list[Part]:
        parts = choose_parts(self.collection, bands, selection, self.warn)
        parts = [part for part in parts if not part.unopened or part.unopened.location]
        remote = any(part.unopened and isinstance(part.unopened.location, str) for part in parts)
        return reconciled(self.collection, parallel.each(self._open, parts, CONNECTIONS if remote else 1))

    def grid(self, found: Sequence[Zone], selection: Selection) -> Grid:
        return joint_grid(main_zone(found, selection.box), found)

    def times(self, of_parts: Dimension | None) -> Dimension | None:
        return of_parts or self.collection.t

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
        self, layers: Sequence[Layer], found: list[Zone], grid: Grid, t: Dimension | None, bands: Dimension
    ) -> Cube:
        """Files in another CRS are put together on their own grid, and then fill the main one's gaps."""
        main = next((zone for zone in found if same_crs(zone.grid[1].crs, grid[1].crs)), None)
        cubes = []
        # By name, so that their order is the same whichever of them a box leaves out.
        for zone in sorted(found, key=lambda zone: "" if zone is main else str(zone.grid[1].crs)):
            own = self._stack(
                [layers[member] for member in zone.members], t, bands, grid if zone is main else zone.grid
            )
            cubes.append(resample(own, *grid))
        return reduce(_first_valid, cubes)

    def _stack(self, layers: Sequence[Layer], t: Dimension | None, bands: Dimension, grid: Grid) -> Cube:
        by_band = defaultdict(list)
        for layer in wrapped(layers, grid[1]):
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
