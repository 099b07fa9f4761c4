"""Opens files with GDAL so that it reads nothing else.

Left alone, it takes a file for whatever it looks like, and looks for more beside it. Some of its formats and
tags point to any file or URL.
"""

import logging
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import rasterio

from lineo.sources.files import File, Unsuitable
from lineo.sources.integrity import check_whole
from lineo.sources.remote import Remote

_NAME = "image"
# Each has a zero byte, past which the drivers of text formats do not look.
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_VECTORS = {"GPKG": (b"SQLite format 3\0", "GPKG:{}.gpkg"), "Shapefile": (b"\0\0\x27\x0a", "{}.shp")}


_heard = threading.local()


def _hear(record: logging.LogRecord) -> bool:
    """GDAL only warns of a damaged JPEG block, and fills it in. Its other warnings make no difference."""
    if "Corrupt JPEG data" in (text := record.getMessage()) or "Premature end of JPEG" in text:
        _heard.damage = text.rpartition("JPEGLib:")[2]
    return record.levelno >= logging.ERROR


logging.getLogger("rasterio").setLevel(logging.ERROR)
logging.getLogger("rasterio._err").setLevel(logging.WARNING)
logging.getLogger("rasterio._err").addFilter(_hear)


@contextmanager
def image(
    file: File | Remote, driver: str, companions: tuple[File, ...] = (), **options: Any
) -> Iterator[rasterio.DatasetReader]:
    """The companions must have been checked."""
    name = _NAME + file.path.suffix if isinstance(file, File) else _NAME
    visible = {name: file} | {_NAME + _ending(each, file): each for each in companions}

    def opener(path: str, mode: str = "rb") -> BinaryIO:
        if path not in visible:
            raise FileNotFoundError(path)
        return visible[path].stream()

    _heard.damage = None
    # EMPTY_DIR hides all other files, and TRUE has it ask for each. JPEG 2000's own threads lose errors.
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE" if companions else "EMPTY_DIR", GDAL_NUM_THREADS=1):
        is_alone = isinstance(file, File) and not companions
        place = {"fp": file.path} if is_alone else {"fp": name, "opener": opener}
        with rasterio.open(**place, driver=driver, **options) as dataset:
            if dataset.tags(ns="OVERVIEWS"):  # it may name any file or URL
                raise Unsuitable("it refers to other files")
            yield dataset
    if _heard.damage:
        raise ValueError(_heard.damage)


def check_companion(file: File) -> None:
    """GDAL opens a mask with any driver, and does without one, or without metadata, that it cannot read."""
    if file.path.suffix.lower() == ".xml":
        ElementTree.fromstring(file.read(0, file.size).decode(errors="replace"))
    elif file.path.suffix.lower() == ".msk":
        if file.read(0, 4) not in _TIFF:
            raise ValueError("it is no TIFF")
        check_whole(file)
        with image(file, "GTiff"):
            pass


def _ending(companion: File, file: File | Remote) -> str:
    return companion.path.name.removeprefix(Path(file.path).stem)


@contextmanager
def vector(file: File, format: str, companions: tuple[File, ...]) -> Iterator[str]:
    """A name for pyogrio, which takes no driver, and would take a `!` or `.zip` in a path for an archive."""
    signature, pattern = _VECTORS[format]
    if not file.read(0, 16).startswith(signature):
        raise ValueError(f"it is no {format}")
    with tempfile.TemporaryDirectory(prefix="lineo-") as folder:
        stem = Path(folder, "features")
        endings = {each.path.suffix.lower(): each for each in companions} | {Path(pattern).suffix: file}
        for ending, each in endings.items():
            stem.with_suffix(ending).symlink_to(each.path.absolute())
        yield pattern.format(stem)
