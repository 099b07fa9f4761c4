"""What a replica has read and done, as plain data, and how that enters the run's own record.

Tasks share a replica, so one's note may hold what another has read. Notes are therefore numbered, and each
reply repeats those that the run had not yet got. A reply that is lost then takes no other's inputs with it.
"""

import threading
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from lineo.engine.trace import Trace, Traced, blame
from lineo.engine.workspace import Workspace
from lineo.sources.files import File, unreadable
from lineo.sources.remote import Remote

_SETS = "files", "companions", "bands", "times"  # of a `Touched`


class _Fetched(NamedTuple):
    """A `Remote`, without its connection."""

    url: str
    size: int
    etag: str | None
    sha256: str | None


@dataclass(frozen=True)
class Note:
    traced: Traced
    touched: dict[tuple[str, str], list[Any]]  # by node and the name of the set
    values: dict[str, int]  # that each node has read
    members: dict[Any, list[Any]]  # of each Zarr store
    fetched: int  # bytes
    logs: list[tuple[str, str]]


class Notebook:
    """On a worker."""

    def __init__(self, workspace: Workspace, trace: Trace, logs: list[tuple[str, str]]) -> None:
        self._workspace, self._trace, self._logs = workspace, trace, logs
        self._notes: list[Note] = []
        self._told: dict[Hashable, set] = defaultdict(set)
        self._counted: dict[str | None, int] = defaultdict(int)
        self._lock = threading.Lock()
        trace.take()  # the run has its own account of the evaluation
        logs.clear()

    def since(self, number: int) -> list[Note]:
        """Ending with a new one."""
        with self._lock:
            reading, touched = self._workspace.reading, self._workspace.touched.copy()
            note = Note(
                self._trace.take(),
                {
                    (node, name): self._new((node, name), getattr(own, name))
                    for node, own in touched.items()
                    for name in _SETS
                },
                {node: self._more(node, own.values) for node, own in touched.items()},
                {_plain(store): self._new(store, files) for store, files in reading.members.copy().items()},
                self._more(None, reading.web.fetched),
                [self._logs.pop(0) for _ in range(len(self._logs))],
            )
            self._notes.append(note)
            return self._notes[number:]

    def _new(self, key: Hashable, now: set) -> list[Any]:
        new = now.copy() - self._told[key]
        self._told[key] |= new
        return list(map(_plain, new))

    def _more(self, key: str | None, now: int) -> int:
        more, self._counted[key] = now - self._counted[key], now
        return more


def _plain(item: Any) -> Any:
    return _Fetched(item.url, item.size, item.etag, item.sha256) if isinstance(item, Remote) else item


def check_same_files(note: Note, worker: str) -> None:
    """On a worker. The checksums are taken by the run, so a worker must not have other files at its paths."""
    for (node, _), items in note.touched.items():
        for file in (each for each in items if isinstance(each, File) and each.inode):
            own = File.at(file.path)
            if own.path.is_file() and (own.size, own.modified_ns) != (file.size, file.modified_ns):
                reason = f"it changed while the job ran, or the dask worker {worker} has another copy"
                raise blame(unreadable(file.path, reason), node)


def enter(note: Note, workspace: Workspace, trace: Trace, shift: float) -> None:
    """In the run. `shift` takes the worker's clock to this one."""
    trace.add(note.traced, shift)
    workspace.reading.web.fetched += note.fetched
    for node, count in note.values.items():
        workspace.touched[node].values += count
    for store, files in note.members.items():
        workspace.reading.members[_own(store, workspace)].update(_own(each, workspace) for each in files)
    for (node, name), items in note.touched.items():
        known = getattr(workspace.touched[node], name)
        if name == "companions":
            known.update(_documents(items, known, workspace))
        else:
            known.update(_own(each, workspace, node) for each in items)


def _own(item: Any, workspace: Workspace, node: str | None = None) -> Any:
    """A remote file must be the same for all who read it."""
    if not isinstance(item, _Fetched):
        return item
    remote = workspace.reading.remote(item.url)
    states = zip((remote.size, remote.etag, remote.sha256), item[1:], strict=True)
    if any(ours and theirs and ours != theirs for ours, theirs in states):
        raise blame(unreadable(remote.path, "it changed while the job ran"), node)
    return _updated(remote, item)


def _documents(items: list[Any], known: set, workspace: Workspace) -> list[File | Remote]:
    """The pages of an API may share an address, and differ from one request to the next."""
    return [
        _updated(Remote(each.url, workspace.reading.web), each) if isinstance(each, _Fetched) else each
        for each in set(items) - set(map(_plain, known))
    ]


def _updated(remote: Remote, state: _Fetched) -> Remote:
    remote.size, remote.etag = state.size or remote.size, state.etag or remote.etag
    remote.sha256 = state.sha256 or remote.sha256
    return remote
