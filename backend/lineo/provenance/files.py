"""The provenance files in a run's folder."""

import json
import uuid
from pathlib import Path

from prov.serializers.provjson import encode_json_document

from lineo.provenance import DOCUMENT, PICTURE
from lineo.provenance.document import document
from lineo.provenance.picture import svg
from lineo.record import Run


def write_document(run: Run, folder: Path) -> None:
    (folder / PICTURE).unlink(missing_ok=True)  # of an earlier run into this folder
    _write(folder / DOCUMENT, json.dumps(encode_json_document(document(run))).encode())


def picture(folder: Path) -> Path:
    """Drawn when it is first asked for, so that no job waits for it."""
    if not (folder / PICTURE).exists():
        _write(folder / PICTURE, svg(json.loads((folder / DOCUMENT).read_bytes())))
    return folder / PICTURE


def _write(path: Path, content: bytes) -> None:
    """A reader sees all of the file or none."""
    partial = path.with_name(f".{uuid.uuid4().hex}")
    partial.write_bytes(content)
    partial.replace(path)
