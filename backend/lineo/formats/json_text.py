"""Values as JSON text. JSON has no NaN or infinity, so those are null."""

from __future__ import annotations

import json
import math
from typing import Any, TextIO

import numpy as np

from lineo.formats.pieces import streamed
from lineo.formats.table import with_nulls
from lineo.lazy import pa, pc
from lineo_processes.cubes.cube import Encoding

PIECE = 2**17  # values
_STRICT = json.JSONEncoder(allow_nan=False)


def dumps(value: Any) -> str:
    try:
        return _STRICT.encode(value)
    except ValueError:
        return json.dumps(_finite(value))


def _finite(value: Any) -> Any:
    if isinstance(value, list):
        return [_finite(item) for item in value]
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def numbers(values: np.ndarray, encoding: Encoding) -> pa.Array:
    """Each value, with the fewest digits that tell it from its neighbours in its type."""
    return (
        with_nulls(np.where(np.isinf(values), np.nan, values), encoding).cast(pa.string()).fill_null("null")
    )


def joined(texts: pa.Array, count: int) -> pa.Array:
    """Each `count` of the texts as one, with commas between."""
    return pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(texts) + 1, count), texts), ", ")


def write_nested(stream: TextIO, values: np.ndarray, encoding: Encoding) -> None:
    """An array as lists in lists."""
    if not values.ndim:
        stream.write(_items(values[None], encoding))
        return
    stream.write("[")
    if values.size and (count := PIECE // values[0].size):
        parts = (values[start : start + count] for start in range(0, len(values), count))
        for index, text in enumerate(streamed(lambda part: _items(part, encoding), parts)):
            stream.writelines([", " * bool(index), text])
    else:
        for index, part in enumerate(values):
            stream.write(", " * bool(index))
            write_nested(stream, part, encoding)
    stream.write("]")


def _items(values: np.ndarray, encoding: Encoding) -> str:
    """What stands between the outer brackets."""
    texts = numbers(values, encoding)
    for length in values.shape[:0:-1]:
        texts = pc.binary_join_element_wise("[", joined(texts, length), "]", "")
    return joined(texts, len(texts))[0].as_py()
