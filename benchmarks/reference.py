"""The reference stack: the upstream parser and openeo-processes-dask, over an odc-stac loader.

It runs in a process of its own, which stays warm between runs.
"""

import logging
import time
import warnings
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path

import odc.stac
import pystac
import rasterio
import xarray as xr
from openeo_pg_parser_networkx import OpenEOProcessGraph, Process, ProcessRegistry

from benchmarks.scenes import BANDS, EPSG, TRANSFORM, Stack

# The stack is timed with each of these, and the fastest counts.
CHUNKS = (
    {"time": 1, "y": 2048, "x": 2048},
    {"time": -1, "y": 512, "x": 512},
    {"time": -1, "y": 1024, "x": 1024},
)


def run(graph: dict, stack: Stack, chunks: dict, out: Path) -> float:
    """The seconds from the graph to the written file."""
    warnings.simplefilter("ignore")
    registry, items = _registry(), _items(stack)
    registry["load_collection"] = Process({}, partial(_load, items, chunks))
    registry["save_result"] = Process({}, partial(_save, out))
    start = time.perf_counter()
    OpenEOProcessGraph(graph).to_callable(registry)()
    return time.perf_counter() - start


@cache
def _registry() -> ProcessRegistry:
    logging.disable(logging.WARNING)
    from openeo_processes_dask import process_implementations, specs
    from openeo_processes_dask.process_implementations.core import process

    registry = ProcessRegistry(wrap_funcs=[process])
    for name in set(specs.__all__) & set(dir(process_implementations)):
        registry[name] = Process(getattr(specs, name), getattr(process_implementations, name))
    return registry


@cache
def _items(stack: Stack) -> list[pystac.Item]:
    items = []
    grid = {
        "proj:code": f"EPSG:{EPSG}",
        "proj:shape": [stack.size] * 2,
        "proj:transform": list(TRANSFORM)[:6],
    }
    extensions = ["https://stac-extensions.github.io/projection/v2.0.0/schema.json"]
    for day in stack.days:
        moment = datetime(day.year, day.month, day.day, tzinfo=UTC)
        item = pystac.Item(str(day), None, None, moment, dict(grid), stac_extensions=extensions)
        for band in BANDS:
            item.add_asset(
                band,
                pystac.Asset(str(stack.path(day, band)), media_type=pystac.MediaType.COG, roles=["data"]),
            )
        items.append(item)
    return items


def _load(items: list[pystac.Item], chunks: dict, bands: list[str], **_: object) -> xr.DataArray:
    # As floats: on integers its arithmetic wraps round.
    dataset = odc.stac.load(items, bands, chunks=chunks, dtype="float32")
    return dataset.rename(time="t").to_dataarray("bands").rio.write_crs(EPSG)


def _save(out: Path, data: xr.DataArray, **_: object) -> None:
    """The same kind of file as Lineo's, with GDAL's fastest settings for it."""
    values = data.transpose(..., "y", "x").values.astype("float32", copy=False)
    values = values.reshape(-1, *values.shape[-2:])
    grid = {"count": len(values), "height": values.shape[1], "width": values.shape[2], "transform": TRANSFORM}
    options = {"compress": "deflate", "level": 1, "resampling": "nearest", "num_threads": "all_cpus"}
    with rasterio.open(out, "w", "COG", dtype="float32", crs=f"EPSG:{EPSG}", **grid, **options) as file:
        file.write(values)
