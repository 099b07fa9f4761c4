"""Long stretches of plain JSON, such as GeoJSON, which no pass over a graph need walk."""

import sys
from itertools import chain
from typing import Any

_SPECIAL = frozenset({"process_graph", "from_node", "from_parameter"})
_SIMPLE = {float, str, bool, type(None)}


class Literal(list):
    """An array inside an object, with no reference, parameter or callback in it."""


def is_literal(array: list[Any], levels: int) -> bool:
    """Whether it is plain, and has no more levels. A whole level is taken at a time, at the speed of C."""
    level = array
    for _ in range(levels):
        kinds = set(map(type, level))
        if kinds <= _SIMPLE:
            return True
        if kinds != {list}:
            objects = [each for each in level if type(each) is dict]
            whole = [each for each in level if type(each) is int] if int in kinds else []
            if (
                not kinds <= {*_SIMPLE, int, list, dict}
                or not _SPECIAL.isdisjoint(chain.from_iterable(objects))
                or max(map(abs, whole), default=0) > sys.float_info.max
            ):
                return False
            level = [*(each for each in level if type(each) is list), *map(dict.values, objects)]
        level = list(chain.from_iterable(level))
    return not level
