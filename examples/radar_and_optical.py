"""Sentinel-1 and Sentinel-2 in one cube, as monthly means on the grid of the latter.

LINEO_PASSWORD=... python radar_and_optical.py http://127.0.0.1:8000 SENTINEL_1 SENTINEL_2 both.nc
"""

import os
import sys

import openeo

url, sentinel_1, sentinel_2, out = sys.argv[1:]
connection = openeo.connect(url).authenticate_basic("admin", os.environ["LINEO_PASSWORD"])

optical = connection.load_collection(sentinel_2, bands=["B04", "B08"])
radar = connection.load_collection(sentinel_1, bands=["VV", "VH"]).resample_cube_spatial(optical, "bilinear")
monthly = [cube.aggregate_temporal_period("month", reducer="mean") for cube in (optical, radar)]
monthly[0].merge_cubes(monthly[1]).execute_batch(out)
