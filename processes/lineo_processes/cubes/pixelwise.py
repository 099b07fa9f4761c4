"""Functions of one value at a time, on cubes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lineo_processes.cubes.cube import BOOLEAN, Cube, Encoding, Recipe, from_array
from lineo_processes.cubes.layout import broadcast, joint_dimensions
from lineo_processes.cubes.region import Region
from lineo_processes.errors import OpenEOError

Operand = Cube | float | bool | str | None


@dataclass(frozen=True, eq=False)
class PerPixel:
    """A step that an engine may compile. It then calls the formula on stand-ins for the blocks."""

    formula: Callable[..., np.ndarray]

    def __call__(self, *blocks: np.ndarray) -> np.ndarray:
        return np.asarray(self.formula(*blocks))


def pixelwise(
    function: Callable[..., np.ndarray],
    operands: Sequence[Operand],
    encodings: tuple[Encoding, ...] = (),
    promote: bool = True,
    dtype: np.dtype | None = None,
) -> Cube:
    """`function` of the operands, which it gets as floats of one type, with NaN for no-data.

    Without `promote` it gets blocks as they are, which spares logic a detour through floats.
    `dtype` is that of the result, if it is not that of the operands.
    """
    cubes = {place: operand for place, operand in enumerate(operands) if isinstance(operand, Cube)}
    dimensions = joint_dimensions(*(cube.dimensions for cube in cubes.values()))
    inputs = [broadcast(cube, dimensions) for cube in cubes.values()]
    working = working_dtype(operands)
    constants = [None if isinstance(operand, Cube) else working.type(number(operand)) for operand in operands]

    def formula(*blocks: np.ndarray) -> np.ndarray:
        arguments = list(constants)
        for place, block in zip(cubes, blocks, strict=True):
            arguments[place] = block.astype(working, copy=False) if promote else block
        return function(*arguments)

    compute = PerPixel(formula)

    def recipe(region: Region) -> Recipe:
        return Recipe([(cube, region) for cube in inputs], compute)

    return Cube(dimensions, working if dtype is None else dtype, recipe, encodings)


def first_known(a: Cube, b: Cube, encodings: tuple[Encoding, ...] = ()) -> Cube:
    """`a`, with its gaps filled from `b`."""

    def fill(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(first), second, first)

    return pixelwise(fill, [a, b], encodings)


def working_dtype(operands: Sequence[Operand]) -> np.dtype:
    """Float32, unless a cube is wider or a constant would not survive it."""
    for operand in operands:
        if operand.dtype == np.float64 if isinstance(operand, Cube) else _needs_double(number(operand)):
            return np.dtype(np.float64)
    return np.dtype(np.float32)


def _needs_double(value: float) -> bool:
    return math.isfinite(value) and value != 0 and not 1e-30 < abs(value) <= 2**24


def number(value: object) -> float:
    if value is None:
        return math.nan
    if isinstance(value, int | float):
        return float(value)
    raise OpenEOError("ProcessParameterInvalid", f"A pixel is a number or a boolean, not {value!r:.80}.")


def as_cubes(operands: Sequence[Operand]) -> list[Cube]:
    """Constants become cubes without dimensions, in a type that leaves their value as it is."""
    return [operand if isinstance(operand, Cube) else _constant(operand) for operand in operands]


def _constant(value: Operand) -> Cube:
    if value is None or isinstance(value, bool):
        cube = from_array(np.array(number(value), np.float32))
        return Cube((), cube.dtype, cube.recipe, (BOOLEAN,))
    exact = number(value)
    if exact.is_integer() and abs(exact) < 2**31:
        return from_array(np.array(exact, np.min_scalar_type(int(exact))))
    with np.errstate(over="ignore"):
        fits = not math.isfinite(exact) or float(np.float32(exact)) == exact
    return from_array(np.array(exact, np.float32 if fits else np.float64))


def gaps(*blocks: np.ndarray) -> np.ndarray | None:
    """Where any of the blocks has no data, or None if that is nowhere."""
    found = None
    for block in blocks:
        if block.dtype.kind == "f" and (here := np.isnan(block)).any():
            found = here if found is None else found | here
    return found


def overwrite(block: np.ndarray, where: np.ndarray | None, value: float, dtype: np.dtype) -> np.ndarray:
    """The block as `dtype`, with `value` wherever `where` is true. With no `where`, the block as it is."""
    return block if where is None else np.where(where, dtype.type(value), block.astype(dtype, copy=False))


def truth(block: np.ndarray) -> np.ndarray:
    """True where a value is true or not zero. No-data is not true."""
    return block if block.dtype == bool else (block > 0) | (block < 0)
