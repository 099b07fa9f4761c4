"""TIFF's LZW, faster than imagecodecs'."""

import numpy as np
from numba import njit

_CLEAR, _END, _FIRST, _MOST = 256, 257, 258, 5120  # like libtiff, it allows a late clearing


def expand(data: np.ndarray, out: np.ndarray) -> int:
    """Gives the number of bytes that it wrote."""
    words = np.ndarray(max(len(out) - 7, 0), "<u8", out, strides=(1,))  # one that starts at each byte
    return _expand(data, out, words)


def load() -> None:
    """Compile it, or take it from the disk, before a job needs it."""
    expand(np.frombuffer(b"\x80\x40\x40", np.uint8), np.empty(16, np.uint8))


@njit(nogil=True, cache=True)
def _expand(data: np.ndarray, out: np.ndarray, words: np.ndarray) -> int:
    """An entry of the table is what one code gave and the byte after that, which is in the output already.

    So the table only notes where the output of each code starts. For single bytes it has zeros.
    """
    starts = np.zeros(_MOST, np.int64)
    entry, width = _FIRST, 9
    bits, held, taken, done = np.int64(0), 0, 0, 0
    while done < len(out):
        if held < width:
            if taken + 4 <= len(data):
                four = data[taken] << 24 | data[taken + 1] << 16 | data[taken + 2] << 8 | data[taken + 3]
                bits, held, taken = bits << 32 | np.int64(four), held + 32, taken + 4
            elif taken < len(data):
                bits, held, taken = bits << 8 | np.int64(data[taken]), held + 8, taken + 1
                continue
            else:
                break
        held -= width
        code = bits >> held & (1 << width) - 1
        if code == _CLEAR:
            entry, width = _FIRST, 9
            continue
        if code == _END:
            break
        if code >= entry or entry == _MOST:
            raise ValueError("its LZW data has a code that is not in the table")
        starts[np.uint64(entry)] = done
        source = starts[np.uint64(code)]
        length = starts[np.uint64(code + 1)] + 1 - source
        if (
            (length <= 8) & (source + length <= done) & (done < len(words))
        ):  # nearly always, so no branch is missed
            word = words[np.uint64(source)]
            words[np.uint64(done)] = np.uint64(code) if code < _CLEAR else word
        elif code < _CLEAR:
            out[np.uint64(done)] = code
        else:
            length = min(length, len(out) - done)
            for byte in range(length):  # in order, since the last may be the first of this very run
                out[np.uint64(done + byte)] = out[np.uint64(source + byte)]
        done += length
        entry += 1
        width += entry == 1 << width and width < 12
    return done
