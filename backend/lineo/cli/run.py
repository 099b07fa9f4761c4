"""`lineo run`."""

import json
import signal
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from lineo.cli.folders import DATA, FOLDER, check_apart, replacing_earlier_run
from lineo.cli.importing import long_imports
from lineo.cli.limits import limit_option
from lineo.cli.scheduler import scheduler_option
from lineo.cli.serve import memory_option, organisation_option
from lineo.cluster import scheduler_address

if TYPE_CHECKING:
    from lineo.engine.execute import Order
    from lineo.record import Run


def _parameters(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    parameters = {}
    for name, _, text in (each.partition("=") for each in given):
        try:
            parameters[name] = json.loads(text)
        except ValueError:
            raise click.BadParameter(
                f"'{name}' needs a JSON value, like {name}=0.5 or {name}='\"text\"'."
            ) from None
    return parameters


data_option = click.option(
    "--data", multiple=True, type=DATA, help="A folder of collections, or one file. May be repeated."
)
parameters_option = click.option(
    "--param",
    "parameters",
    multiple=True,
    metavar="NAME=JSON",
    callback=_parameters,
    help="A value for one of the process's parameters. May be repeated.",
)


@click.command()
@click.argument("graph", type=click.File("rb"))
@data_option
@click.option("--out", required=True, type=FOLDER, help="The folder for the results.")
@parameters_option
@limit_option
@memory_option
@organisation_option
@scheduler_option
def run(
    graph: BinaryIO, data: tuple[Path, ...], out: Path, parameters: dict[str, Any], memory: int | None
) -> None:
    """Run the process graph in the file GRAPH, with no server.

    Writes the results, their STAC, provenance.json and provenance.svg; the last two also on failure.
    """
    check_apart("--out", out, data)
    process = read_process(graph)

    with long_imports():
        from lineo.run import local_order

    order = replace(local_order(process, data, out, parameters, memory), scheduler=scheduler_address())
    for output in run_here(order).outputs:
        click.echo(output.file.path)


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

    monitor = Monitor(
        log=log,
        progress=lambda share: bar.update(task, completed=share),
    )
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: monitor.stop.set())
    with replacing_earlier_run(order.folder), bar:
        record = runner.run(order, monitor)
        picture(order.folder)
        if record.status != "finished":
            raise record.error or click.Abort
    return record


def read_process(file: BinaryIO) -> Any:
    """A process as clients save it, the bare nodes, or the body of a request."""
    try:
        content = json.loads(file.read())
    except (ValueError, RecursionError) as error:
        raise click.ClickException(f"'{file.name}' is not valid JSON: {error}") from None
    if not isinstance(content, dict) or "process_graph" in content:
        return content
    is_request = isinstance(content.get("process"), dict) and "process_graph" in content["process"]
    return content["process"] if is_request else {"process_graph": content}
