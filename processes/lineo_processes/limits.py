"""Limits on what a few characters of a graph can ask for."""

from typing import Any

from lineo_processes.errors import OpenEOError, invalid
from lineo_processes.loops import check_looped

MAX_ARRAY_LENGTH = 1_000_000
MAX_TEXT_LENGTH = 10_000_000
MAX_NESTING = 64
MAX_GRID_SIDE = 5_000_000  # pixels: the equator at 10 m
MAX_WINDOW_VALUES = 1_000_000_000
MAX_OVERLAP_FACTOR = 100_000
MAX_SMALL_WINDOWS = 100_000
MAX_GEOMETRIES = 1_000_000  # that one process makes


def check_array_length(length: float, parameter: str) -> None:
    if length > MAX_ARRAY_LENGTH:
        raise invalid(parameter, f"the array would have more than {MAX_ARRAY_LENGTH:,} elements, the limit.")


def check_size(value: Any) -> None:
    """Each node can put the last one's array twice into a new one, doubling it at no cost."""
    level, elements = [value], 0
    for _ in range(MAX_NESTING):
        containers = [
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, list | dict)
        ]
        elements += sum(map(len, containers))
        if elements > MAX_ARRAY_LENGTH:
            break
        if not (level := [item for container in containers for item in container]):
            return check_looped(elements)
    message = f"Its result has more than {MAX_ARRAY_LENGTH:,} elements or {MAX_NESTING} levels, the limits."
    raise OpenEOError("ProcessGraphComplexity", message)


def check_memory(needed: int, memory: int, what: str, advice: str) -> None:
    """For work that the engine cannot cut up."""
    if needed > memory:
        message = f"{what} needs {needed / 1e6:,.0f} MB, and a job may take {memory / 1e6:,.0f} MB."
        raise OpenEOError(
            "ProcessGraphComplexity", f"{message} {advice}, or raise the memory setting (LINEO_MEMORY)."
        )


def check_window(values: int, core: int) -> None:
    """A window with its overlap, and the part of it that is kept."""
    if values > MAX_WINDOW_VALUES:
        raise invalid("size", f"a window would have {values:,} values. The limit is {MAX_WINDOW_VALUES:,}.")
    if values > MAX_OVERLAP_FACTOR * core:
        raise invalid("overlap", f"it makes a window over {MAX_OVERLAP_FACTOR:,} times as large, the limit.")
