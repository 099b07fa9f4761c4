"""Element-wise maths."""

import math
from typing import Any

import numpy as np

from lineo_processes.cubes.pixelwise import gaps, overwrite
from lineo_processes.elementwise import Formula, Value, calculate, is_lazy
from lineo_processes.errors import OpenEOError
from lineo_processes.registry import Process, process, register
from lineo_processes.upstream import maths

# Right as they are, once their arguments are floats.
_DELEGATED = """
    absolute add arccos arcosh arcsin arctan arctan2 arsinh artanh ceil cos cosh divide exp floor ln
    multiply normalized_difference sgn sin sinh sqrt subtract tan tanh
"""


def _delegate(formula: Formula) -> Process:
    return Process(formula.__name__, lambda **values: calculate(formula, *values.values()), True)


for _name in _DELEGATED.split():
    register(_delegate(getattr(maths, _name)))


@process
def e() -> float:
    return math.e


@process
def pi() -> float:
    return math.pi


@process
def nan() -> float:
    return math.nan


@process
def constant(x: Any) -> Any:
    return x


@process
def power(base: Value, p: Value) -> Value:
    def on_pixels(base: np.ndarray, p: np.ndarray) -> np.ndarray:
        # IEEE 754 makes 1 ** NaN and NaN ** 0 one, but a pixel's NaN is no-data.
        return overwrite(base**p, gaps(base, p), np.nan, base.dtype)

    if p == 2:
        return calculate(np.square, base)
    keeps_gaps = isinstance(p, int | float) and abs(p) > 0
    return calculate(on_pixels if is_lazy(base, p) and not keeps_gaps else np.power, base, p)


@process
def mod(x: Value, y: Value) -> Value:
    return calculate(lambda x, y: np.where(y == 0, x / y, np.mod(x, y)), x, y)


@process
def int_(x: Value) -> Value:
    # NaN has no integer part.
    return None if isinstance(x, float) and math.isnan(x) else calculate(np.trunc, x)


@process
def log(x: Value, base: Value) -> Value:
    # Dividing two logarithms would put log(1000, 10) just below 3.
    if base in (2, 10):
        return calculate(np.log2 if base == 2 else np.log10, x)
    return calculate(maths.log, x, base)


@process
def round_(x: Value, p: int) -> Value:
    def rounded(x: np.ndarray) -> np.ndarray:
        # In double precision, since scaling by a power of ten would itself round a float32.
        result = np.round(x.astype(np.float64), max(-308, min(int(p), 308)))
        return np.where(np.isfinite(result), result, x).astype(x.dtype)

    return calculate(rounded, x)


def _clipped(x: Any, low: Any, high: Any) -> Any:
    """As np.clip, which cannot be fused, since the sign of a zero that it gives depends on the processor."""
    x = np.where((x < low) | np.isnan(low), low, x)
    return np.where((x > high) | np.isnan(high), high, x)


@process
def clip(x: Value, min: Value, max: Value) -> Value:
    if isinstance(min, int | float) and isinstance(max, int | float) and min > max:
        raise OpenEOError("MinMaxSwapped", f"The minimum, {min}, is greater than the maximum, {max}.")
    return calculate(_clipped, x, min, max)


@process
def linear_scale_range(
    x: Value, inputMin: Value, inputMax: Value, outputMin: Value, outputMax: Value
) -> Value:
    def scale(x: Any, low: Any, high: Any, new_low: Any, new_high: Any) -> Any:
        return _clipped((x - low) / (high - low), 0, 1) * (new_high - new_low) + new_low

    return calculate(scale, x, inputMin, inputMax, outputMin, outputMax)
