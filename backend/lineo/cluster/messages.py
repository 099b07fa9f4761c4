"""What passes between a run and its workers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lineo.cluster.notes import Note
from lineo.engine.order import Order
from lineo.record import Worker
from lineo_processes.cubes.region import Region
from lineo_processes.errors import OpenEOError


@dataclass(frozen=True)
class Brief:
    """All that it takes to evaluate the graph as the run has."""

    order: Order
    answers: list[Any]
    outline: str
    started_ns: int  # when the run began to read: a file that has gone since is an error


@dataclass(frozen=True)
class Piece:
    cube: int  # its number in the script
    region: Region  # of the cube, that the run is filling
    block: Region  # of that, which is wanted now
    staged: dict[int, tuple[np.ndarray, Region]]  # what it needs of the cubes that were computed ahead
    heard: dict[str, int]  # how many notes the run has of each replica


@dataclass(frozen=True)
class Report:
    worker: Worker
    replica: str
    first: int  # the number of the first note
    notes: list[Note]
    clock: float  # the worker's, when it wrote this
    cpu_seconds: float
    error: OpenEOError | None
