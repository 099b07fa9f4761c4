"""Three-valued logic: an answer is no-data only where the no-data operand would have decided it."""

from typing import Any

import numpy as np

from lineo_processes.cubes.cube import common_encoding
from lineo_processes.cubes.pixelwise import as_cubes, gaps, overwrite, truth
from lineo_processes.cubes.series import Series, elements
from lineo_processes.elementwise import Value, decide, is_lazy, on_pixels
from lineo_processes.errors import invalid
from lineo_processes.registry import process


def _unless_gap(answer: np.ndarray, *operands: np.ndarray, certain: bool | None = None) -> np.ndarray:
    """The answer, but no-data where an operand is, unless the answer there is `certain`."""
    unknown = gaps(*operands)
    if unknown is not None and certain is not None:
        unknown = unknown & (answer != certain)
    return overwrite(np.asarray(answer), unknown, np.nan, np.dtype(np.float32))


def _not_false(block: np.ndarray) -> np.ndarray:
    return block if block.dtype == bool else block != 0


@process
def and_(x: Value, y: Value) -> Value:
    return decide(lambda x, y: _unless_gap(_not_false(x) & _not_false(y), x, y, certain=False), x, y)


@process
def or_(x: Value, y: Value) -> Value:
    return decide(lambda x, y: _unless_gap(truth(x) | truth(y), x, y, certain=True), x, y)


@process
def xor(x: Value, y: Value) -> Value:
    return decide(lambda x, y: _unless_gap(_not_false(x) ^ _not_false(y), x, y), x, y)


@process
def not_(x: Value) -> Value:
    return decide(lambda x: _unless_gap(~_not_false(x), x), x)


@process
def if_(value: Value, accept: Any, reject: Any) -> Any:
    if not is_lazy(value):
        return accept if value else reject
    if isinstance(accept, list) or isinstance(reject, list):
        return _choose_arrays(value, accept, reject)
    branches = [each.cube if isinstance(each, Series) else each for each in (accept, reject)]
    cubes = as_cubes(branches)
    encodings = (common_encoding([cube.encoding() for cube in cubes]),)
    # As cubes the constants keep their precision, which a float32 condition would not give them.
    accept, reject = (
        each if isinstance(each, Series) else cube for each, cube in zip((accept, reject), cubes, strict=True)
    )
    return on_pixels(
        lambda value, a, b: np.where(truth(value), a, b), [value, accept, reject], encodings=encodings
    )


def _choose_arrays(value: Value, accept: Any, reject: Any) -> list[Any]:
    arrays = [elements(each) if isinstance(each, list | Series) else None for each in (accept, reject)]
    lengths = {len(array) for array in arrays if array is not None}
    if len(lengths) > 1 or isinstance(value, Series):
        raise invalid("reject", "a choice for each pixel needs arrays of one length.")
    length = lengths.pop()
    pairs = zip(arrays[0] or [accept] * length, arrays[1] or [reject] * length, strict=True)
    return [if_(value, a, b) for a, b in pairs]
