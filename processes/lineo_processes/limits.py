"""Limits on what a few characters of a graph can ask for."""

from lineo_processes.errors import invalid

MAX_ARRAY_LENGTH = 1_000_000


def check_array_length(length: float, parameter: str) -> None:
    if length > MAX_ARRAY_LENGTH:
        raise invalid(parameter, f"the array would have more than {MAX_ARRAY_LENGTH:,} elements, the limit.")
