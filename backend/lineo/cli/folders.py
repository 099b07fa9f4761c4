"""Keeps what commands write apart from the data, and from the results of earlier runs."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from lineo.apart import among_data

DATA = click.Path(exists=True, resolve_path=True, path_type=Path)
FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)


def check_apart(option: str, folder: Path, data: Sequence[Path]) -> None:
    if objection := among_data(folder, data):
        raise click.ClickException(f"{option} {objection}")


@contextmanager
def replacing_earlier_run(out: Path) -> Iterator[None]:
    """A folder holds one run, or its provenance would not fit. The last one goes only if this succeeds."""
    run_id, names = _earlier_run(out)
    aside = out / f"earlier-{Path(run_id).name}"
    for path in filter(Path.exists, (out / name for name in names)):
        aside.mkdir(exist_ok=True)
        path.rename(aside / path.name)
    yield
    if names:
        shutil.rmtree(aside)


def _earlier_run(out: Path) -> tuple[str, list[str]]:
    """The id and the files of the finished run in a folder, if there is one."""
    from lineo.provenance import DOCUMENT, MEDIA_TYPES
    from lineo.stac.results import COLLECTION, item_name

    with suppress(OSError, ValueError, LookupError, TypeError):
        document = json.loads((out / DOCUMENT).read_bytes())
        run_id = document["activity"]["run:run"]["lineo:run_id"]
        results = [
            Path(each["prov:location"])
            for key, each in document["entity"].items()
            if key.startswith("output:")
        ]
        names = [name for path in results for name in (path.name, item_name(path))]
        return run_id, names and [*names, COLLECTION, *MEDIA_TYPES]
    for name in DOCUMENT, COLLECTION:
        if (out / name).exists():
            raise click.ClickException(f"'{out / name}' is not from a Lineo run, and would be overwritten.")
    return "", []
