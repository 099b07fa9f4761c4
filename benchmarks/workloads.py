"""The seven main graphs, as a user writes them. Lineo and the reference stack run the very same graph."""

import numpy as np
import openeo

from benchmarks import by_hand
from benchmarks.case import Case, Source

FIELDS = 200, 300  # how many, and their side in metres


def ndvi(source: Source) -> openeo.DataCube:
    return _ndvi(source.cube("B04", "B08"))


def _ndvi(cube: openeo.DataCube) -> openeo.DataCube:
    red, nir = cube.band("B04"), cube.band("B08")
    return (nir - red) / (nir + red)


def masked_ndvi(source: Source) -> openeo.DataCube:
    cube = source.cube("B04", "B08", "SCL")
    scl = cube.band("SCL")
    return _ndvi(cube).mask((scl == 3) | (scl == 8) | (scl == 9))


def median(source: Source) -> openeo.DataCube:
    return masked_ndvi(source).reduce_dimension("t", "median")


def evi(source: Source) -> openeo.DataCube:
    cube = source.cube("B02", "B04", "B08")
    blue, red, nir = (cube.band(name) for name in ("B02", "B04", "B08"))
    return (2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 10_000)).reduce_dimension("t", "max")


def monthly(source: Source) -> openeo.DataCube:
    return masked_ndvi(source).aggregate_temporal_period("month", "mean")


def quantiles(source: Source) -> openeo.DataCube:
    return masked_ndvi(source).apply_dimension(
        dimension="t", process=lambda series: series.quantiles(probabilities=[0.1, 0.5, 0.9])
    )


def interpolate(source: Source) -> openeo.DataCube:
    return monthly(source).apply_dimension(dimension="t", process="array_interpolate_linear")


def kernel(source: Source) -> openeo.DataCube:
    return ndvi(source).apply_kernel(np.full((5, 5), 1 / 25).tolist()).reduce_dimension("t", "mean")


def zonal(source: Source) -> openeo.VectorCube:
    return ndvi(source).aggregate_spatial(source.geojson(*FIELDS), "mean")


WORKLOADS = [
    Case("median", median, by_hand=by_hand.median),
    Case("evi", evi, by_hand=by_hand.evi),
    Case("monthly", monthly, by_hand=by_hand.monthly),
    Case("quantiles", quantiles, by_hand=by_hand.quantiles),
    Case("interpolate", interpolate, by_hand=by_hand.interpolate),
    Case("kernel", kernel, by_hand=by_hand.kernel),
    Case("zonal", zonal, format="CSV", by_hand=lambda source: by_hand.zonal(source, *FIELDS)),
]
