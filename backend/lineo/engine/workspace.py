"""The back-end that processes see during one run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lineo import formats
from lineo.catalog.folders import Catalog
from lineo.catalog.grid import common_grid
from lineo.engine.monitor import Monitor
from lineo.formats.format import Format
from lineo.sources.mosaic import Mosaic, Touched
from lineo.sources.reading import Reading
from lineo_processes.cubes.cube import Cube, current_node
from lineo_processes.cubes.layout import broadcast, concatenate
from lineo_processes.errors import listing
from lineo_processes.families.filters import find_bands


@dataclass(frozen=True)
class Save:
    node: str
    data: Any
    format: Format
    stem: str  # of its files' names
    options: dict[str, Any]


class Workspace:
    def __init__(self, catalog: Catalog, reading: Reading, monitor: Monitor) -> None:
        self._catalog, self._reading, self._monitor = catalog, reading, monitor
        self.touched: dict[str, Touched] = defaultdict(Touched)  # by node
        self.saves: list[Save] = []

    def load(self, collection: str, bands: Sequence[str] | None) -> Cube:
        found = self._catalog.collection(collection)
        chosen = found.bands if bands is None else found.bands.select(find_bands(found.bands, bands))
        y, x = common_grid(layer for band in chosen.labels for layer in found.layers[band])
        parts = []
        for position, band in enumerate(chosen.labels):
            layers = found.layers[band]
            t = found.t if layers[0].t else None
            cube = Mosaic(layers, t, y, x, self._reading, self.touched[_node()]).cube()
            parts.append(broadcast(cube, [*([found.t] if found.t else []), chosen.select([position]), y, x]))
        return concatenate(parts, chosen)

    def save(self, data: Any, format: str, options: dict[str, Any]) -> None:
        chosen = formats.named(format)
        chosen.check(data, options)
        if unknown := options.keys() - formats.OPTIONS.keys() - chosen.options.keys() - {"format"}:
            self.log("warning", f"{chosen.name} has no option {listing(sorted(unknown))}. That is ignored.")
        stem = formats.free_stem(options, taken=[save.stem for save in self.saves])
        self.saves.append(Save(_node(), data, chosen, stem, options))

    def log(self, level: str, message: str) -> None:
        self._monitor.log(level, f"Node '{_node()}': {message}")


def _node() -> str:
    return current_node.get() or ""
