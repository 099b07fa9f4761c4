"""Landsat Collections 1 and 2: the names of their files, and their bands."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from lineo.catalog.naming.dates import split
from lineo.catalog.naming.product import Recognised
from lineo.catalog.part import Declared, Scene
from lineo.catalog.survey import Survey
from lineo.sources.files import File
from lineo.sources.layer import Layer
from lineo_processes.cubes.dimension import Band

NAME = re.compile(
    r"(?P<scene>L(?P<sensor>[COTEM])0(?P<satellite>\d)_(?P<level>L[12][A-Z]{2})_(?P<path>\d{3})(?P<row>\d{3})"
    r"_(?P<date>\d{8})(?:_\d{8}_(?P<collection>\d\d)_(?:T1|T2|RT))?)(?:_(?P<band>.+))?",
    re.IGNORECASE,
)
# By band number, with the names of the STAC EO extension.
_OLI = ("coastal", "blue", "green", "red", "nir", "swir16", "swir22", "pan", "cirrus", "lwir11", "lwir12")
_TM = ("blue", "green", "red", "nir", "swir16", "lwir", "swir22", "pan")
_MSS = ("green", "red", "nir", "nir09")
_SPECTRAL = re.compile(r"(?:(?P<kind>SR|ST|TOA)_)?B(?:AND)?(?P<number>\d+)(?P<gain>_VCID_\d)?")
# Of Collection 2 Level 2, from the USGS's product guides.
_SCALING = {"SR": (0.0000275, -0.2), "ST": (0.00341802, 149.0)}
_FLAGS = ("BQA", "QA_PIXEL", "PIXEL_QA")  # in which 1 is fill
_CLOUD_COVER = re.compile(r'CLOUD_COVER(?:\s*=\s*|"\s*:\s*"?|>)(\d+\.?\d*)')


class Landsat:
    """Recognises the files of one collection."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._scene = cache(self._find_scene)

    def recognise(self, path: Path, names: tuple[str, ...], layer: Layer | None) -> Recognised | None:
        match = NAME.fullmatch(names[-1])
        if not (match and match["band"]):
            return None
        name = match["band"].upper()
        spectral = _SPECTRAL.fullmatch(name)
        declared = Declared(
            usual_nodata=(0,) if spectral or name in _FLAGS else (), filler=1 if name in _FLAGS else None
        )
        if spectral and "BAND" not in name and not (layer and layer.packing.stored.kind == "f"):
            declared = declared._replace(scaling=_SCALING.get(spectral["kind"]))
        scene, companions = self._scene(path.parent, match["scene"])
        band = _band(name, match["sensor"].upper(), int(match["satellite"]))
        return Recognised("Landsat", band, split(match["date"]).date, scene, declared, companions)

    def _find_scene(self, folder: Path, name: str) -> tuple[Scene, tuple[File, ...]]:
        match = NAME.fullmatch(name)
        assert match
        properties: dict[str, object] = {
            "platform": f"landsat-{match['satellite']}",
            "landsat:correction": match["level"].upper(),
            "landsat:wrs_path": match["path"],
            "landsat:wrs_row": match["row"],
        }
        for file in self._survey.beside(folder / f"{name}_MTL", (".txt", ".xml", ".json")):
            with suppress(OSError):
                if found := _CLOUD_COVER.search(file.path.read_text("latin-1")):
                    return Scene(name, properties | {"eo:cloud_cover": float(found[1])}), (file,)
        return Scene(name, properties), ()


@cache
def _band(name: str, sensor: str, satellite: int) -> Band:
    if not (spectral := _SPECTRAL.fullmatch(name)):
        return Band(name)
    number = int(spectral["number"])
    names = _MSS if sensor == "M" else _OLI if satellite >= 8 else _TM
    position = number - (4 if satellite <= 3 else 1)
    common_name = names[position] if 0 <= position < len(names) and not spectral["gain"] else None
    aliases = [] if spectral["gain"] else [f"B{number}", f"B{number:02}", *["nir08"] * (common_name == "nir")]
    return Band(name, common_name, tuple(dict.fromkeys(alias for alias in aliases if alias != name)))
