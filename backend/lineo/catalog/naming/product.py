"""What a product's own rules say of one of its files."""

from typing import NamedTuple

from lineo.catalog.part import Declared, Scene
from lineo.sources.files import File
from lineo_processes.cubes.dimension import Band
from lineo_processes.cubes.instant import Instant


class Recognised(NamedTuple):
    product: str
    band: Band
    date: Instant | None
    scene: Scene
    declared: Declared
    companions: tuple[File, ...] = ()
