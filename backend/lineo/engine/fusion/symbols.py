"""Stands in for a block in a NumPy formula, and writes each operation into a loop.

What cannot be done exactly as NumPy does it raises TypeError, as NumPy's own dispatch does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.lib.mixins import NDArrayOperatorsMixin

WIDTH = 8  # values that go through the loop together
BOOL = np.dtype(bool)

_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv", "negative": "fneg"}
_INTRINSICS = {"absolute": "fabs"} | {name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint")}
_LOGIC = {"bitwise_and": "and_", "bitwise_or": "or_", "bitwise_xor": "xor", "invert": "not_"}
_RELATIONS = {"equal": "==", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_FORMULAS: dict[str, Callable[..., Any]] = {
    "not_equal": lambda a, b: ~np.equal(a, b),
    "isnan": lambda a: a != a,
    "isinf": lambda a: abs(a) == np.inf,
    "isfinite": lambda a: abs(a) < np.inf,
    "square": lambda a: a * a,
}


def vector(dtype: np.dtype) -> ir.VectorType:
    if not dtype.isnative or (dtype.kind not in "biu" and dtype.char not in "fd"):
        raise TypeError(dtype)
    floats = {"f": ir.FloatType(), "d": ir.DoubleType()}
    return ir.VectorType(
        floats.get(dtype.char) or ir.IntType(1 if dtype == BOOL else dtype.itemsize * 8), WIDTH
    )


@dataclass(frozen=True, eq=False)
class Symbol(NDArrayOperatorsMixin):
    builder: ir.IRBuilder
    value: ir.Value
    dtype: np.dtype

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def any(self) -> bool:
        """Any value may be true, so a formula that would skip work if none were, does not."""
        return True

    def astype(self, dtype: Any, copy: bool = False) -> "Symbol":
        old, new, builder = self.dtype, np.dtype(dtype), self.builder
        if new == old:
            return self
        if new.kind == "f" and old.kind == "f":
            convert = builder.fpext if new.itemsize > old.itemsize else builder.fptrunc
        elif new.kind == "f":
            convert = builder.sitofp if old.kind == "i" else builder.uitofp
        elif np.can_cast(old, new):
            convert = builder.sext if old.kind == "i" else builder.zext
        else:
            raise TypeError(new)
        return Symbol(builder, convert(self.value, vector(new)), new)

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError("It has no values yet.")

    __bool__ = __array__

    def __array_function__(self, function: Callable, types: Any, arguments: Any, options: Any) -> Any:
        if function is not np.where or len(arguments) != 3:
            return NotImplemented
        dtype = np.result_type(*(getattr(each, "dtype", each) for each in arguments[1:]))
        operands = map(self._operand, arguments, (BOOL, dtype, dtype))
        return Symbol(self.builder, self.builder.select(*operands), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **options: Any) -> Any:
        name, builder = ufunc.__name__, self.builder
        if method != "__call__" or options:
            return NotImplemented
        if name in _FORMULAS:
            return _FORMULAS[name](*arguments)
        given = [BOOL if isinstance(each, bool) else getattr(each, "dtype", type(each)) for each in arguments]
        takes, *others, gives = ufunc.resolve_dtypes((*given, None))
        if any(other != takes for other in others):
            return NotImplemented
        operands = [self._operand(each, takes) for each in arguments]
        if name in _RELATIONS:
            compare = {"f": builder.fcmp_ordered, "i": builder.icmp_signed}.get(
                takes.kind, builder.icmp_unsigned
            )
            value = compare(_RELATIONS[name], *operands)
        elif name in _LOGIC and takes == BOOL:
            value = getattr(builder, _LOGIC[name])(*operands)
        elif name in _ARITHMETIC and takes.kind == "f":
            value = getattr(builder, _ARITHMETIC[name])(*operands)
        elif name in _INTRINSICS and takes.kind == "f":
            kind, full_name = vector(takes), f"llvm.{_INTRINSICS[name]}.v{WIDTH}f{takes.itemsize * 8}"
            value = builder.call(
                builder.module.declare_intrinsic(full_name, (), ir.FunctionType(kind, [kind])), operands
            )
        else:
            return NotImplemented
        return Symbol(builder, value, gives)

    def _operand(self, value: Any, dtype: np.dtype) -> ir.Value:
        if isinstance(value, Symbol):
            return value.astype(dtype).value
        if np.ndim(value) or (dtype.kind != "f" and np.array(value).astype(dtype) != value):
            raise TypeError(value)
        return ir.Constant(vector(dtype), [dtype.type(value).item()] * WIDTH)
