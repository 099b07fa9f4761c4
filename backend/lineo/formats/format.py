"""What an output format is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lineo.record import Written
from lineo_processes.cubes.cube import Cube
from lineo_processes.errors import OpenEOError


@dataclass(frozen=True)
class Format:
    name: str
    title: str
    media_type: str
    gis_data_types: tuple[str, ...]
    objection: Callable[[Any], str | None]  # why it cannot hold the data, asked before that is computed
    # Takes the data, a cube's values, a path less its ending, and the options.
    write: Callable[[Any, Any, Path, dict[str, Any]], list[Written]]
    options: dict[str, Any] = field(default_factory=dict)  # the schema of each, by name

    def check(self, data: Any, options: dict[str, Any]) -> None:
        if objection := self.objection(data):
            raise OpenEOError("FormatUnsuitable", f"{self.name} cannot hold this result: {objection}")
        if isinstance(data, Cube) and not all(data.whole):
            empty = next(dimension.name for dimension in data.dimensions if not len(dimension))
            raise OpenEOError(
                "DataCubeEmpty", f"There is nothing to save: a filter has left no label of '{empty}'."
            )


def with_ending(stem: Path, ending: str) -> Path:
    return stem.with_name(stem.name + ending)
