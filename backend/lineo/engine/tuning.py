"""How the engine goes about its work. No setting here may change a result."""

import sys
from dataclasses import dataclass

from lineo.parallel import THREADS


@dataclass(frozen=True)
class Tuning:
    merge_twins: bool = True
    pushdown: bool = True
    direct_decoding: bool = True
    threads: int = THREADS
    strip_values: int = 800_000  # in the largest step of a strip
    block_values: int = 16_000_000  # read for one block, where that costs nothing extra
    most_values: int = 100_000_000  # read for one block, whatever it costs
    staging_bytes: int = 256 * 2**20  # for the result and what is computed ahead; more waits on disk
    fused_values: int = 4_000_000  # in a per-pixel step, from which compiling it pays


# Every node on the whole of its cube, which tests hold the default to.
PLAIN = Tuning(False, False, False, 1, sys.maxsize, sys.maxsize, sys.maxsize, fused_values=sys.maxsize)
