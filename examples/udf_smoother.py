"""NDVI for each ten days, with its gaps filled and then smoothed by a Python UDF.

LINEO_PASSWORD=... python udf_smoother.py http://127.0.0.1:8000 COLLECTION smooth.nc
"""

import os
import sys

import openeo

url, collection, out = sys.argv[1:]
connection = openeo.connect(url).authenticate_basic("admin", os.environ["LINEO_PASSWORD"])

smoother = openeo.UDF(
    """
import xarray

def apply_datacube(cube: xarray.DataArray, context: dict) -> xarray.DataArray:
    return cube.rolling(t=context["window"], center=True, min_periods=1).mean()
""",
    context={"window": 3},
)

ndvi = connection.load_collection(collection, bands=["B04", "B08"]).ndvi()
regular = ndvi.aggregate_temporal_period("dekad", reducer="max")
filled = regular.apply_dimension(dimension="t", process="array_interpolate_linear")
filled.apply_dimension(dimension="t", process=smoother).execute_batch(out)
