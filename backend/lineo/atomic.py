"""Writes a file so that a reader sees all of it or none."""

import uuid
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}")  # not from tempfile, whose files only their owner may read
    try:
        draft.write_bytes(content)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
