"""The provenance files in a run's folder."""

import uuid
from pathlib import Path

from lineo.provenance import DOCUMENT, MEDIA_TYPES, PICTURE
from lineo.provenance.document import document
from lineo.provenance.forms import FORMS
from lineo.record import Run, as_json


def write_document(run: Run, folder: Path) -> None:
    # What was rendered for an earlier run into this folder would pass for this run's.
    for name in MEDIA_TYPES.keys() - {DOCUMENT} if (folder / DOCUMENT).exists() else [PICTURE]:
        (folder / name).unlink(missing_ok=True)
    _write(folder / DOCUMENT, as_json(document(run)).encode())


def rendered(folder: Path, name: str) -> Path:
    """Made when it is first asked for, so that no job waits for it."""
    path = folder / name
    if not path.exists():
        content = FORMS[path.suffix]((folder / DOCUMENT).read_bytes())
        if not path.exists():  # or another request was quicker, and may have sent a range of its own
            _write(path, content)
    return path


def picture(folder: Path) -> Path:
    return rendered(folder, PICTURE)


def _write(path: Path, content: bytes) -> None:
    """A reader sees all of the file or none."""
    partial = path.with_name(f".{uuid.uuid4().hex}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
