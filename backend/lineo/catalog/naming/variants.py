"""Datasets that give one name to different things: the `tas` of two models, or the `t` of two levels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from lineo.catalog.part import Part
from lineo.sources.describe import IMAGES, format_of
from lineo_processes.cubes.dimension import Band

Tags = tuple[tuple[str, str], ...]


def told_apart(parts: list[Part]) -> list[Part]:
    """With what their files differ in added to their names: `tas_MIROC6`, `t_850`."""
    variants: dict[str, set[Tags]] = defaultdict(set)
    for part in parts:
        if part.layer.tags and format_of(str(part.layer.file.path)) not in IMAGES:
            variants[part.band].add(part.layer.tags)
    names = {}
    for band, each in variants.items():
        if keys := _differing(list(map(dict, each))):
            for tags in each:
                names[band, tags] = Band("_".join([band, *(value for key, value in tags if key in keys)]))
    if not names:
        return parts
    return [replace(part, band=names.get((part.band, part.layer.tags), part.band)) for part in parts]


def _differing(variants: Sequence[dict[str, str]]) -> set[str]:
    """One scenario continues the historical run, so those two are one series."""
    values = defaultdict(set)
    for tags in variants:
        for key, value in tags.items():
            values[key].add(value)
    return {key for key, each in values.items() if len(each - {"historical"}) > 1}
