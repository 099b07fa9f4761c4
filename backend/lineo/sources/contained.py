"""A user's file must not have a library read another file for it, which may be anybody's."""

import rasterio

from lineo.sources.describe import blaming
from lineo.sources.files import File, Unsuitable
from lineo.sources.hdf5 import refers_elsewhere
from lineo.sources.netcdf import LOCK


def check_contained(file: File, format: str) -> None:
    with blaming(file):
        # GDAL goes by the ending, and would look into an archive for a file that points to others.
        if format == "GPKG" and file.path.suffix.lower() != ".gpkg":
            raise Unsuitable("its name does not end in .gpkg")
        if (format == "GTiff" and _image_refers(file)) or (format == "netCDF" and _hdf5_refers(file)):
            raise Unsuitable("it refers to other files")


def _image_refers(file: File) -> bool:
    with (
        rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"),
        rasterio.open(file.path, driver="GTiff") as image,
    ):
        return bool(image.tags(ns="OVERVIEWS"))


def _hdf5_refers(file: File) -> bool:
    import h5py

    if file.read(0, 3) == b"CDF":  # the classic format has no such means
        return False
    with LOCK, file.stream() as stream, h5py.File(stream) as root:
        return refers_elsewhere(root)
