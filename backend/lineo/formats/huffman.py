"""DEFLATE blocks (RFC 1951) of Huffman codes and runs alone, with no search for earlier text.

The search is most of a library's time, and in measured values it finds next to nothing. The data is taken in
words of eight bytes. A word is eight literals, or part of a run that repeats the byte before it.
"""

from typing import Any

import numpy as np
from numba import njit, uint64

_kernel = njit(nogil=True, cache=True, error_model="numpy")

_SYMBOLS, _END = 286, 256  # of literals and lengths, and the one that ends a block
_LONGEST_CODE = 15
_LONGEST_RUN = 32  # words
_SAMPLED = 11  # one word in so many is counted. A prime, so as not to fall in step with the rows.
_MATCH_BITS = 20  # roughly what a reference to earlier text takes
_EVERY_BYTE = np.uint64(0x0101010101010101)
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, for hashing


@_kernel
def encode(words: np.ndarray, block: int, out: np.ndarray) -> tuple[int, int]:
    """Fills `out`, which needs twice the room of `words` and 32 more for each `block` of them.

    Gives the bits written, and about how many of them a search would have saved. No block is marked final.
    """
    out[0] = 0
    at = missed = 0
    seen = np.zeros(4096, np.uint64)
    for start in range(0, len(words), block):
        part = words[start : start + block]
        lengths = _lengths(_counts(part))
        codes = _codes(lengths)
        at, more = _body(part, codes, lengths, seen, out, _header(lengths, out, at))
        at, missed = _put(out, at, codes[_END], lengths[_END]), missed + more
    return at, missed


@_kernel
def _counts(words: np.ndarray) -> np.ndarray:
    """From a sample, so every symbol gets a code in case it occurs."""
    counts, in_runs = np.ones(_SYMBOLS, np.int64), 0
    for word in words[::_SAMPLED]:
        if word == (word >> uint64(56)) * _EVERY_BYTE:
            in_runs += 1
        else:
            for shift in range(0, 64, 8):
                counts[(word >> uint64(shift)) & uint64(255)] += 1
    for size in range(1, _LONGEST_RUN + 1):
        counts[_run_symbol(size)[0]] += in_runs // (32 if size == _LONGEST_RUN else 256)
    return counts


@_kernel
def _lengths(counts: np.ndarray) -> np.ndarray:
    """Of each symbol's Huffman code. Counts are evened out until no code is too long."""
    order = np.argsort(counts)
    weights, parents = np.zeros(2 * _SYMBOLS - 1, np.int64), np.zeros(2 * _SYMBOLS - 1, np.int64)
    lengths, least = np.zeros(_SYMBOLS, np.uint8), 1
    while True:
        for leaf in range(_SYMBOLS):
            weights[leaf] = max(counts[order[leaf]], least)
        # Leaves and forks are each in order of weight, so the lightest of all is the next of either.
        leaf, fork = 0, _SYMBOLS
        for new in range(_SYMBOLS, len(weights)):
            weights[new] = 0
            for _ in range(2):
                if leaf < _SYMBOLS and (fork == new or weights[leaf] <= weights[fork]):
                    child, leaf = leaf, leaf + 1
                else:
                    child, fork = fork, fork + 1
                parents[child] = new
                weights[new] += weights[child]
        depths = np.zeros(len(weights), np.int64)
        for node in range(len(weights) - 2, -1, -1):
            depths[node] = depths[parents[node]] + 1
        if depths[0] <= _LONGEST_CODE:  # the lightest lies deepest
            for leaf in range(_SYMBOLS):
                lengths[order[leaf]] = depths[leaf]
            return lengths
        least *= 2


@_kernel
def _codes(lengths: np.ndarray) -> np.ndarray:
    """Those that a decoder derives from the lengths."""
    codes, code = np.zeros(_SYMBOLS, np.uint64), 0
    for length in range(1, _LONGEST_CODE + 1):
        for symbol in range(_SYMBOLS):
            if lengths[symbol] == length:
                codes[symbol] = _mirrored(code, length)
                code += 1
        code *= 2
    return codes


@_kernel
def _mirrored(code: int, length: int) -> int:
    """A code is stored from its highest bit, and all else from the lowest."""
    mirrored = 0
    for bit in range(length):
        mirrored = mirrored << 1 | code >> bit & 1
    return mirrored


@_kernel
def _header(lengths: np.ndarray, out: np.ndarray, at: int) -> int:
    """Each length is spelled in four bits, and there are two distances, of one bit each."""
    at = _put(out, at, 2 << 1 | (_SYMBOLS - 257) << 3 | (2 - 1) << 8 | (19 - 4) << 13, 17)
    for position in range(19):  # the first three stand for repeats, which are not used
        at = _put(out, at, 0 if position < 3 else 4, 3)
    for symbol in range(_SYMBOLS + 2):
        at = _put(out, at, _mirrored(lengths[symbol] if symbol < _SYMBOLS else 1, 4), 4)
    return at


@_kernel
def _run_symbol(words: int) -> tuple[int, int, int]:
    """The symbol of a match that long, and the value and number of its extra bits."""
    beyond, extra = 8 * words - 3, 0
    while beyond >> extra > 7:
        extra += 1
    return 257 + 4 * extra + (beyond >> extra), beyond & ((1 << extra) - 1), extra


@_kernel
def _body(
    words: np.ndarray, codes: np.ndarray, lengths: np.ndarray, seen: np.ndarray, out: np.ndarray, at: int
) -> tuple[int, int]:
    index = missed = 0
    run = ~words[0]  # the word that would go on from the last byte
    held = out[at >> 6]
    while index < len(words):
        word, first = words[uint64(index)], index
        index += 1
        if word == run:
            while index < min(len(words), first + _LONGEST_RUN) and words[uint64(index)] == run:
                index += 1
            symbol, rest, extra = _run_symbol(index - first)
            length = lengths[symbol]  # then come the extra bits, and a 0 for the distance of one byte
            at, held = _push(out, at, held, codes[symbol] | uint64(rest << length), length + extra + 1)
            continue
        before = at
        for half in range(2):
            bits, count = uint64(0), uint64(0)
            for byte in range(4):
                literal = (word >> uint64(32 * half + 8 * byte)) & uint64(255)
                bits |= codes[literal] << count
                count += lengths[literal]
            at, held = _push(out, at, held, bits, np.int64(count))
        slot = (word * _SCATTER) >> uint64(52)
        missed += max(at - before - _MATCH_BITS, 0) if seen[slot] == word else 0
        seen[slot], run = word, (word >> uint64(56)) * _EVERY_BYTE
    out[at >> 6] = held
    return at, missed


@njit(inline="always")
def _push(out: np.ndarray, at: int, held: np.uint64, bits: np.uint64, count: Any) -> tuple[int, np.uint64]:
    """Adds under 64 bits at the bit `at`. `held` is the unfinished word, which is quicker in a register."""
    used = at & 63
    held |= bits << uint64(used)
    out[uint64(at >> 6)] = held
    return at + count, bits >> uint64(-used & 63) if used + count >= 64 else held


@_kernel
def _put(out: np.ndarray, at: int, bits: int, count: int) -> int:
    end, held = _push(out, at, out[at >> 6], uint64(bits), np.int64(count))
    out[end >> 6] = held
    return end
