"""Draws a PROV-JSON document in PROV's convention: blue boxes do, yellow ovals are, and agents are houses."""

import html
import json
import os
import textwrap
import threading
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import pygraphviz

Record = dict[str, Any]

_LOCK = threading.Lock()  # Graphviz is not thread-safe
_MOST_BOXES = 200  # more cannot be read, and take minutes to lay out
_FONT = "Helvetica,Arial,sans-serif"
_FILLS = {"finished": "#9FB1FC", "error": "#FF8A80", "canceled": "#FFD9A0", "skipped": "#E8E8E8"}
_ENTITY = {"shape": "ellipse", "fillcolor": "#FFFC87", "color": "#8A8A8A", "margin": "0.02,0.01"}


def svg(document: Record) -> bytes:
    with _LOCK:
        _load_fonts()
        return _Picture(document).draw().draw(format="svg", prog="dot")


@cache
def _load_fonts() -> None:
    """Quietly: the Fontconfig in pygraphviz's wheel prints warnings about the system's newer settings."""
    stderr = os.dup(2)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        pygraphviz.AGraph(string="digraph { text }").draw(format="svg", prog="dot")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


class _Picture:
    def __init__(self, document: Record) -> None:
        self.doc = document
        self.run = document["activity"]["run:run"]
        self.steps = _shown(
            {key: each for key, each in document["activity"].items() if "lineo:node_id" in each}
        )
        self.graph = pygraphviz.AGraph(
            directed=True, strict=True, name="provenance", ranksep=0.22, nodesep=0.2
        )
        self.graph.graph_attr.update(fontname=_FONT, labelloc="t", label=self._title(), pad=0.2)
        self.graph.node_attr.update(
            fontname=_FONT, fontsize=11, style="filled", width=0, height=0, tooltip=" "
        )
        self.graph.edge_attr.update(color="#555555", arrowsize=0.6, tooltip=" ")

    def _pairs(self, relation: str, first: str, second: str) -> Iterator[tuple[str, str]]:
        return (
            (each[f"prov:{first}"], each[f"prov:{second}"]) for each in self.doc.get(relation, {}).values()
        )

    def _title(self) -> str:
        start, end = (datetime.fromisoformat(self.run[f"prov:{key}Time"]) for key in ("start", "end"))
        took = _duration((end - start).total_seconds())
        summary = f"{self.run['lineo:status']}, {start:%Y-%m-%d %H:%M:%S} UTC, {took}"
        hidden = len(self.doc["activity"]) - 1 - len(self.steps)
        notes = [f"{hidden:,} steps are not drawn"] if hidden else []
        fault = (
            self.run.get("lineo:error")
            if not any("lineo:error" in each for each in self.steps.values())
            else None
        )
        return _label(f"Run {self.run['lineo:run_id']}", summary, *notes, *_wrapped(fault))

    def draw(self) -> pygraphviz.AGraph:
        """Arrows follow the data, against the direction of PROV's relations, as readers expect."""
        self._boxes(self.graph, "run:run")
        results = self._results()
        flows = dict.fromkeys(self._pairs("wasInformedBy", "informant", "informed"))
        # What flows into a callback needs no second arrow to the step that runs the callback.
        inward = {(source, _parent(self.steps[target])) for source, target in flows if target in self.steps}
        for source, target in flows:
            if source in self.steps and target in self.steps and (source, target) not in inward:
                self.graph.add_edge(results.get(source, source), target)
        self._inputs()
        self._agents()
        return self.graph

    def _boxes(self, graph: pygraphviz.AGraph, parent: str) -> None:
        """The steps of one scope. A step with callbacks shares a frame with them."""
        for key, step in self.steps.items():
            if _parent(step) != parent:
                continue
            frame = graph
            if any(_parent(each) == key for each in self.steps.values()):
                style = {"style": "rounded,filled", "fillcolor": "#F3F5FF", "color": "#B8C2F0"}
                frame = graph.add_subgraph(name=f"cluster {key}", label="", tooltip=" ", **style)
                self._boxes(frame, key)
            size = 11 if parent == "run:run" else 9
            fill = _FILLS[step["lineo:status"]]
            frame.add_node(
                key,
                label=_step_label(step),
                shape="box",
                fillcolor=fill,
                color="#3344AA",
                fontsize=size,
                margin="0.08,0.04",
            )

    def _results(self) -> dict[str, str]:
        """Draw all files and what the top-level steps made, and say which oval stands for each."""
        made, results = defaultdict(list), {}
        for entity, step in self._pairs("wasGeneratedBy", "entity", "activity"):
            is_file = "prov:location" in self.doc["entity"][entity]
            if step in self.steps and (is_file or _parent(self.steps[step]) == "run:run"):
                made[step].append(entity)
        for step, keys in made.items():
            for key in keys:
                if "lineo:type" in (entity := self.doc["entity"][key]):
                    self.graph.add_node(key, label=_value_label(entity), fontsize=9, **_ENTITY)
                    self.graph.add_edge(step, key)
                    results[step] = key
            if files := [key for key in keys if key != results.get(step)]:
                self.graph.add_node(files[0], label=self._files_label(files), penwidth=2, **_ENTITY)
                self.graph.add_edge(results.get(step, step), files[0])
        return results

    def _inputs(self) -> None:
        members = defaultdict(list)
        for group, file in self._pairs("hadMember", "collection", "entity"):
            members[group].append(file)
        for step, entity in self._pairs("used", "activity", "entity"):
            if entity in members and step in self.steps:
                name = " ".join(members[entity])  # steps that read the same files share an oval
                self.graph.add_node(
                    f"files {hash(name)}", label=self._files_label(members[entity]), penwidth=2, **_ENTITY
                )
                self.graph.add_edge(f"files {hash(name)}", step)

    def _files_label(self, keys: list[str]) -> str:
        files = [self.doc["entity"][key] for key in keys]
        size = sum(int(_plain(file["lineo:size"])) for file in files)
        more = f"and {len(files) - 1:,} more, " if len(files) > 1 else ""
        return _label(
            files[0]["prov:label"], more + (f"{size / 1e6:.1f} MB" if size > 1e5 else f"{size:,} bytes")
        )

    def _agents(self) -> None:
        style = {"shape": "house", "fillcolor": "#FED37F", "color": "#8A8A8A", "margin": "0.02,0.01"}
        for software, user in self._pairs("actedOnBehalfOf", "delegate", "responsible"):
            self.graph.add_node(user, label=_label(self.doc["agent"][user]["prov:label"], "user"), **style)
            self.graph.add_node(
                software, label=_label("Lineo", self.doc["agent"][software]["lineo:version"]), **style
            )
            self.graph.add_edge(user, software, style="dashed")


