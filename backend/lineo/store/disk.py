"""Makes files outlast a power cut, before the database says that they exist."""

import errno
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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


def discard(folder: Path) -> None:
    """Moved first, so that whoever moves it at the same time gets all of it or nothing."""
    with suppress(OSError):  # it is gone, or even its new name finds no room
        shutil.rmtree(folder.rename(folder.with_name(f".{uuid.uuid4().hex}")), ignore_errors=True)


def write_private(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text)
    flush(path, path.parent)
