"""Runs independent tasks on dask's threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import dask.threaded
from dask.system import CPU_COUNT

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = int(os.environ.get("LINEO_THREADS") or CPU_COUNT)


def each(function: Callable[[Item], Result], items: Sequence[Item], threads: int = THREADS) -> list[Result]:
    """`function` of each item, in order. When one raises, none is left running."""
    if len(items) < 2 or threads < 2:
        return [function(item) for item in items]
    tasks = {("task", index): (partial(function, item),) for index, item in enumerate(items)}
    with ThreadPoolExecutor(threads) as pool:
        return list(dask.threaded.get(tasks, list(tasks), pool=pool))
