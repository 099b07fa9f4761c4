"""Compiles a formula into a loop over blocks, which runs without the GIL."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from llvmlite import ir

from lineo.engine.fusion.symbols import BOOL, WIDTH, Symbol, vector

_INDEX = ir.IntType(64)
_BYTE = np.dtype(np.uint8)
_SHORTEST_RUN = 4 * WIDTH  # contiguous values. Blocks with fewer are copied first


class Loop:
    """It takes a row of addresses for each contiguous run of values: in each block, then in the result."""

    def __init__(self, formula: Callable[..., Any], dtypes: Sequence[np.dtype]) -> None:
        self._module = ir.Module()
        function = ir.Function(self._module, ir.FunctionType(ir.VoidType(), [_INDEX] * 3), "loop")
        builder = ir.IRBuilder(function.append_basic_block())
        table, rows, length = function.args
        with _counting(builder, rows, 1) as row:
            first = builder.mul(row, _INDEX(len(dtypes) + 1))
            *starts, out = (
                builder.load(_pointer(builder, table, builder.add(first, _INDEX(column)), _INDEX, 8))
                for column in range(len(dtypes) + 1)
            )
            last = builder.sub(length, _INDEX(WIDTH))
            with _counting(builder, length, WIDTH) as place:
                # The last round overlaps the one before, so that no values are left over.
                place = builder.select(builder.icmp_signed("<", place, last), place, last)
                result = formula(*(_load(builder, *pair, place) for pair in zip(starts, dtypes, strict=True)))
                if not isinstance(result, Symbol):
                    raise TypeError(result)
                stored = result.astype(_BYTE) if result.dtype == BOOL else result
                builder.store(
                    stored.value, _pointer(builder, out, place, stored.value.type, stored.itemsize), 1
                )
        builder.ret_void()
        self.dtype = result.dtype

    @cached_property
    def _compiled(self) -> tuple[Any, Callable[[int, int, int], None]]:
        return _compile(str(self._module))

    def __call__(self, *blocks: np.ndarray) -> np.ndarray:
        """The blocks' shapes may differ in axes of length one. They hold at least WIDTH values."""
        blocks = tuple(block.squeeze() for block in blocks)
        result = np.empty(blocks[0].shape, self.dtype)
        runs = _runs([*blocks, result])
        table = np.array([each.__array_interface__["data"][0] for each in runs])[None]
        for axis, length in enumerate(runs[0].shape[:-1]):
            steps = np.arange(length)[:, None] * [each.strides[axis] for each in runs]
            table = (table[:, None] + steps).reshape(-1, len(runs))
        self._compiled[1](table.ctypes.data, len(table), runs[0].shape[-1])
        return result


def _runs(blocks: list[np.ndarray]) -> Sequence[np.ndarray]:
    """Views with one shape, as few axes as can be, and a long contiguous last one."""
    blocks = [block if block.strides[-1] == block.itemsize else block.copy() for block in blocks]
    views = np.nditer(blocks, order="C").itviews
    return views if views[0].shape[-1] >= _SHORTEST_RUN else [block.ravel() for block in blocks]


@contextmanager
def _counting(builder: ir.IRBuilder, stop: ir.Value, step: int) -> Iterator[ir.Value]:
    """A loop from zero, of at least one round."""
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    counter = builder.phi(_INDEX)
    counter.add_incoming(_INDEX(0), before)
    yield counter
    counter.add_incoming(following := builder.add(counter, _INDEX(step)), builder.block)
    builder.cbranch(builder.icmp_signed("<", following, stop), body, after)
    builder.position_at_end(after)


def _pointer(builder: ir.IRBuilder, start: ir.Value, place: ir.Value, kind: ir.Type, size: int) -> ir.Value:
    return builder.inttoptr(builder.add(start, builder.mul(place, _INDEX(size))), kind.as_pointer())


def _load(builder: ir.IRBuilder, start: ir.Value, dtype: np.dtype, place: ir.Value) -> Symbol:
    stored = _BYTE if dtype == BOOL else dtype
    value = builder.load(_pointer(builder, start, place, vector(stored), stored.itemsize), align=1)
    return Symbol(builder, value, stored) != 0 if dtype == BOOL else Symbol(builder, value, dtype)


@lru_cache(maxsize=256)
def _compile(code: str) -> tuple[Any, Callable[[int, int, int], None]]:
    """The function, after the engine that owns its memory."""
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), jit=True
    )
    module = llvm.parse_assembly(code, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_instruction_combine_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2)))
    llvm.NewPassManager._dispose(passes)  # llvmlite's own `close` misses this, and so leaks it
    passes.detach()
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine, ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(engine.get_function_address("loop"))
