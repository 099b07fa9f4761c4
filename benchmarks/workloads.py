"""The graphs that are timed, as a user writes them. Both sides run the very same graph."""

import openeo

from benchmarks.scenes import COLLECTION


def _masked_ndvi(connection: openeo.Connection) -> openeo.DataCube:
    cube = connection.load_collection(COLLECTION, bands=["B04", "B08", "SCL"])
    red, nir, scl = (cube.band(name) for name in ("B04", "B08", "SCL"))
    return ((nir - red) / (nir + red)).mask((scl == 3) | (scl == 8) | (scl == 9))


def median(connection: openeo.Connection) -> openeo.DataCube:
    return _masked_ndvi(connection).reduce_dimension("t", "median")


def evi(connection: openeo.Connection) -> openeo.DataCube:
    cube = connection.load_collection(COLLECTION, bands=["B02", "B04", "B08"])
    blue, red, nir = (cube.band(name) for name in ("B02", "B04", "B08"))
    return (2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 10_000)).reduce_dimension("t", "max")


def quantiles(connection: openeo.Connection) -> openeo.DataCube:
    return _masked_ndvi(connection).apply_dimension(
        dimension="t", process=lambda series: series.quantiles(probabilities=[0.1, 0.5, 0.9])
    )


WORKLOADS = {workload.__name__: workload for workload in (median, evi, quantiles)}
