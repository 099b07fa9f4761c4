"""A seeded stack of scenes that looks, and compresses, roughly like Sentinel-2."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin
from scipy import ndimage

COLLECTION = "scenes"
BANDS = ("B02", "B04", "B08", "SCL")
EPSG = 32633
TRANSFORM = from_origin(600_000, 5_300_000, 10, 10)


@dataclass(frozen=True)
class Stack:
    folder: Path
    size: int
    dates: int

    @property
    def days(self) -> list[date]:
        return [date(2024, 1, 5) + timedelta(15 * step) for step in range(self.dates)]

    def path(self, day: date, band: str) -> Path:
        return self.folder / COLLECTION / f"{day:%Y%m%d}_{band}.tif"

    def write(self) -> None:
        """Files that are there already are kept."""
        (self.folder / COLLECTION).mkdir(parents=True, exist_ok=True)
        cover = self._field(np.random.default_rng(0), 48)
        for step, day in enumerate(self.days):
            if all(self.path(day, band).exists() for band in BANDS):
                continue
            random = np.random.default_rng(step + 1)
            green = cover * (0.6 + 0.4 * np.sin(2 * np.pi * step / 24))
            clouds = self._field(random, 12)
            layers = {"B02": 700 - 350 * green, "B04": 1400 - 1000 * green, "B08": 2000 + 2200 * green}
            for band, clear in layers.items():
                noisy = clear + 4000 * np.clip(clouds - 0.6, 0, 1) + random.normal(0, 30, clear.shape)
                self._save(day, band, noisy.clip(1, 20_000))
            self._save(
                day,
                "SCL",
                np.select([clouds > 0.75, clouds > 0.62, clouds < 0.2, green > 0.3], [9, 8, 3, 4], 5),
            )

    def _field(self, random: np.random.Generator, cells: int) -> np.ndarray:
        return ndimage.zoom(random.random((cells, cells)), self.size / cells, order=1)

    def _save(self, day: date, band: str, values: np.ndarray) -> None:
        layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate"}
        grid = {"width": self.size, "height": self.size, "crs": f"EPSG:{EPSG}", "transform": TRANSFORM}
        with rasterio.open(
            self.path(day, band), "w", "GTiff", count=1, dtype="uint16", nodata=0, **layout, **grid
        ) as file:
            file.write(values.astype(np.uint16), 1)
