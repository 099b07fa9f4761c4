"""What a person at a terminal sees of a run, and of texts that come from files."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from lineo.cli.folders import replacing_earlier_run

if TYPE_CHECKING:
    from lineo.engine.monitor import Monitor
    from lineo.engine.order import Order
    from lineo.record import Run


def run_here(order: "Order") -> "Run":
    """With a progress bar, warnings and Ctrl-C. Raises if the run does not finish."""
    from rich.console import Console
    from rich.progress import Progress

    from lineo import run as runner
    from lineo.engine.monitor import Monitor
    from lineo.provenance.files import picture
    from lineo.udf.log import FROM_UDF

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("Computing", total=1)

    def log(level: str, message: str) -> None:
        if level == "warning" or FROM_UDF in message:
            console.print(f"{level.capitalize()}: {message}")

    monitor = Monitor(log=log, progress=lambda share: bar.update(task, completed=share))
    with stopped_by_signals(monitor), replacing_earlier_run(order.folder), bar:
        record = runner.run(order, monitor)
        picture(order.folder)
        if record.status != "finished":
            raise record.error or click.Abort
    return record


@contextmanager
def stopped_by_signals(monitor: "Monitor") -> Iterator[None]:
    """Only meanwhile, or the process and those that it forks could not be ended afterwards."""
    before = {
        each: signal.signal(each, lambda *_: monitor.stop.set()) for each in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def printable(text: str) -> str:
    """A file's name may hold signs that would steer the terminal."""
    return "".join(each if each.isprintable() else "?" for each in text)
