"""Europe's mean temperature in each season, in degrees Celsius, from a climate model's `tas`.

LINEO_PASSWORD=... python climate_average.py http://127.0.0.1:8000 COLLECTION seasons.nc
"""

import os
import sys

import openeo

url, collection, out = sys.argv[1:]
connection = openeo.connect(url).authenticate_basic("admin", os.environ["LINEO_PASSWORD"])

europe = {"west": -10, "south": 35, "east": 30, "north": 70}  # found on a grid from 0 to 360 too
kelvin = connection.load_collection(collection, spatial_extent=europe, bands=["tas"])
seasons = kelvin.aggregate_temporal_period("season", reducer="mean")
seasons.apply(lambda value: value - 273.15).download(out)
