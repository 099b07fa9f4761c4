"""The labels of an evenly spaced axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Centres(Sequence[float]):
    """Pixel centres that are worked out on demand, so that the grids of thousands of files take no room."""

    edge: float  # of pixel 0
    step: float
    pixels: range

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Centres(self.edge, self.step, self.pixels[index])
        return self.edge + (self.pixels[index] + 0.5) * self.step

    def __iter__(self) -> Iterator[float]:
        return iter(np.asarray(self).tolist())

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return (
            self.edge + (np.arange(self.pixels.start, self.pixels.stop, self.pixels.step) + 0.5) * self.step
        )

    def extended(self, start: int, stop: int) -> "Centres":
        """Like a slice, but one that may reach past either end."""
        first, by = self.pixels.start, self.pixels.step
        return Centres(self.edge, self.step, range(first + start * by, first + stop * by, by))
