"""Bayesian flood mapping from Sentinel-1, with the plain openEO client.

The method is TU Wien's: Bauer-Marschallinger et al. 2022, doi:10.3390/rs14153673. A pixel is flooded if
its backscatter is far likelier for open water than for that pixel's usual state on that day of the year.

It needs three collections on one grid: SIG0 (backscatter in dB), PLIA (incidence angle in degrees) and
HPAR (a harmonic model of the usual backscatter). With a server that has them:

    LINEO_PASSWORD=... python flood_mapper.py http://127.0.0.1:8000 2018-02-28 out
"""

import json
import math
import os
import sys
from datetime import date
from pathlib import Path

import openeo
from openeo.processes import ProcessBuilder, exp

# Backscatter of calm water against the incidence angle, and its spread, from the paper.
WATER_SLOPE, WATER_INTERCEPT, WATER_SD = -0.394181, -4.142015, 2.754041


def flood_map(connection: openeo.Connection, day: date) -> openeo.DataCube:
    backscatter = connection.load_collection("SIG0")
    angle = connection.load_collection("PLIA")
    model = connection.load_collection("HPAR")

    water = angle.apply(lambda theta: WATER_SLOPE * theta + WATER_INTERCEPT).reduce_bands("mean")
    land = model.reduce_bands(lambda terms: usual_backscatter(terms, day))
    layers = (
        backscatter.merge_cubes(angle)
        .merge_cubes(model.filter_bands(["STD"]))
        .merge_cubes(water.add_dimension("bands", "water", "bands"))
        .merge_cubes(land.add_dimension("bands", "land", "bands"))
    )
    s, theta, sd, w, h = (layers.band(name) for name in ("SIG0", "PLIA", "STD", "water", "land"))

    flood = layers.reduce_bands(flood_probability) > 0.8
    trusted_where = (
        (theta >= 27) & (theta <= 48),  # the water model holds
        h > w + 0.5 * WATER_SD,  # land and water can be told apart
        ((s > h - 3 * sd) & (s < h + 3 * sd)) | (s < w + 3 * WATER_SD),  # one of the two explains the pixel
    )
    for mask in trusted_where:
        flood = flood.merge_cubes(mask, overlap_resolver="multiply")

    # The median of 3 x 3 pixels removes speckle: each window is one pixel, with one more all round.
    one_pixel = [{"dimension": name, "value": 1, "unit": "px"} for name in ("x", "y")]
    return flood.apply_neighborhood("median", size=one_pixel, overlap=one_pixel)


def usual_backscatter(terms: ProcessBuilder, day: date) -> ProcessBuilder:
    season = 2 * math.pi / 365 * day.timetuple().tm_yday
    total = terms["M0"]
    for k in 1, 2, 3:
        total = total + terms[f"S{k}"] * math.sin(k * season) + terms[f"C{k}"] * math.cos(k * season)
    return total


def flood_probability(layers: ProcessBuilder) -> ProcessBuilder:
    """Bayes' rule with even priors. The densities' common factor cancels."""
    s, sd, w, h = layers[0], layers[2], layers[3], layers[4]
    flooded = exp(-0.5 * ((s - w) / WATER_SD) ** 2) / WATER_SD
    usual = exp(-0.5 * ((s - h) / sd) ** 2) / sd
    return flooded / (flooded + usual)


def run(connection: openeo.Connection, day: date, folder: Path) -> list[Path]:
    """Map the flood as a batch job, and download the map, its STAC item and its provenance."""
    saved = flood_map(connection, day).save_result("GTiff", {"filename_prefix": "flood"})
    results = saved.create_job(title=f"Flood map for {day}").start_and_wait().get_results()

    [item_url] = [link["href"] for link in results.get_metadata()["links"] if link["rel"] == "item"]
    item = connection.get(item_url).json()
    folder.mkdir(parents=True, exist_ok=True)
    for name, asset in item["assets"].items():
        (folder / name).write_bytes(connection.get(asset["href"]).content)
        asset["href"] = f"./{name}"
    item["links"] = []
    del item["collection"]
    (folder / "flood.stac-item.json").write_text(json.dumps(item, indent=1))
    return [folder / name for name in (*item["assets"], "flood.stac-item.json")]


if __name__ == "__main__":
    url, day, out = sys.argv[1:]
    connection = openeo.connect(url).authenticate_basic("admin", os.environ["LINEO_PASSWORD"])
    print(*run(connection, date.fromisoformat(day), Path(out)), sep="\n")
