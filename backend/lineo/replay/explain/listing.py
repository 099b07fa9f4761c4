"""The marked values of a trail, as JSON: the source pixels, and the values of cubes with their labels."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lineo.replay.explain.rerun import Fetched
from lineo.replay.explain.trail import MASKED, Part
from lineo.sources.layer import Layer
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.dimension import BATCHED
from lineo_processes.cubes.region import as_array

MOST_LISTED = 1000


def number(value: Any) -> float | str | None:
    """JSON has no NaN and no infinity."""
    plain = np.asarray(value).item()
    if math.isfinite(plain):
        return int(plain) if isinstance(plain, bool) else plain
    return None if math.isnan(plain) else "Infinity" if plain > 0 else "-Infinity"


def labelled(cubes: Sequence[Cube], parts: Mapping[Cube, list[Part]]) -> dict[str, Any]:
    """The first `values` with their `labels`, and the `count` of all."""
    values, labels, count = list[Any](), list[Any](), 0
    for cube in (each for each in dict.fromkeys(cubes) if parts.get(each)):
        lengths = tuple(map(len, cube.whole)) or (1,)
        if len(own := parts[cube]) == 1:
            serials, marked = _marked(own[0], lengths, MOST_LISTED)
            count += int(np.count_nonzero(own[0].marks))
        else:  # which may overlap
            serials, marked = map(np.concatenate, zip(*(_marked(part, lengths) for part in own), strict=True))
            serials, firsts = np.unique(serials, return_index=True)
            marked, count = marked[firsts], count + len(serials)
        room = MOST_LISTED - len(values)
        values += map(number, marked[:room])
        labels += (_labels(cube, at) for at in zip(*np.unravel_index(serials[:room], lengths), strict=True))
    return {"values": values, "labels": labels, "count": count}


def _marked(part: Part, lengths: tuple[int, ...], most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The serial numbers of its marked values in the whole cube, and those values."""
    values = np.atleast_1d(part.values)
    found = np.unravel_index(np.flatnonzero(part.marks)[:most], values.shape)
    places = [as_array(along)[at] for along, at in zip(part.region or [range(1)], found, strict=True)]
    return np.ravel_multi_index(places, lengths), values[found]


def _labels(cube: Cube, place: tuple[int, ...]) -> dict[str, Any]:
    return {
        each.name: label if isinstance(label := each.labels[int(at)], int | float) else str(label)
        for each, at in zip(cube.dimensions, place, strict=False)
        if each.name.isprintable() and each.type != BATCHED
    }


def source_pixels(reads: Sequence[tuple[Part, list[Fetched]]]) -> tuple[list[dict[str, Any]], int]:
    """The first of them by date, band and file, and how many there are."""
    found: dict[tuple[str, str, str], list[tuple[Layer, tuple[np.ndarray, ...]]]] = defaultdict(list)
    for part, fetched in reads:
        for layer, step, pixels in _pixels(part, fetched):
            time = str(layer.t.labels[step]) if layer.t else ""
            found[time, str(layer.band), str(layer.file.path)].append((layer, pixels))
    listed: list[dict[str, Any]] = []
    count = 0
    for (time, band, file), groups in sorted(found.items()):
        rows, columns, stored, unpacked, marks = map(
            np.concatenate, zip(*(each for _, each in groups), strict=True)
        )
        order = np.argsort(marks == MASKED, kind="stable")  # one that counts by any way is not masked
        distinct = order[np.unique((rows * len(groups[0][0].x) + columns)[order], return_index=True)[1]]
        count += len(distinct)
        listed += (
            {
                "file": file,
                "band": band,
                "time": time or None,
                "row": int(rows[at]),
                "col": int(columns[at]),
                "value": number(stored[at]),
                "unpacked": number(unpacked[at]),
                "masked": bool(marks[at] == MASKED),
            }
            for at in distinct[: MOST_LISTED - len(listed)]
        )
    return listed, count


def _pixels(part: Part, fetched: list[Fetched]) -> Iterator[tuple[Layer, int, tuple[np.ndarray, ...]]]:
    """Where files overlap, those after the one that gave the value have no part in it."""
    values, marks = (each.reshape(-1, *each.shape[-2:]) for each in (part.values, part.marks.copy()))
    for piece, block in fetched:
        for place, step, plane in zip(piece.places, piece.steps, block, strict=True):
            target = place, piece.down.target, piece.across.target
            at = np.nonzero(marks[target])
            rows, columns = (
                along if span.order is None else span.order[along]
                for along, span in zip(at, (piece.down, piece.across), strict=True)
            )
            stored = plane[rows, columns]
            unpacked, own = piece.layer.packing.unpack(stored), marks[target][at]
            marks[target][at] = own * (unpacked != values[target][at])
            rows, columns = rows + piece.down.window.start, columns + piece.across.window.start
            yield piece.layer, step, (rows, columns, stored, unpacked, own)
