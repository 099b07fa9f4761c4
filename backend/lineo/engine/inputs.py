"""The record of what a run has read."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from lineo.record import Input
from lineo.sources.files import File, checksums
from lineo.sources.reading import Reading
from lineo.sources.remote import Remote
from lineo.sources.touched import Touched


def inputs(touched: Mapping[str, Touched], reading: Reading, cache: Path) -> list[Input]:
    readers: dict[File | Remote, dict[str, None]] = defaultdict(dict)
    for node, own in touched.items():
        for whole in own.files | own.companions:
            for file in reading.members.get(whole, [whole]):
                readers[file][node] = None
    files = [file for file in readers if isinstance(file, File) and file.inode]
    files.sort(key=lambda file: (file.path.parts, file[1:]))  # paths themselves are slow to compare
    sums = checksums(files, cache) if files else {}
    remotes = sorted((file for file in readers if isinstance(file, Remote)), key=lambda file: file.path)
    return [
        *(Input(file.path, file.size, sums.get(file), tuple(readers[file])) for file in files),
        *(
            Input(
                file.path,
                file.size,
                file.sha256,
                tuple(readers[file]),
                file.etag,
                reading.stated.get(file.url),
            )
            for file in remotes
        ),
    ]
