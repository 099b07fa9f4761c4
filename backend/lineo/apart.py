"""Lineo never writes among the data."""

from collections.abc import Sequence
from pathlib import Path


def among_data(folder: Path, data: Sequence[Path]) -> str | None:
    """The objection to writing into this folder, if there is one."""
    for path in data:
        if folder.is_relative_to(path) or (path.is_file() and folder == path.parent):
            return f"must lie apart from '{path}': Lineo never writes among the data."
    return None
