"""The layers of a file of any format that Lineo reads."""

from functools import lru_cache
from pathlib import Path

from lineo.sources import geotiff, netcdf
from lineo.sources.files import File, unreadable
from lineo.sources.layer import Layer

_FORMATS = {".tif": geotiff.layers, ".tiff": geotiff.layers, ".nc": netcdf.layers, ".nc4": netcdf.layers}


def is_raster(path: Path) -> bool:
    return path.suffix.lower() in _FORMATS and not path.name.startswith(".")


@lru_cache(maxsize=200_000)
def layers(file: File) -> list[Layer]:
    try:
        return _FORMATS[file.path.suffix.lower()](file)
    except Exception as error:  # each library has errors of its own for a damaged file
        raise unreadable(file.path, error) from error
