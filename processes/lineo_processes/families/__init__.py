"""The processes, one module for each family. Importing this package registers them all."""

from lineo_processes.families import (  # noqa: F401
    arithmetic,
    arrays,
    callbacks,
    comparison,
    conversion,
    dimensions,
    filters,
    focal,
    indices,
    logic,
    masks,
    merge,
    polygons,
    reducers,
    sampling,
    storage,
    vectors,
    zonal,
)
from lineo_processes.registry import PROCESSES

__all__ = ["PROCESSES"]
