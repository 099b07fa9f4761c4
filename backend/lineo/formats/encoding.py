"""From floats with NaN back to the type in which values are saved."""

from collections.abc import Iterator

import numpy as np

from lineo_processes.cubes.cube import Encoding

_PIECE = 2**20


def settle(values: np.ndarray, hint: Encoding) -> Encoding:
    """The hinted type, with a no-data value that no real value has. It is widened if none is free."""
    if hint.dtype.kind == "f":
        return Encoding(hint.dtype, np.nan)
    dtype = np.dtype(np.uint8) if hint.dtype == bool else hint.dtype
    if hint.nodata is None and not any(np.isnan(piece).any() for piece in _pieces(values)):
        return Encoding(dtype)
    # Floats cannot tell the ends of the 64-bit ranges from their neighbours.
    low, high = max(np.iinfo(dtype).min, -(2**53)), min(np.iinfo(dtype).max, 2**53)
    for nodata in hint.nodata, low or high, high, low:
        fits = nodata is not None and low <= nodata <= high and nodata == int(nodata)
        if fits and not any((piece == nodata).any() for piece in _pieces(values)):
            return Encoding(dtype, int(nodata))  # type: ignore[arg-type]
    wider = np.dtype(f"i{dtype.itemsize * 2}") if dtype.itemsize < 4 else np.dtype(np.float64)
    return settle(values, Encoding(wider))


def _pieces(values: np.ndarray) -> Iterator[np.ndarray]:
    """A result may be larger than memory."""
    return iter(np.nditer(values, ["external_loop", "buffered"], buffersize=_PIECE))


def encode(values: np.ndarray, encoding: Encoding) -> np.ndarray:
    if encoding.dtype.kind != "f" and encoding.nodata is not None:
        values = np.where(np.isnan(values), encoding.nodata, values)
    return values.astype(encoding.dtype, copy=False)
