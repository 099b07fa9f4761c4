"""A cloud-free composite of a Sentinel-2 collection: the median of the dates that SCL calls clear.

LINEO_PASSWORD=... python composite.py http://127.0.0.1:8000 COLLECTION composite.tif
"""

import os
import sys

import openeo

url, collection, out = sys.argv[1:]
connection = openeo.connect(url).authenticate_basic("admin", os.environ["LINEO_PASSWORD"])

scl = connection.load_collection(collection, bands=["SCL"]).band("SCL")
cloudy = (scl == 3) | (scl == 8) | (scl == 9) | (scl == 10)  # shadow, cloud and cirrus
scenes = connection.load_collection(collection, bands=["B04", "B08"])
scenes.mask(cloudy).median_time().execute_batch(out)
