"""For the commands that take a record, and may run its graph again."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lineo.cli.folders import DATA

if TYPE_CHECKING:
    from lineo.engine.order import Order
    from lineo.provenance.recorded import Recorded

RECORD = click.Path(exists=True, resolve_path=True, path_type=Path)

moved_option = click.option(
    "--data", multiple=True, type=DATA, help="Where the data is, if it has moved. May be repeated."
)
allow_udf_option = click.option(
    "--allow-udf", is_flag=True, help="Run the Python code in the record, with your rights."
)


def replay_order(recorded: "Recorded", moved: tuple[Path, ...], out: Path, allow_udf: bool) -> "Order":
    from lineo.run import local_order

    if not allow_udf and any(node["process_id"] == "run_udf" for node in recorded.nodes.values()):
        raise click.ClickException(
            "The record has a UDF, which may do anything. Read it, and give --allow-udf."
        )
    order = local_order(None, moved or recorded.data, out)
    return replace(order, access=replace(order.access, allow_udf=allow_udf))
