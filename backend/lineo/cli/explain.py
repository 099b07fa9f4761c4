"""`lineo explain`."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import click

from lineo.cli.folders import DATA


@click.command()
@click.argument("provenance", type=DATA)
@click.option("--at", required=True, metavar="LON,LAT", help="The place, in degrees.")
@click.option("--band", help="Only this band of the result.")
@click.option("--time", help="Only the result's dates that start with this, such as 2024-03.")
@click.option("--output", help="A file's name or a save_result's id, if the run saved several.")
@click.option("--data", multiple=True, type=DATA, help="Where the data is, if it has moved. May be repeated.")
@click.option("--allow-udf", is_flag=True, help="Run the record's Python code, with your rights.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def explain(
    provenance: Path, at: str, data: tuple[Path, ...], allow_udf: bool, as_json: bool, **narrowed: str | None
) -> None:
    """Show why the result that PROVENANCE describes has its value at one place."""
    from lineo.engine.monitor import Monitor
    from lineo.production.lookup import for_its_task
    from lineo.provenance.recorded import read
    from lineo.replay.explain import answer, place, text
    from lineo.run import local_order

    lon, lat = place.point(at)
    question, recorded = place.Question(lon, lat, **narrowed), read(provenance)
    if not allow_udf and any(node["process_id"] == "run_udf" for node in recorded.nodes.values()):
        raise click.ClickException("This record has UDFs. If you trust their code, add --allow-udf.")
    with tempfile.TemporaryDirectory(prefix="lineo-explain-") as scratch:
        order = local_order(None, data or recorded.data, Path(scratch))
        order = replace(order, access=replace(order.access, allow_udf=allow_udf))
        found = answer.explain(recorded, order, for_its_task(recorded, question), Monitor(), data)
    click.echo(json.dumps(found, indent=1) if as_json else "\n".join(text.lines(found)))
