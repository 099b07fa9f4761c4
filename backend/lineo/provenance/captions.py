"""The words in the picture."""

import json
import re
import textwrap
from datetime import datetime
from typing import Any

from lineo.provenance.dot import Markup, label, short
from lineo.provenance.formula import literal
from lineo.provenance.recorded import Attributes

_WIDTH = 46  # of a formula, in signs
_SIDES = ("west", "east", "south", "north")


def title(run: Attributes, hidden: int, with_fault: bool) -> Markup:
    start, end = (datetime.fromisoformat(run[f"prov:{key}Time"]) for key in ("start", "end"))
    summary = f"{run['status']}, {start:%Y-%m-%d %H:%M:%S} UTC, {_duration((end - start).total_seconds())}"
    note = f"{hidden:,} steps are not drawn" if hidden else ""
    fault = _wrapped(run.get("error") if with_fault else None)
    return Markup(label(f"Run {run['run_id']}", summary, note, *fault) + "<BR/> ")


def step(step: Attributes) -> Markup:
    arguments = json.loads(step["arguments"])
    texts = [value for value in arguments.values() if isinstance(value, str)]
    numbers = [literal(value, 6) for value in arguments.values() if isinstance(value, int | float)]
    # Several numbers would say nothing without their names.
    brief = short(", ".join(dict.fromkeys(texts or numbers[: len(numbers) == 1])), 28)
    heading = f"{step['process_id']}({brief})" if brief else step["process_id"]
    choices = [short(text, 48) for name, value in arguments.items() if (text := _choice(name, value))][:3]
    if step["status"] != "finished":
        state = f"{step['node_id'].rpartition('/')[2]}: {step['status']}"
        return label(heading, *choices, state, *_wrapped(step.get("error")))
    if step.get("fused_into", step["node_id"]) != step["node_id"]:
        return label(heading, *choices, f"with {step['fused_into'].rpartition('/')[2]}")
    return label(heading, *choices, _duration(float(step["compute_seconds"])))


def _choice(name: str, value: Any) -> str | None:
    """An argument that selects: a box, a period, or a list of names or numbers."""
    if isinstance(value, dict) and all(isinstance(value.get(side), int | float) for side in _SIDES):
        return "x {} to {}, y {} to {}".format(*(literal(value[side], 6) for side in _SIDES))
    if not isinstance(value, list) or any(isinstance(each, dict | list) for each in value):
        return None
    if name.endswith("extent"):
        return " to ".join(str(each or "…").removesuffix("T00:00:00Z") for each in value)
    return ", ".join(each if isinstance(each, str) else literal(each) for each in value[:30])


def formula(text: str) -> Markup:
    """Lines break between terms, if they can."""
    glued = re.sub(" ([\N{MULTIPLICATION SIGN}^]) ", "\xa0\\1\xa0", text)
    glued = re.sub(" ([+\N{MINUS SIGN}/<>≤≥=≠]|and|or) ", " \\1\xa0", glued)
    clauses = re.split(" (?=(?:and|or)\xa0)", glued) if len(text) > _WIDTH else [glued]
    return label(
        "", *(line for each in clauses for line in textwrap.wrap(each, _WIDTH, break_on_hyphens=False))
    )


def value(entity: Attributes) -> Markup:
    sizes = json.loads(entity.get("dimensions", "{}"))
    shape = ", ".join(f"{name}: {size}" for name, size in sizes.items())
    return label("", shape or entity["type"], entity.get("dtype", ""))


def files(files: list[Attributes]) -> Markup:
    size = sum(int(file["size"]) for file in files)
    more = f"and {len(files) - 1:,} more, " if len(files) > 1 else ""
    unit, name = (1e9, "GB") if size >= 1e9 else (1e6, "MB") if size >= 1e5 else (1e3, "kB")
    whole = files[0]["prov:label"]
    cut = whole.find("_", len(whole) // 2 - 6) + 1 or len(whole) // 2
    lines = [whole] if len(whole) <= 36 else [whole[:cut], whole[cut:]]
    return Markup("<BR/>".join([*map(label, lines), label("", f"{more}{size / unit:.1f} {name}")]))


def agent(key: str, agent: Attributes) -> Markup:
    if key == "software:lineo":
        return label("Lineo", agent["version"])
    return label(short(agent["prov:label"], 30), "user" if key.startswith("user:") else "organisation")


def _duration(seconds: float) -> str:
    if seconds < 0.0001:
        return "< 0.1 ms"
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"


def _wrapped(message: str | None) -> list[str]:
    return textwrap.wrap(message or "", 50, max_lines=6)
