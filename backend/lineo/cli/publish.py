"""`lineo convert` and `lineo publish`."""

import os
from pathlib import Path

import click

from lineo.cli.replaying import RECORD
from lineo_processes.errors import OpenEOError


@click.command()
@click.argument("provenance", type=RECORD)
@click.option(
    "--to",
    "targets",
    required=True,
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write. May be repeated.",
)
def convert(provenance: Path, targets: tuple[Path, ...]) -> None:
    """Write the PROV-JSON file PROVENANCE in another form, chosen by the ending of --to.

    .provn is PROV-N, .ttl PROV-O, .xml PROV-XML, .svg and .png the picture, and .zip a Provenance Run Crate.
    """
    from prov import Error

    from lineo.provenance.forms import FORMS
    from lineo.provenance.recorded import read

    for target in targets:
        if target.suffix.lower() not in FORMS:
            raise click.ClickException(f"'{target}' must end in one of {', '.join(FORMS)}.")
    source = read(provenance).path
    for target in targets:
        try:
            content = FORMS[target.suffix.lower()](source.read_bytes())
        except (Error, ValueError, LookupError, TypeError) as error:
            raise OpenEOError("FileContentInvalid", f"'{source}' is damaged ({error!r:.100}).") from None
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
        click.echo(target)


@click.command()
@click.argument("provenance", type=RECORD)
@click.option("--to", "service", required=True, metavar="URL", help="The address of the yProv service.")
@click.option("--user", required=True, envvar="LINEO_YPROV_USER", help="Your account there.")
@click.option("--id", "document_id", help="The document's id there. By default it is made from the run's.")
def publish(provenance: Path, service: str, user: str, document_id: str | None) -> None:
    """Upload the PROV-JSON file PROVENANCE to a yProv service, and print its URL.

    The password is LINEO_YPROV_PASSWORD, or is asked for. Anyone who reaches the service can read the
    document, with its user name, file paths and process graph.
    """
    from lineo.provenance import yprov
    from lineo.provenance.recorded import read

    if not service.lower().startswith(("http://", "https://")):
        raise click.ClickException("--to must start with https:// or http://.")
    if document_id is not None and not yprov.ID.fullmatch(document_id):
        raise click.ClickException(
            "--id must be 3 to 63 small letters, digits, dots or dashes, from a letter to a letter or digit."
        )
    recorded = read(provenance)
    password = os.environ.get("LINEO_YPROV_PASSWORD") or click.prompt("Password", hide_input=True, err=True)
    document_id = document_id or yprov.default_id(recorded.run["run_id"])
    click.echo(yprov.upload(recorded.path.read_bytes(), service, document_id, user, password))
