"""What a plan takes, in memory and in work, judged by the sizes of its steps."""

import math
from collections import Counter
from collections.abc import Sequence

from lineo.engine.plan import Step
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.region import Positions, hull, size

_DECODING = 8  # decoding a value costs about as much as this many steps on it
_OPENING = 20_000  # and opening a file about as much as a step on this many values
_COPIES = 2  # that a step may make of its values on the way, as a median turns and sorts them
STEP_BYTES = 1000  # for the step itself, with its regions and functions


def nbytes(step: Step) -> int:
    return size(step.region) * step.cube.dtype.itemsize


def read_first(steps: Sequence[Step], strips: int) -> list[Step]:
    """The sources that a block holds throughout. With one strip, places far apart are read in their turn."""
    return [step for step in steps if not step.inputs and (strips > 1 or step.place is None)]


def source_bytes(step: Step) -> int:
    """To pick scattered pixels, a reader may hold the window around them, of one plane."""
    sides = [along for each, along in zip(step.cube.dimensions, step.region, strict=True) if each.axis]
    is_scattered = step.reads and not all(isinstance(along, range) for along in sides)
    window = math.prod(len(hull(along)) for along in sides) if is_scattered else 0
    return nbytes(step) + window * step.cube.dtype.itemsize


def peak_bytes(steps: Sequence[Step]) -> int:
    """The most that is held at once as the steps run, apart from the sources that a block reads first."""
    last_user = {source: step for step in steps for source, _ in step.inputs}
    held: dict[Step, int] = {}
    now = peak = 0
    for step in steps:
        if step.inputs or step.place is not None:
            held[step] = made = nbytes(step)
            given = sum(size(part) * source.cube.dtype.itemsize for source, part in step.inputs)
            peak = max(peak, now + max(made, given) * _COPIES)
            now += made
            now -= sum(held.pop(source, 0) for source, _ in step.inputs if last_user[source] is step)
    return peak


def reading(step: Step) -> int:
    """The work of getting a step's values from files."""
    pairs = zip(step.cube.dimensions, step.region, strict=True)
    planes = math.prod(len(along) for each, along in pairs if not each.axis)
    return _DECODING * _decoded(step) + _OPENING * planes


def decoded(steps: Sequence[Step]) -> Counter[Cube]:
    """The values that are decoded of each source that has chunks."""
    totals: Counter[Cube] = Counter()
    for step in steps:
        if step.reads and any(dimension.chunk > 1 for dimension in step.cube.dimensions):
            totals[step.cube] += _decoded(step)
    return totals


def _decoded(step: Step) -> int:
    return math.prod(map(_whole_chunks, step.cube.dimensions, step.region))


def _whole_chunks(dimension: Dimension, along: Positions) -> int:
    if dimension.chunk == 1 or not along:
        return len(along)
    first, last = ((end + dimension.chunk_offset) // dimension.chunk for end in (along[0], along[-1]))
    return (last - first + 1) * dimension.chunk
