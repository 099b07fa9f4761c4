"""What processes need from the program that runs them."""

from collections.abc import Sequence
from typing import Any, Protocol

from lineo_processes.cubes.cube import Cube


class Backend(Protocol):
    def load(self, collection: str, bands: Sequence[str] | None) -> Cube:
        """A whole collection, or some of its bands in the order given."""

    def save(self, data: Any, format: str, options: dict[str, Any]) -> None:
        """Have `data` computed and written once the graph is evaluated."""

    def log(self, level: str, message: str) -> None: ...
