"""From values to colours. Values are arrays with one or three bands along the first axis."""

from functools import cache

import imagecodecs
import numpy as np


def stretch(sample: np.ndarray) -> tuple[float, float] | None:
    """A range that outliers do not spoil, unless they are all that differs, as in a mask."""
    if not (known := sample[np.isfinite(sample)].astype(np.float64)).size:
        return None
    for ends in (2, 98), (0, 100):
        low, high = np.percentile(known, ends).tolist()
        if low < high:
            return low, high
    return (min(low, 0), max(high, 0)) if low else (0, 1)


def coloured(values: np.ndarray, low: float, high: float, palette: np.ndarray) -> np.ndarray:
    """Red, green, blue and alpha, along a new last axis. No-data in any band is transparent."""
    with np.errstate(all="ignore"):
        levels = np.rint(np.fmin(np.fmax((values - np.float64(low)) / (high - low), 0), 1) * 255)
    levels = levels.astype(np.uint8)
    opaque = np.full_like(levels[0], 255)
    colours = palette.take(levels[0], axis=0) if len(values) == 1 else np.stack([*levels, opaque], axis=-1)
    colours[np.isnan(values).any(axis=0)] = 0
    return colours


def png(colours: np.ndarray) -> bytes:
    return bytes(imagecodecs.png_encode(colours, level=1, filter=imagecodecs.PNG.FILTER.SUB))


@cache
def empty(size: int) -> bytes:
    return png(np.zeros((size, size, 4), np.uint8))
