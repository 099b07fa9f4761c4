"""The STAC of a collection that is served."""

from typing import Any

import pystac

from lineo.catalog.collection import Collection
from lineo.catalog.grid import common_grid
from lineo.stac import cubes
from lineo_processes.cubes.cube import common_encoding


def describe(collection: Collection) -> dict[str, Any]:
    layers = [layer for group in collection.layers.values() for layer in group]
    y, x = common_grid(layers)
    t = collection.t
    dimensions = [x, y, *([t] if t else []), collection.bands]
    interval = [t.labels[0].gregorian(), t.labels[-1].gregorian()] if t else [None, None]
    bands = [
        cubes.band(band, common_encoding([layer.packing.encoding for layer in collection.layers[band]]))
        for band in collection.bands.labels
    ]
    files = len({layer.file for layer in layers})
    fields = {"cube:dimensions": cubes.cube_dimensions(dimensions)}
    described = pystac.Collection(
        collection.id,
        f"{files} local file{'s' * (files > 1)}, {len(x)} by {len(y)} pixels.",
        pystac.Extent(
            pystac.SpatialExtent([list(cubes.bounds(dimensions) or cubes.WORLD)]),
            pystac.TemporalExtent([interval]),
        ),
        title=collection.id,
        stac_extensions=cubes.extensions(fields, *bands),
        extra_fields=fields,
    ).to_dict(include_self_link=False, transform_hrefs=False)
    # Clients from before STAC 1.1 look for `eo:bands`, whose fields have no prefix.
    older = [{key.removeprefix("eo:"): value for key, value in band.items()} for band in bands]
    return described | {"links": [], "summaries": {"bands": bands, "eo:bands": older}}
