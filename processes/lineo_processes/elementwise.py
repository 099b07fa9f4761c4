"""One formula serves plain values, the pixels of a cube and the arrays of a callback."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lineo_processes.cubes.cube import BOOLEAN, Cube
from lineo_processes.cubes.pixelwise import Operand, number, pixelwise
from lineo_processes.cubes.series import Series

Value = Operand | Series
Formula = Callable[..., Any]


def is_lazy(*values: object) -> bool:
    return any(isinstance(value, Cube | Series) for value in values)


def calculate(formula: Formula, *values: Value) -> Value:
    """A number from numbers. No-data in gives no-data out."""
    if is_lazy(*values):
        return on_pixels(formula, values)
    if any(value is None for value in values):
        return None
    with np.errstate(all="ignore"):
        return plain_number(formula(*(np.float64(number(value)) for value in values)))


def decide(formula: Formula, *values: Value) -> Value:
    """True, false or no-data. The formula gets no-data as NaN, and answers likewise."""
    if is_lazy(*values):
        return on_pixels(formula, values, encodings=(BOOLEAN,), promote=False, dtype=np.dtype(np.float32))
    answer = formula(*(np.array(number(value)) for value in values))
    return None if np.isnan(answer) else bool(answer)


def on_pixels(formula: Formula, values: Sequence[Value], **options: Any) -> Cube | Series:
    """`pixelwise`, where an array gives an array."""
    operands = [value.cube if isinstance(value, Series) else value for value in values]
    cube = pixelwise(formula, operands, **options)
    series = next((value for value in values if isinstance(value, Series)), None)
    return cube if series is None else replace(series, cube=cube)


def plain_number(value: Any) -> float:
    """Whole numbers come out as integers, so that they can serve as an index and print as such."""
    exact = float(value)
    return int(exact) if exact.is_integer() and abs(exact) <= 2**53 else exact
