"""Whether a record's files are still what they were."""

from collections.abc import Sequence
from pathlib import Path

from lineo.provenance.recorded import Recorded, RecordedFile
from lineo.replay.order import moved
from lineo.sources.files import File, checksums
from lineo_processes.errors import OpenEOError


def changed_inputs(recorded: Recorded, cache: Path | None = None, data: Sequence[Path] = ()) -> list[str]:
    """A sentence for each local input that is gone or differs. With no `cache`, every byte is read."""
    local = (file for file in recorded.inputs if not file.is_remote)
    return _changes("input", {moved(recorded, Path(file.location), data): file for file in local}, cache)


def changed_outputs(recorded: Recorded) -> list[str]:
    files = {recorded.path.parent / Path(file.location).name: file for file in recorded.outputs}
    return _changes("output", files, None)


def _changes(kind: str, expected: dict[Path, RecordedFile], cache: Path | None) -> list[str]:
    present = {}
    for path in filter(Path.is_file, expected):
        try:
            present[path] = File.at(path)
        except OpenEOError:
            continue
    sums = checksums([file for path, file in present.items() if file.size == expected[path].size], cache)
    return [
        f"The {kind} '{path}' {'has changed' if path in present else 'is missing'}."
        for path, file in expected.items()
        if path not in present or file.sha256 is None or sums.get(present[path]) != file.sha256
    ]
