"""Puts per-pixel steps off until another kind of step needs their values."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from lineo.engine.fusion.loop import Loop
from lineo_processes.cubes.pixelwise import PerPixel

_MOST_STEPS, _MOST_BLOCKS = 100, 16  # in one loop. More compile slowly, and outrun the prefetcher

# In order, the type of a block, or a step and the places of its operands.
Wiring = tuple[np.dtype | tuple, ...]


@dataclass(eq=False)
class Chain:
    """Steps and how they are joined, which is the same from strip to strip."""

    node: str | None
    dtype: np.dtype
    step: PerPixel | int  # the last one, or the number of a block
    operands: tuple["Chain", ...] = ()
    before: dict["Chain", None] = field(init=False)  # all that it needs, in order
    loop: Loop | None = None

    def __post_init__(self) -> None:
        self.before = {each: None for operand in self.operands for each in (*operand.before, operand)}
        self.inputs = [each for each in self.before if not each.operands]

    @property
    def wiring(self) -> Wiring:
        places = {each: place for place, each in enumerate(self.before)}
        return tuple(
            (each.step, *(places[operand] for operand in each.operands)) if each.operands else each.dtype
            for each in (*self.before, self)
        )


@dataclass(slots=True)
class Pending:
    """A block that is still to be computed."""

    chain: Chain
    blocks: dict[Chain, np.ndarray]
    shape: tuple[int, ...]

    @property
    def is_long(self) -> bool:
        return len(self.chain.before) > _MOST_STEPS or len(self.blocks) > _MOST_BLOCKS


class Fusion:
    """The chains of one computation. `note` hears which nodes ran as one, and which of them has the time."""

    def __init__(self, least_values: int, note: Callable[[set[str | None], str | None], None]) -> None:
        self.least_values, self._note = least_values, note
        self._chains: dict[tuple, Chain | None] = {}
        self._result_type, self._loop = cache(_result_type), cache(_loop)

    def given(self, number: int, node: str | None, block: np.ndarray) -> Pending:
        key = number, node, block.dtype
        chain = self._chains.get(key) or self._chains.setdefault(key, Chain(node, block.dtype, number))
        assert chain
        return Pending(chain, {chain: block}, block.shape)

    def extended(self, step: PerPixel, node: str | None, operands: list[Pending]) -> Pending | None:
        """None if the step's formula needs NumPy."""
        chains = tuple(operand.chain for operand in operands)
        key = step, chains
        if key not in self._chains:
            dtype = self._result_type(step, *(each.dtype for each in chains))
            self._chains.setdefault(key, None if dtype is None else Chain(node, dtype, step, chains))
        if not (chain := self._chains[key]):
            return None
        blocks = {each: block for operand in operands for each, block in operand.blocks.items()}
        return Pending(chain, blocks, operands[0].shape)

    def values(self, pending: Pending) -> np.ndarray:
        chain = pending.chain
        if chain.loop is None:
            chain.loop = self._loop(chain.wiring)
            # A node that gave a block, as by reading it, has its own time for that.
            self._note(
                {each.node for each in chain.before} - {each.node for each in chain.inputs}, chain.node
            )
        return chain.loop(*(pending.blocks[each] for each in chain.inputs)).reshape(pending.shape)


def _loop(wiring: Wiring) -> Loop:
    def formula(*blocks: Any) -> Any:
        values: list[Any] = []
        given = iter(blocks)
        for entry in wiring:
            values.append(
                entry[0].formula(*(values[place] for place in entry[1:]))
                if isinstance(entry, tuple)
                else next(given)
            )
        return values[-1]

    return Loop(formula, [entry for entry in wiring if isinstance(entry, np.dtype)])


def _result_type(step: PerPixel, *dtypes: np.dtype) -> np.dtype | None:
    try:
        return Loop(step.formula, dtypes).dtype
    except (TypeError, AttributeError):  # it does something with its blocks that a symbol cannot
        return None
