"""Makes files outlast a power cut, before the database says that they exist."""

import os
from pathlib import Path


def flush(*paths: Path) -> None:
    """A new file's name is safe only once its folder is flushed too."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def flush_tree(folder: Path, top: Path) -> None:
    """All that is in the folder, and the way to it from `top`."""
    flush(*folder.rglob("*"), folder, *(each for each in folder.parents if each.is_relative_to(top)))


def write_private(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text)
    flush(path, path.parent)
