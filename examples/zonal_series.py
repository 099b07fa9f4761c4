"""The mean NDVI of each field on each date, as a table.

LINEO_PASSWORD=... python zonal_series.py http://127.0.0.1:8000 COLLECTION fields.geojson ndvi.csv
"""

import json
import os
import sys
from pathlib import Path

import openeo

url, collection, fields, out = sys.argv[1:]
connection = openeo.connect(url).authenticate_basic("admin", os.environ["LINEO_PASSWORD"])

ndvi = connection.load_collection(collection, bands=["B04", "B08"]).ndvi()
means = ndvi.aggregate_spatial(json.loads(Path(fields).read_bytes()), reducer="mean")
means.download(out, format="CSV")
