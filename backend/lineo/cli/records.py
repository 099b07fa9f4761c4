"""`lineo verify`, `reproduce`, `diff` and `impact`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from lineo.cli.folders import DATA, FOLDER, check_apart
from lineo.cli.run import run_here
from lineo.cli.serve import database_option, home_option
from lineo_processes.errors import OpenEOError

RECORD = click.Path(exists=True, resolve_path=True, path_type=Path)

_moved = click.option("--data", multiple=True, type=DATA, help="Where the data is now. May be repeated.")


def _report(lines: Sequence[str], failure: str) -> None:
    for line in lines:
        click.echo("".join(each if each.isprintable() else "?" for each in line))
    if lines and failure:
        raise click.ClickException(failure)


@click.command()
@click.argument("provenance", type=RECORD)
@_moved
def verify(provenance: Path, data: tuple[Path, ...]) -> None:
    """Check that the inputs in PROVENANCE, and the outputs beside it, still have their checksums."""
    import tempfile

    from rich.console import Console

    from lineo.provenance.recorded import read
    from lineo.replay.verify import changed_inputs, changed_outputs, changed_remotes, records_of

    tasks, changes = records_of(read(provenance))
    files, unchecked = len(tasks) + len(changes), []
    # A cache that starts empty, so that a file which many tasks share is read once.
    with Console(stderr=True).status("Reading the files"), tempfile.TemporaryDirectory() as cache:
        for recorded in map(read, [provenance, *tasks]):
            remote, unknown = changed_remotes(recorded)
            local = changed_inputs(recorded, Path(cache, "checksums.db"), data)
            changes += [*local, *remote, *changed_outputs(recorded)]
            files += len(recorded.inputs) + len(recorded.outputs) - len(unknown)
            unchecked += unknown
    changes, unchecked = list(dict.fromkeys(changes)), list(dict.fromkeys(unchecked))
    _report([f"The input '{url}' cannot be checked from its record." for url in unchecked], "")
    _report(changes, f"{len(changes)} of {files} files are not as recorded.")
    click.echo(f"All {files} files are as recorded.")


@click.command()
@click.argument("provenance", type=RECORD)
@click.option("--out", required=True, type=FOLDER, help="The folder for the new results.")
@_moved
@click.option("--allow-udf", is_flag=True, help="Run the Python code in the record, with your rights.")
def reproduce(provenance: Path, out: Path, data: tuple[Path, ...], allow_udf: bool) -> None:
    """Run PROVENANCE again, and check that every value is the same."""
    from lineo.provenance.recorded import read
    from lineo.replay import diff
    from lineo.replay.order import again, obstacles
    from lineo.replay.verify import changed_inputs
    from lineo.run import local_order

    recorded = read(provenance)
    if out == recorded.path.parent:
        raise click.ClickException(
            "--out must be another folder than the record's, whose run it would replace."
        )
    if not allow_udf and any(node["process_id"] == "run_udf" for node in recorded.nodes.values()):
        raise click.ClickException(
            "The record has a UDF, which may do anything. Read it, and give --allow-udf."
        )
    for folder in (folder for folder in recorded.data if not data and not folder.exists()):
        raise click.ClickException(f"The data folder '{folder}' is not here. Say where it is with --data.")
    check_apart("--out", out, data or recorded.data)
    order = again(recorded, local_order(None, data or recorded.data, out))
    changed = changed_inputs(recorded, order.checksum_cache, data)
    _report(changed, "")
    try:
        run_here(replace(order, access=replace(order.access, allow_udf=allow_udf)))
    except OpenEOError:
        _report(list(obstacles(recorded)), "")
        raise
    repeated = read(out)
    _report(remote := list(diff.remote_differences(recorded, repeated)), "")
    if differing := list(diff.output_differences(recorded, repeated)):
        inputs = [] if changed or remote else diff.input_differences(recorded, repeated)
        causes = [*inputs, *diff.version_differences(recorded, repeated), *obstacles(recorded)]
        _report([*causes, *differing], "The result (the second) is not that of the record (the first).")
    click.echo("Every value is the same.")


@click.command()
@click.argument("a", type=RECORD)
@click.argument("b", type=RECORD)
def diff(a: Path, b: Path) -> None:
    """List the nodes, arguments, inputs, versions and results that differ between two records."""
    from lineo.provenance.recorded import read
    from lineo.replay.diff import differences

    _report(differences(read(a), read(b)), "The runs differ.")
    click.echo("The runs are equivalent.")


@click.command()
@click.argument("file")
@home_option
@database_option
def impact(file: str, home: Path, database: str | None) -> None:
    """List the batch jobs that are derived from FILE, directly or through other jobs.

    They are those that read its path or URL, whatever it held then, or a file with its present content.
    """
    from lineo.record import without_secrets
    from lineo.sources.files import sha256
    from lineo.store.home import Home
    from lineo.store.lineage import derived_from

    if not (store := Home(home, database)).exists():
        raise click.ClickException(f"'{home}' is not the home folder of a server.")
    path = Path(file)
    if path.is_dir():
        raise click.ClickException(f"'{file}' is a folder. Name one file.")
    spellings = [without_secrets(file), os.path.abspath(path), os.path.realpath(path)]  # noqa: PTH100
    for job in derived_from(store.prepare().database, spellings, sha256(path) if path.is_file() else None):
        click.echo(job)
