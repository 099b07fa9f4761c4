"""Reducers. Each is a formula on a table that has one array in each column, and that skips NaN."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lineo_processes import kernels
from lineo_processes.cubes.cube import BOOLEAN, Cube, Encoding
from lineo_processes.cubes.layout import pick, unchanged
from lineo_processes.cubes.pixelwise import Operand, gaps, number, overwrite, pixelwise, truth
from lineo_processes.cubes.series import Array, Series, as_series, collapse, unlabeled
from lineo_processes.elementwise import is_lazy, plain_number
from lineo_processes.errors import OpenEOError, invalid
from lineo_processes.families.comparison import is_valid
from lineo_processes.limits import check_array_length
from lineo_processes.registry import Callback, process

Formula = Callable[[np.ndarray], np.ndarray]


def _is_plain(data: Array) -> bool:
    return isinstance(data, list) and not is_lazy(*data)


def _reduce(formula: Formula, data: Array, ignore_nodata: bool, rows: int | None = None) -> Any:
    """One value, or an array of `rows` values."""

    def strict(table: np.ndarray) -> np.ndarray:
        result = lenient(table)
        return overwrite(result, np.isnan(table).any(axis=0), np.nan, result.dtype)

    def lenient(table: np.ndarray) -> np.ndarray:
        table = table if len(table) else np.full((1, table.shape[1]), np.nan, table.dtype)
        return formula(table).astype(table.dtype, copy=False)

    if isinstance(data, list) and _is_plain(data):
        # Among plain values no-data is null, and NaN is a number that spoils the result.
        known = [number(value) for value in data if value is not None]
        if not known or (len(known) < len(data) and not ignore_nodata):
            return None if rows is None else [None] * rows
        with np.errstate(all="ignore"):
            result = strict(np.array(known)[:, None])[..., 0]
        return plain_number(result) if rows is None else [plain_number(value) for value in result]
    into = None if rows is None else unlabeled(rows)
    cube = collapse(as_series(data), lenient if ignore_nodata else strict, into)
    return cube if into is None else Series(cube, into.name, labeled=False)


def _sum(table: np.ndarray) -> np.ndarray:
    sums, counts = kernels.totals(table)
    return np.where(counts > 0, sums, np.nan)


def _outgrows_float32(series: Series) -> bool:
    """Whether a sum of these integers could pass 2 ** 24, beyond which float32 skips some."""
    stored = series.cube.encoding().dtype
    return stored.kind in "iu" and np.iinfo(stored).max * len(series) > 2**24


def _product(table: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(table).all(axis=0), np.nan, np.nancumprod(table, 0, np.float64)[-1])


def _variance(table: np.ndarray) -> np.ndarray:
    sums, counts = kernels.totals(table)
    return np.where(counts > 1, kernels.squared_deviations(table, sums / counts) / (counts - 1), np.nan)


@process
def min_(data: Array, ignore_nodata: bool) -> Operand:
    return _reduce(np.fmin.reduce, data, ignore_nodata)


@process
def max_(data: Array, ignore_nodata: bool) -> Operand:
    return _reduce(np.fmax.reduce, data, ignore_nodata)


@process
def extrema(data: Array, ignore_nodata: bool) -> Array:
    return _reduce(
        lambda table: np.stack([np.fmin.reduce(table), np.fmax.reduce(table)]), data, ignore_nodata, 2
    )


@process
def sum_(data: Array, ignore_nodata: bool) -> Operand:
    if isinstance(data, Series) and _outgrows_float32(data):
        data = replace(data, cube=pixelwise(unchanged, [data.cube], promote=False, dtype=np.dtype(float)))
    return _reduce(_sum, data, ignore_nodata)


@process
def product(data: Array, ignore_nodata: bool) -> Operand:
    return _reduce(_product, data, ignore_nodata)


@process
def mean(data: Array, ignore_nodata: bool) -> Operand:
    return _reduce(lambda table: np.divide(*kernels.totals(table)), data, ignore_nodata)


@process
def variance(data: Array, ignore_nodata: bool) -> Operand:
    return _reduce(_variance, data, ignore_nodata)


@process
def sd(data: Array, ignore_nodata: bool) -> Operand:
    return _reduce(lambda table: np.sqrt(_variance(table)), data, ignore_nodata)


@process
def median(data: Array, ignore_nodata: bool) -> Operand:
    return _reduce(lambda table: kernels.quantiles(table, np.array([0.5]))[0], data, ignore_nodata)


@process
def quantiles(
    data: Array, probabilities: list[float] | int | None, q: int | None, ignore_nodata: bool
) -> Array:
    if probabilities is not None and q is not None:
        raise OpenEOError("QuantilesParameterConflict", "Give either 'probabilities' or 'q', not both.")
    wanted = q if probabilities is None else probabilities
    if wanted is None:
        raise OpenEOError("QuantilesParameterMissing", "Give either 'probabilities' or 'q'.")
    if not isinstance(wanted, list):
        check_array_length(wanted, "probabilities")
    cuts = np.array(wanted, np.float64) if isinstance(wanted, list) else np.arange(1, wanted) / wanted
    if np.isnan(cuts).any():
        raise invalid("probabilities", "NaN is not a probability.")
    if (np.diff(cuts) < 0).any():
        raise OpenEOError("AscendingProbabilitiesRequired", "The probabilities must be in ascending order.")
    return _reduce(lambda table: kernels.quantiles(table, cuts), data, ignore_nodata, len(cuts))


@process
def first(data: Array, ignore_nodata: bool) -> Any:
    return _end(data, ignore_nodata, direction=1)


@process
def last(data: Array, ignore_nodata: bool) -> Any:
    return _end(data, ignore_nodata, direction=-1)


def _end(data: Array, ignore_nodata: bool, direction: int) -> Any:
    def earliest_known(table: np.ndarray) -> np.ndarray:
        table = table[::direction]
        return np.take_along_axis(table, np.isnan(table).argmin(axis=0)[None], 0)

    if not len(data):
        return None
    if isinstance(data, list) and _is_plain(data):
        return next((value for value in data[::direction] if value is not None or not ignore_nodata), None)
    series = as_series(data)
    if not ignore_nodata:
        return pick(series.cube, series.name, range(len(series))[::direction][0])
    return collapse(series, earliest_known, encodings=(series.cube.encoding(),))


@process
def count(data: Array, condition: Callback | bool | None, context: Any) -> Operand:
    if condition is True:
        return len(data)
    if condition is False:
        raise invalid("condition", "it must be true, null or a child process.")
    test = is_valid if condition is None else lambda x: condition(x=x, context=context)
    if isinstance(data, list):
        passed: Series | list[Any] = [test(value) for value in data]
    elif isinstance(outcome := test(data.cube), Cube) and data.name in outcome.names:
        passed = Series(outcome, data.name)
    else:
        passed = [outcome] * len(data)
    if isinstance(passed, list) and _is_plain(passed):
        return passed.count(True)
    whole = Encoding(np.min_scalar_type(len(data)))
    series = as_series(passed)
    if len(series) > 2**24:  # which float32 could not count
        series = replace(
            series, cube=pixelwise(unchanged, [series.cube], promote=False, dtype=np.dtype(float))
        )
    return collapse(series, lambda table: truth(table).sum(0, table.dtype), encodings=(whole,))


@process
def any_(data: Array, ignore_nodata: bool) -> Operand:
    return _settle(data, ignore_nodata, decisive=True)


@process
def all_(data: Array, ignore_nodata: bool) -> Operand:
    return _settle(data, ignore_nodata, decisive=False)


def _settle(data: Array, ignore_nodata: bool, decisive: bool) -> Operand:
    """One `decisive` value gives the answer. Without one, no-data that counts leaves it open."""

    def formula(table: np.ndarray) -> np.ndarray:
        settled = np.asarray((truth(table) if decisive else table == 0).any(axis=0))
        missing = None if ignore_nodata else gaps(table)
        unknown = None if missing is None else missing.any(axis=0) & ~settled
        return overwrite(settled == decisive, unknown, np.nan, table.dtype)

    if isinstance(data, list) and _is_plain(data):
        answer = formula(np.array([number(value) for value in data]).reshape(-1, 1))[0]
        return None if np.isnan(answer) else bool(answer)
    return collapse(as_series(data), formula, encodings=(BOOLEAN,))
