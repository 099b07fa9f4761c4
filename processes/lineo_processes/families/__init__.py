"""The processes, one module for each family. Importing this package registers them all."""

from lineo_processes.families import (  # noqa: F401
    arithmetic,
    arrays,
    callbacks,
    climatology,
    clouds,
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
    neighborhood,
    radar,
    reducers,
    resampling,
    reshaping,
    results,
    running,
    sorting,
    spatial_reducers,
    storage,
    temporal,
    texts,
    udfs,
)
from lineo_processes.registry import PROCESSES

__all__ = ["PROCESSES"]
