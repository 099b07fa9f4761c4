"""`lineo demo`."""

import tempfile
from pathlib import Path

import click

from lineo.cli.folders import FOLDER


@click.command()
@click.option(
    "--out",
    default="lineo-demo",
    type=FOLDER,
    help="The folder for the results.",
)
def demo(out: Path) -> None:
    """Map a flood in a synthetic Sentinel-1 scene, through a real server and the openEO client."""
    from openeo.rest import OpenEoClientException

    from lineo.demo import flood_mapper, scene
    from lineo.server.local import local_server

    data = out / "demo-scene"  # stays, so that the record can be verified and explained
    with tempfile.TemporaryDirectory(prefix="lineo-demo-") as work:
        click.echo("Making a synthetic Sentinel-1 scene: a river, its flood plain and speckle.")
        scene.write(data)
        click.echo("Starting a server on it.")
        with local_server([data], Path(work, "home")) as server:
            try:
                files = flood_mapper.run(server.connect(), scene.DATE, out)
            except OpenEoClientException as error:
                raise click.ClickException(str(error).splitlines()[0]) from None
    click.echo("The flood map (1 is flooded), its STAC item and its provenance:")
    for file in files:
        click.echo(f"  {file}")
