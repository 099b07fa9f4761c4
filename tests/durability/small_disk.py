"""A disk that is soon full: a tmpfs which only the processes that enter its namespace can see."""

import shutil
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

_SIZE = "24m"


@dataclass(frozen=True)
class SmallDisk:
    path: Path  # for the commands that start with `prefix`
    prefix: list[str]
    outside: Path  # the same folder, for all others

    def fill(self, leaving=0):
        fill(self.outside, leaving)

    def free(self):
        (self.outside / "filler").unlink()


def fill(folder, leaving):
    """What has become free since the last time is filled too."""
    assert shutil.disk_usage(folder).total < 2**25, "this is a real disk"
    with (folder / "filler").open("ab", buffering=0) as filler:
        with suppress(OSError):
            while True:
                filler.write(bytes(2**16))
        filler.truncate(max(filler.tell() - leaving, 0))


@contextmanager
def small_disk(path):
    path.mkdir()
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("needs unshare and nsenter")
    script = f'mount -t tmpfs -o size={_SIZE} small "$0" && echo && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs user namespaces")
        prefix = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        yield SmallDisk(path, prefix, Path(f"/proc/{holder.pid}/root{path}"))
