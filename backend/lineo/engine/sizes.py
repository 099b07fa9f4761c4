"""Limits on what a node gives, and on what a run saves."""

from collections.abc import Iterable
from typing import Any

from lineo.engine.trace import blame
from lineo.engine.workspace import Save
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.region import size
from lineo_processes.limits import ARRAY_LENGTH, NESTING, PIXELS, SYNC_PIXELS
from lineo_processes.loops import check_looped

_CONTAINERS = (list, dict)


def check_size(value: Any) -> None:
    """Each node can put the last one's array twice into a new one, doubling it at no cost."""
    if not isinstance(value, _CONTAINERS):
        return
    level, elements, most = [value], 0, ARRAY_LENGTH.value
    for _ in range(NESTING.value):
        containers = [
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, _CONTAINERS)
        ]
        if (elements := elements + sum(map(len, containers))) > most:
            raise ARRAY_LENGTH.exceeded("Its result has too many elements.")
        if not (level := [item for container in containers for item in container]):
            return check_looped(elements)
    raise NESTING.exceeded("Its result has too many levels.")


def check_saved(saves: Iterable[Save], synchronous: bool) -> None:
    """Only what is saved counts: a larger cube may be reduced, or cut into tiles, on the way."""
    limit, advice = (SYNC_PIXELS, "Use a batch job.") if synchronous else (PIXELS, "Produce it in tiles.")
    pixels = 0
    for save in saves:
        if isinstance(save.data, Cube) and (pixels := pixels + size(save.data.whole)) > limit.value:
            message = f"The results would have {pixels:,} pixels, counting each band and date. {advice}"
            raise blame(limit.exceeded(message), save.node)
