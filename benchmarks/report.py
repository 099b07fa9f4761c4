"""The figures as Markdown tables, and as a chart."""

import math
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.bench import Row
from benchmarks.case import Peer
from benchmarks.scale import SAMPLING, Usage

_PEERS: dict[Peer, tuple[str, str]] = {
    "reference": ("Reference stack", "#2b6cb0"),
    "by hand": ("Hand-written xarray and dask", "#dd8a2e"),
}


def table(heads: Sequence[str], rows: Iterable[Sequence[str]], *notes: str) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (heads, *rows)]
    lines.insert(1, "|---" * len(heads) + "|")
    return "\n".join([*lines, *(["", " ".join(notes)] if notes else [])])


def _seconds(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.2f} s"


def _against(row: Row, peer: Peer) -> list[str]:
    """The peer's time and the ratio. A row with a fault has no ratio."""
    if peer not in row.peers:
        return ["", ""]
    bound = "more than " if peer in row.stopped else ""
    return [bound + _seconds(row.peers[peer]), "" if row.fault else f"{bound}{row.ratio(peer):.2f}x"]


def _mean(ratios: list[float]) -> str:
    return f"{statistics.geometric_mean(ratios):.2f}x" if ratios else "none"


def _fault(row: Row) -> str:
    return row.fault and "**Failed.** " + " ".join(row.fault.replace("|", "/").split())[:300]


def workloads(rows: list[Row]) -> str:
    heads = ["Workload", "Lineo", "First job", "Reference", "Ratio", "By hand", "Ratio"]
    cells = [
        [f"`{row.case.name}`", _seconds(row.lineo), _seconds(row.first)]
        + [cell for peer in _PEERS for cell in _against(row, peer)]
        for row in rows
    ]
    reference, by_hand = (_mean([row.ratio(peer) for row in rows if not row.fault]) for peer in _PEERS)
    faults = [f"`{row.case.name}`: {_fault(row)}" for row in rows if row.fault]
    return table(heads, [*cells, ["Geometric mean", "", "", "", reference, "", by_hand]], *faults)


def _ratio(row: Row) -> float:
    return 0 if row.fault else row.ratio(row.case.peer)


def sweep(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        case = row.case
        notes = [case.unfit and f"By hand: the reference {case.unfit}.", case.note, _fault(row)]
        if row.stopped and not case.by_hand:
            notes.append("Values not checked.")
        what = [f"`{case.name}`", case.data, case.format, case.interface]
        return [*what, _seconds(row.lineo), *_against(row, case.peer), " ".join(filter(None, notes))]

    sound = [row for row in rows if not row.fault]
    long = [row for row in sound if row.peers[row.case.peer] > 1]
    return table(
        ["Case", "Data", "Output", "Interface", "Lineo", "Peer", "Ratio", "Notes"],
        map(cells, sorted(rows, key=_ratio)),
        f"Geometric mean of {len(sound)} cases: {_mean(list(map(_ratio, sound)))}.",
        f"Of the {len(long)} that take the peer over 1 s, {sum(_ratio(row) < 2 for row in long)} are under 2x.",
    )


def floors(times: dict[str, tuple[float, float]]) -> str:
    cells = [[f"`{name}`", _seconds(a), _seconds(b), f"{a / b:.2f}x"] for name, (a, b) in times.items()]
    return table(["Workload", "Lineo", "Decoding and encoding alone", "Lineo takes"], cells)


def scale(found: list[Usage]) -> str:
    def cells(each: Usage) -> list[str]:
        time = [_seconds(each.seconds), f"{each.seconds / found[0].seconds:.1f}x"]
        memory = [f"{each.peak / 1e9:.2f} GB", f"{each.peak / found[0].peak:.2f}x"] if each.peak else ["", ""]
        return [each.name + ("" if each.agrees else ". **Its values differ**"), *time, *memory]

    note = f"Memory is the sum of the PSS of all the server's processes, read with pauses of {SAMPLING} s."
    return table(["`median`", "Time", "Ratio", "Peak memory", "Ratio"], map(cells, found), note)


def latency(times: dict[str, tuple[float, float]]) -> str:
    cells = [[name, _seconds(later), _seconds(first)] for name, (first, later) in times.items()]
    return table(["Small", "Median", "The first time"], cells)


def chart(workloads: list[Row], sweep: list[Row], path: Path) -> None:
    """Bars for the workloads and for the sweep, on a scale of ratios that starts from a tie."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    workloads = [row for row in workloads if not row.fault]
    sweep = sorted((row for row in sweep if not row.fault), key=_ratio)
    panels = [(draw, rows) for draw, rows in [(_draw_workloads, workloads), (_draw_sweep, sweep)] if rows]
    with rc_context({"svg.hashsalt": "lineo", "font.size": 9}):
        figure = Figure((9, 3.4 * len(panels)), layout="constrained")
        for axes, (draw, rows) in zip(figure.subplots(len(panels), squeeze=False).flat, panels, strict=True):
            axes.set_yscale("log")
            draw(axes, rows)
            low, high = axes.get_ylim()
            ticks = [
                tick for tick in (0.01, 0.03, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100) if low <= tick <= high
            ]
            axes.set_yticks(ticks, [f"{tick}x" for tick in ticks])
            axes.set(ylabel="The peer's time over Lineo's", axisbelow=True)
            axes.minorticks_off()
            axes.grid(axis="y", color="#e4e4e4")
            axes.axhline(1, color="#444444", linewidth=0.8)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
            axes.tick_params(axis="x", length=0)
        figure.axes[0].legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderpad=0)
        figure.savefig(path, metadata={"Date": None})


def _draw_workloads(axes, rows: list[Row]) -> None:
    for shift, (peer, (label, colour)) in zip((-0.2, 0.2), _PEERS.items(), strict=True):
        places, heights = [index + shift for index in range(len(rows))], [row.ratio(peer) - 1 for row in rows]
        bars = axes.bar(places, heights, 0.38, bottom=1, color=colour, label=label)
        axes.bar_label(
            bars, [f"{'>' * (peer in row.stopped)}{row.ratio(peer):.1f}x" for row in rows], padding=2
        )
    axes.set_xticks(range(len(rows)), [row.case.name for row in rows])
    axes.use_sticky_edges = False
    axes.margins(x=0.02, y=0.1)
    axes.set_title("The workloads", loc="left", fontweight="bold")


def _draw_sweep(axes, rows: list[Row]) -> None:
    for peer, (label, colour) in _PEERS.items():
        heights = {index: _ratio(row) - 1 for index, row in enumerate(rows) if row.case.peer == peer}
        axes.bar(list(heights), list(heights.values()), bottom=1, color=colour, label=label)
    axes.set_xticks(range(len(rows)), [row.case.name for row in rows], rotation=90, fontsize=6.5)
    axes.margins(x=0.005)
    title = f"The sweep: {_mean(list(map(_ratio, rows)))} in geometric mean"
    axes.set_title(title, loc="left", fontweight="bold")
