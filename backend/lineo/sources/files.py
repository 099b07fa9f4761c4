"""A file's identity, and its checksum."""

import hashlib
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from lineo import parallel
from lineo_processes.errors import OpenEOError

# File systems round their clocks, so a file changed this recently could change again and look the same.
_SETTLED_NS = 2 * 10**9


class File(NamedTuple):
    """A file as it was at one moment. Programs can set a modification time, but not a change time."""

    path: Path
    size: int
    inode: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def at(cls, path: Path) -> "File":
        try:
            status = path.stat()
        except OSError as error:
            raise unreadable(path, error.strerror) from None
        return cls(path, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)


def unreadable(path: Path, reason: object) -> OpenEOError:
    return OpenEOError("FileContentInvalid", f"The file '{path}' cannot be read: {str(reason).rstrip('.')}.")


def sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def checksums(files: Sequence[File], cache: Path) -> dict[File, str]:
    """The SHA-256 of each file that is still as it was. `cache` is a database that is safe to delete."""
    cache.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(cache, timeout=30)) as database, database:
        database.execute(
            "CREATE TABLE IF NOT EXISTS checksums (path BLOB PRIMARY KEY, state TEXT, sha256 TEXT)"
        )
        query = "SELECT sha256 FROM checksums WHERE path = ? AND state = ?"
        known = {file: row[0] for file in files for row in database.execute(query, _key(file))}
        settled = time.time_ns() - _SETTLED_NS
        new = [file for file in files if file not in known]
        known.update(zip(new, parallel.each(_current_sha256, new), strict=True))
        intact = {file: known[file] for file in files if known[file] and _is_unchanged(file)}
        rows = [(*_key(file), intact[file]) for file in new if file in intact and file.changed_ns < settled]
        database.executemany("REPLACE INTO checksums VALUES (?, ?, ?)", rows)
    return intact


def _key(file: File) -> tuple[bytes, str]:
    return bytes(file.path), str(file[1:])


def _current_sha256(file: File) -> str | None:
    try:
        return sha256(file.path)
    except OSError:
        return None


def _is_unchanged(file: File) -> bool:
    try:
        return File.at(file.path) == file
    except OpenEOError:
        return False
