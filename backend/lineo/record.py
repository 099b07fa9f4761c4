"""The plain record of one run. Its STAC, its provenance and its job's log are all made from this."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from pyproj import CRS

from lineo_processes.cubes.cube import Encoding
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.errors import OpenEOError

_PASSWORD = re.compile(r"(?<=://)[^/?\s\"']+(?=@)")
_TOKEN = re.compile(
    r"(?i)([?&][\w.-]{0,40}(?:sig|signature|token|key|keyid|credential|secret|password|auth|jwt)=)[^&\s\"'\\]+"
)


def without_secrets(text: str) -> str:
    """Records and messages get passed on, so their URLs must not let anybody in."""
    return _TOKEN.sub(r"\1REDACTED", _PASSWORD.sub("REDACTED", text))


@dataclass(frozen=True)
class Value:
    """What a node gave."""

    type: str
    sizes: dict[str, int] = field(default_factory=dict)
    dtype: str | None = None
    crs: CRS | None = None


@dataclass(frozen=True)
class Step:
    """One submitted node."""

    id: str
    process_id: str
    arguments: dict[str, Any]
    parent: str | None
    inputs: tuple[str, ...]
    status: str  # finished, error, skipped or canceled
    error: str | None = None
    start: datetime | None = None
    end: datetime | None = None
    seconds: float | None = None  # of work on the data, summed over threads; None if that is not known
    fused_into: str | None = None
    value: Value | None = None
    namespace: str | None = None  # of the stored process that it calls


@dataclass(frozen=True)
class Input:
    path: Path | str  # or a URL
    size: int
    sha256: str | None  # None if the file changed during the run, or only parts of it were fetched
    nodes: tuple[str, ...]  # that read it
    etag: str | None = None  # as its server states it


@dataclass(frozen=True)
class Written:
    """A file as its format describes it."""

    path: Path
    dimensions: tuple[Dimension, ...] = ()
    bands: dict[str, Encoding] = field(default_factory=dict)


@dataclass(frozen=True)
class Output:
    file: Written
    media_type: str
    size: int
    sha256: str
    node: str  # that saved it


@dataclass(frozen=True)
class Run:
    id: str
    user: str
    process: Any  # as submitted
    parameters: dict[str, Any]
    status: str  # finished, error or canceled
    start: datetime
    end: datetime
    steps: list[Step]
    error: OpenEOError | None = None
    inputs: list[Input] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    period: tuple[datetime, datetime] | None = None  # of the observations that were read
    stored_processes: dict[str, dict[str, Any]] = field(default_factory=dict)  # by namespace and id
    data: tuple[Path, ...] = ()  # the data folders
    default_format: str | None = None
