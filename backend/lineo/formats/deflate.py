"""DEFLATE, by whichever way suits the data: Huffman codes alone for noise, and a library for patterns."""

from typing import Any

import imagecodecs
import numpy as np

ZLIB_HEADER, LAST_BLOCK = b"\x78\x01", b"\x03\x00"
_SMALL = 2**16  # bytes. Less is not worth loading the compiled code for.
_BLOCK = 2**18  # bytes that share one code


def compress(data: np.ndarray, block: int = _BLOCK) -> bytes:
    """A zlib stream. `block` is how many bytes at a time are alike, if that is known."""
    flat: Any = data.reshape(-1).view(np.uint8)
    if blocks := noise_blocks(flat, block):
        checksum = imagecodecs.deflate_adler32(flat, 1)
        return b"".join([ZLIB_HEADER, *blocks, LAST_BLOCK, checksum.to_bytes(4)])
    return searched(flat)


def searched(data: Any) -> bytes:
    """A zlib stream from libdeflate, which looks for matches."""
    return bytes(imagecodecs.deflate_encode(data.ravel(), level=1))


def noise_blocks(
    data: np.ndarray, block: int = _BLOCK, loss: float = 0.04
) -> list[bytes | memoryview] | None:
    """Blocks that end on a byte, so that others can follow.

    None if the data is little or mostly runs, or if a search for matches would save over the share `loss`.
    """
    if len(data) < _SMALL:
        return None
    from lineo.formats import huffman  # numba is slow to import

    whole, rest = divmod(len(data), 8)
    block = max(block // 8, 2**10)
    out = np.empty(2 * whole + 32 * (whole // block + 1), np.uint64)
    bits, missed = huffman.encode(data[: 8 * whole].view(np.uint64), block, out)
    if missed > loss * bits or not 1 < bits / len(data) < 8.1:
        return None
    # A stored block takes the last bytes. It starts with three bits of 0, and goes on at the next byte.
    out[bits // 64 + 1] = 0
    stored = np.array([rest, 0xFFFF - rest], "<u2").tobytes() + data[8 * whole :].tobytes()
    return [out.view(np.uint8)[: (bits + 3 + 7) // 8].data, stored]


def load() -> None:
    """Load or compile the encoder now, so that no job waits for it."""
    compress(np.zeros(_SMALL, np.uint8))