def _shown(steps: dict[str, Record]) -> dict[str, Record]:
    """All steps if they fit, or else the top-level ones, or else those leading up to the fault or the end."""
    if len(steps) <= _MOST_BOXES:
        return steps
    top = [key for key, step in steps.items() if _parent(step) == "run:run"]
    end = next((place + 1 for place, key in enumerate(top) if "lineo:error" in steps[key]), len(top))
    return {key: steps[key] for key in top[max(end - _MOST_BOXES, 0) :][:_MOST_BOXES]}


def _plain(value: Any) -> Any:
    """PROV-JSON wraps typed values."""
    return value["$"] if isinstance(value, dict) else value


def _parent(step: Record) -> str:
    return _plain(step["provone:wasPartOf"])


def _step_label(step: Record) -> str:
    arguments = json.loads(step["lineo:arguments"])
    texts = [value for value in arguments.values() if isinstance(value, str)]
    numbers = [f"{value:.6g}" for value in arguments.values() if isinstance(value, int | float)]
    # Several numbers would say nothing without their names.
    brief = _short(", ".join(dict.fromkeys(texts or numbers[: len(numbers) == 1])), 24)
    heading = f"{step['lineo:process_id']}({brief})" if brief else step["lineo:process_id"]
    if step["lineo:status"] != "finished":
        state = f"{step['lineo:node_id'].rpartition('/')[2]}: {step['lineo:status']}"
        return _label(heading, state, *_wrapped(step.get("lineo:error")))
    if (twin := step.get("lineo:fused_into")) and twin != step["lineo:node_id"]:
        return _label(heading, "computed once")
    return _label(heading, _duration(float(_plain(step["lineo:compute_seconds"]))))


def _value_label(entity: Record) -> str:
    sizes = json.loads(entity.get("lineo:dimensions", "{}"))
    shape = " \N{MULTIPLICATION SIGN} ".join(f"{name} {size}" for name, size in sizes.items())
    return _label("", shape or entity["lineo:type"], entity.get("lineo:dtype", ""))


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"


def _wrapped(message: str | None) -> list[str]:
    return textwrap.wrap(message or "", 50, max_lines=6)


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _label(heading: str, *lines: str) -> str:
    """Users' text stays text: Graphviz reads markup and backslash escapes in labels."""

    def escaped(text: str) -> str:
        printable = "".join(sign if sign.isprintable() else " " for sign in _short(text, 70))
        return html.escape(printable).replace("\\", "\\\\")

    rows = [f"<B>{escaped(heading)}</B>"] if heading else []
    return "<" + "<BR/>".join(rows + [escaped(line) for line in lines if line]) + ">"
