"""An explanation for a person to read."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

_ROWS, _VALUES = 24, 12


def lines(found: dict[str, Any]) -> Iterator[str]:
    values = found["value"] if isinstance(found["value"], list) else [found["value"]]
    labels = found["labels"]
    place = ", ".join(f"{name} {_label(label)}" for name, label in found["place"].items())
    where = f"{found['output']} at {place}" if place else found["output"]
    yield f"{where}: {_number(values[0])}" if len(values) == 1 else f"{where}: {found['count']:,} values"
    if len(values) > 1:
        named = zip(labels, values, strict=True)
        yield from _table(
            [[*map(_label, each.values()), _number(value)] for each, value in named], found["count"]
        )
    if found["checked"]:
        yield "The output file has the same."
    if found["inputs"]:
        yield f"\nSource pixels ({found['input_count']:,})"
        head = ["date", "band", "file", "row", "col", "stored", "value", ""]
        yield from _table([head, *map(_source, found["inputs"])], found["input_count"] + 1)
    yield "\nAfter each node"
    rows = [row for step in found["steps"] for row in _step(step)]
    yield from _table(rows, len(rows), most=len(rows))
    for note in found["notes"]:
        yield f"\nNote: {note}"


def _source(pixel: dict[str, Any]) -> list[str]:
    return [
        _label(pixel["time"] or "-"),
        pixel["band"],
        PurePath(pixel["file"]).name,
        *(_number(pixel[key]) for key in ("row", "col", "value", "unpacked")),
        "masked" * pixel["masked"],
    ]


def _step(step: dict[str, Any]) -> Iterator[list[str]]:
    if given := step.get("udf_input"):
        yield [step["node_id"], "was given", _abridged(list(map(_number, given["values"])), given["count"])]
    yield [step["node_id"], step["process_id"], _abridged(list(map(_number, step["values"])), step["count"])]
    if (masked := step.get("masked")) and masked["count"]:
        varying = [
            name for name in masked["labels"][0] if len({each.get(name) for each in step["labels"]}) > 1
        ]
        names = ["/".join(_label(each[name]) for name in varying) for each in masked["labels"]]
        yield ["", f"masked {masked['count']:,}", _abridged(names, masked["count"], 6) if varying else ""]


def _abridged(items: list[str], count: int, most: int = _VALUES) -> str:
    return ", ".join(items[:most]) + (f", ... ({count:,} in all)" if count > most else "")


def _table(rows: list[list[str]], count: int, most: int = _ROWS) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows[:most], strict=True)]
    for row in rows[:most]:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
    if count > most:
        yield f"  ... and {count - most:,} more"


def _number(value: Any) -> str:
    return "no-data" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)


def _label(label: Any) -> str:
    return f"{label:.10g}" if isinstance(label, float) else str(label).removesuffix("T00:00:00Z")
