"""Which part of a name is the band, when the rest tells tiles or scenes apart."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache

import networkx as nx
import shapely

from lineo.sources.layer import Layer
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.extents import footprint

_KNOWN_BAND = re.compile(r"B\d\d?|B8A|SCL|VV|VH|HH|HV|BQA|Fmask", re.IGNORECASE)


def words(name: str) -> list[str]:
    return re.findall(r"(?:(?<![^\W_])-(?=\d))?[^\W_]+", name)


def natural_order(name: str) -> list[object]:
    """B2 before B10, and B8A between B08 and B09."""
    return [
        int(part) if index % 2 else part.casefold() for index, part in enumerate(re.split(r"(\d+)", name))
    ]


def unify(names: Sequence[str], dates: Sequence[Hashable], layers: Sequence[Layer]) -> list[str]:
    """One name for the files of one band: `dem_N50E004` and `dem_N51E004` are `dem`."""
    spelling = {name.casefold(): name for name in reversed(names)}
    names = [spelling[name.casefold()] for name in names]
    if len(spelling) < 2:
        return names
    places = _places(layers)
    shorter = _without_places(names, places, layers)
    known = [_known_band(name) for name in shorter]
    # Only if that joins the files of one band, and never two files of one place and time.
    for option in known, shorter:
        distinct = len(set(zip(option, dates, places, strict=True)))
        if len(set(option)) < len(set(shorter if option is known else names)) and distinct == len(
            set(zip(names, dates, places, strict=True))
        ):
            return option
    return names


def _known_band(name: str) -> str:
    found = [word for word in words(name) if _KNOWN_BAND.fullmatch(word)]
    return found[0] if len(found) == 1 else name


def _places(layers: Sequence[Layer]) -> list[int]:
    """A number for each layer, the same for those that lie more or less on top of each other."""
    one_crs = len({id(layer.x.crs) for layer in layers}) == 1
    edges = cache(Dimension.edges)

    @cache
    def bounds(y: Dimension, x: Dimension) -> tuple[float, ...]:
        return (edges(x)[0], edges(y)[0], edges(x)[1], edges(y)[1]) if one_crs else footprint(y, x)

    distinct = {each: index for index, each in enumerate(dict.fromkeys(bounds(a.y, a.x) for a in layers))}
    boxes = shapely.box(*zip(*distinct, strict=True))
    pairs = shapely.STRtree(boxes).query(shapely.centroid(boxes))
    groups = nx.utils.UnionFind()
    for a, b in pairs.T[pairs[0] != pairs[1]].tolist():
        groups.union(a, b)
    return [groups[distinct[bounds(layer.y, layer.x)]] for layer in layers]


def _without_places(names: Sequence[str], places: Sequence[int], layers: Sequence[Layer]) -> list[str]:
    """Less the words that all files of a place have, and not those of all places."""
    split = cache(words)
    by_place: dict[int, list[set[str]]] = defaultdict(list)
    for name, place in zip(names, places, strict=True):
        by_place[place].append(set(split(name)))
    own = {place: set.intersection(*each) for place, each in by_place.items()}
    everywhere = set.intersection(*(set.union(*each) for each in by_place.values()))
    shorter = []
    for name, place in zip(names, places, strict=True):
        local = {word for word in own[place] - everywhere if not _KNOWN_BAND.fullmatch(word)}
        shorter.append("_".join(word for word in split(name) if word not in local) if local else name)
    # Tiles are alike. Rain in one country and heights in another are not.
    kinds = {(name, layer.packing.stored) for name, layer in zip(shorter, layers, strict=True)}
    return shorter if len(kinds) == len(set(shorter)) else list(names)
