"""A user's file must not have a library read another file for it, which may be anybody's."""

from typing import Any

import rasterio

from lineo.sources.describe import blaming
from lineo.sources.files import File, Unsuitable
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

    def refers(name: str, link: Any) -> bool | None:
        if not isinstance(link, h5py.HardLink):
            return not isinstance(link, h5py.SoftLink) or None
        member = root[name]
        return (isinstance(member, h5py.Dataset) and bool(member.external or member.is_virtual)) or None

    if file.read(0, 3) == b"CDF":  # the classic format has no such means
        return False
    with LOCK, file.stream() as stream, h5py.File(stream) as root:
        return bool(root.visititems_links(refers))
