"""`lineo explain`."""

import json
import tempfile
from pathlib import Path

import click

from lineo.cli.replaying import RECORD, allow_udf_option, moved_option, replay_order


@click.command()
@click.argument("provenance", type=RECORD)
@click.option("--at", required=True, metavar="LON,LAT", help="The place, in degrees.")
@click.option("--band", help="Only this band of the result.")
@click.option("--time", help="Only the result's dates that start with this, such as 2024-03.")
@click.option("--output", help="A file's name or a save_result's id, if the run saved several.")
@moved_option
@allow_udf_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def explain(
    provenance: Path, at: str, data: tuple[Path, ...], allow_udf: bool, as_json: bool, **narrowed: str | None
) -> None:
    """Show why the result that PROVENANCE describes has its value at one place."""
    from lineo.engine.monitor import Monitor
    from lineo.production.lookup import for_its_task
    from lineo.provenance.recorded import read
    from lineo.replay.explain import answer, place, text

    lon, lat = place.point(at)
    question, recorded = place.Question(lon, lat, **narrowed), read(provenance)
    with tempfile.TemporaryDirectory(prefix="lineo-explain-") as scratch:
        order = replay_order(recorded, data, Path(scratch), allow_udf)
        found = answer.explain(recorded, order, for_its_task(recorded, question), Monitor(), data)
    click.echo(json.dumps(found, indent=1) if as_json else "\n".join(text.lines(found)))
