"""The processes, one module for each family. Importing this package registers them all."""

from lineo_processes.families import (  # noqa: F401
    arithmetic,
    arrays,
    callbacks,
    clouds,
    comparison,
    dimensions,
    filters,
    focal,
    indices,
    logic,
    masks,
    merge,
    neighborhood,
    radar,
    reducers,
    resampling,
    spatial_reducers,
    storage,
)
from lineo_processes.registry import PROCESSES

__all__ = ["PROCESSES"]
