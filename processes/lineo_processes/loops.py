"""Limits on loops inside loops, whose work multiplies. They are checked on the way in, before it is done."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from lineo_processes.limits import LOOP_ELEMENTS, LOOP_NODES, LOOP_VALUES, Limit


class _Rounds(NamedTuple):
    """The products of the lengths of the loops around a node."""

    in_turn: int = 1
    at_once: int = 1  # loops over pixels' arrays, which each add a dimension


_rounds: ContextVar[_Rounds] = ContextVar("rounds", default=_Rounds())  # noqa: B039


@contextmanager
def loop(length: int, nodes: int, at_once: bool = False) -> Iterator[None]:
    """Around the runs of a callback of so many nodes, for each element of an array."""
    outer = _rounds.get()
    if at_once:
        inner = outer._replace(at_once=outer.at_once * length)
        if outer.at_once > 1:
            _check(inner.at_once, LOOP_VALUES, "Loops inside loops would make {} values for each pixel")
    else:
        inner = outer._replace(in_turn=outer.in_turn * length)
        if outer.in_turn > 1:
            _check(inner.in_turn * nodes, LOOP_NODES, "Loops inside loops would run {} nodes")
        check_looped(length * nodes)
    token = _rounds.set(inner)
    try:
        yield
    finally:
        _rounds.reset(token)


def check_looped(elements: int) -> None:
    """A node handles so many elements, in each round of the loops around it."""
    _check(_rounds.get().in_turn * elements, LOOP_ELEMENTS, "A loop would handle {} elements")


def _check(count: int, limit: Limit, what: str) -> None:
    if count and count > limit.value:
        raise limit.exceeded(what.format(f"{count:,}") + ".")
