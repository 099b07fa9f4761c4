"""What a node has read, for the record of its run."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from lineo.sources.files import File
from lineo.sources.pieces import Piece
from lineo.sources.remote import Remote
from lineo_processes.cubes.instant import Instant
from lineo_processes.errors import listing


@dataclass
class Touched:
    """What was really read."""

    files: set[File | Remote] = field(default_factory=set)
    companions: set[File | Remote] = field(default_factory=set)  # that describe them
    bands: set[str] = field(default_factory=set)
    times: set[Instant] = field(default_factory=set)
    values: int = 0  # read from them
    watch: Callable[[Piece, np.ndarray], None] | None = None  # hears of the stored values too

    def summary(self) -> dict[str, object]:
        dates = (
            {"dates": len(self.times), "from": str(min(self.times)), "to": str(max(self.times))}
            if self.times
            else {}
        )
        return {"bands": sorted(self.bands), **dates, "files": len(self.files), "values": self.values}

    def __str__(self) -> str:
        dates = f" on {len(self.times)} dates" if len(self.times) > 1 else ""
        return (
            f"{listing(sorted(self.bands))}{dates} from {len(self.files)} file{'s' * (len(self.files) > 1)}"
        )
