"""The processes, one module for each family. Importing this package registers them all."""

from lineo_processes.families import (  # noqa: F401
    arithmetic,
    arrays,
    callbacks,
    climatology,
    comparison,
    curves,
    dates,
    dimensions,
    filters,
    focal,
    indices,
    inspection,
    iteration,
    logic,
    masks,
    merge,
    reducers,
    reshaping,
    results,
    running,
    sorting,
    storage,
    temporal,
    texts,
    udfs,
)
from lineo_processes.registry import PROCESSES

__all__ = ["PROCESSES"]
