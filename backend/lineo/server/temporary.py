"""A temporary folder for each process of a supervisor, since one that is killed cannot clear up."""

import fcntl
import os
import shutil
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

_PREFIX = "lineo-crew-"


class TemporaryFolders:
    """They lie in one that is locked while any of the processes lives. The next start removes a free one."""

    def __init__(self) -> None:
        for other in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
            with suppress(OSError):  # it is in use, or another user's
                if other.lstat().st_uid == os.geteuid():
                    os.close(_lock(other))
                    shutil.rmtree(other)
        new = Path(tempfile.mkdtemp(prefix="lineo-"))  # under another name until it is locked
        _lock(new)
        self._root = new.rename(new.with_name(_PREFIX + uuid.uuid4().hex[:12]))

    def enter(self) -> None:
        """In a child. Without room for a folder, it keeps the system's."""
        with suppress(OSError):
            (own := self._root / str(os.getpid())).mkdir(exist_ok=True)
            os.environ["TMPDIR"] = tempfile.tempdir = str(own)

    def refresh(self) -> None:
        """Some systems remove what has lain unused for days."""
        with suppress(OSError):
            for folder in self._root, *self._root.iterdir():
                os.utime(folder)

    def remove(self, pid: int | None) -> None:
        shutil.rmtree(self._root / str(pid), ignore_errors=True)

    def close(self) -> None:
        shutil.rmtree(self._root, ignore_errors=True)


def _lock(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
