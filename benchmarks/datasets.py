"""The data that cases run on, by name. All of it grows with the size and dates of the main scenes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.xr import xr_coords

from benchmarks.scenes import Stack, finished, tiles


@dataclass(frozen=True)
class Store:
    """One netCDF file or Zarr store, of scenes or else of daily temperatures."""

    folder: Path
    size: int
    dates: int
    name: str
    bands: tuple[str, ...]
    ending: str
    chunks: tuple[int, int, int] | None = None  # compressed if it has any

    @property
    def file(self) -> Path:
        return self.folder / f"{self.name}.{self.ending}"

    def write(self) -> None:
        if self.file.exists():
            return
        dataset = self._temperatures() if self.bands == ("tas",) else self._scenes()
        chunks = self.chunks and tuple(map(min, self.chunks, (self.dates, self.size, self.size)))
        with finished(self.file) as draft:
            if self.ending == "zarr":
                encoding = {band: {"chunks": chunks} for band in self.bands}
                dataset.to_zarr(draft, mode="w", encoding=encoding, consolidated=False)
            else:
                packing = {"chunksizes": chunks, "zlib": True, "complevel": 4} if chunks else {}
                dataset.to_netcdf(draft, engine="netcdf4", encoding=dict.fromkeys(self.bands, packing))

    def _scenes(self) -> xr.Dataset:
        stack = Stack(self.folder, self.size, self.dates, bands=self.bands)
        scenes = [stack.scene(step) for step in range(self.dates)]
        variables = {
            band: (("time", "y", "x"), [scene[band] for scene in scenes], {"grid_mapping": "spatial_ref"})
            for band in self.bands
        }
        return xr.Dataset(variables, {"time": pd.to_datetime(stack.days), **xr_coords(stack.grid)})

    def _temperatures(self) -> xr.Dataset:
        seasons = 283 - 10 * np.cos(2 * np.pi * np.arange(self.dates) / 365.25)
        weather = np.random.default_rng(0).normal(0, 4, (self.dates, self.size, self.size))
        steps = np.arange(self.size) / 4
        return xr.Dataset(
            {"tas": (("time", "lat", "lon"), (seasons[:, None, None] + weather).astype("float32"))},
            {
                "time": pd.date_range("1991-01-01", periods=self.dates),
                "lat": ("lat", 55 - steps, {"units": "degrees_north"}),
                "lon": ("lon", 5 + steps, {"units": "degrees_east"}),
            },
        )


Data = Stack | Store


def datasets(root: Path, size: int, dates: int) -> dict[str, Data]:
    folder, pair, half = root / f"{size}x{dates}-sweep", ("B04", "B08"), max(dates // 2, 2)
    days, cells = dates * 457, max(size // 48, 4)  # by default 30 years of 42 x 42
    lossless = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
    lossless |= dict.fromkeys(("nodata", "compress", *tiles(0)))
    every = [
        Stack(root / f"{size}x{dates}", size, dates),
        Stack(folder, size, half, "short"),
        Stack(folder, size, max(dates // 8, 2), "few"),
        Stack(folder, max(size // 8, 16), max(dates // 4, 2), "small"),
        Stack(folder, max(size // 16, 16), dates * 15, "many_files", pair),
        Stack(folder, size * 3, 1, "one_scene", pair),
        Stack(folder, size, 1, "degrees", ("B04",), in_degrees=True),
        Stack(folder, size // 2 + 7, dates, "odd_size", pair, tiles(256)),
        Stack(folder, size, dates, "tiles_128", pair, tiles(128)),
        Stack(folder, size, dates, "tiles_1024", pair, tiles(1024) | {"predictor": 2}),
        Stack(folder, size, dates, "strips", pair, dict.fromkeys(tiles(0))),
        Stack(folder, size, dates, "zstd", pair, {"compress": "zstd", "predictor": 2}),
        Stack(folder, size, half, "lzw", pair, {"compress": "lzw"}),
        Stack(folder, size, dates, "uncompressed", pair, {"compress": None}),
        Stack(folder, size, half, "float32", pair, {"dtype": "float32", "predictor": 3}),
        Stack(folder, size, half, "interleaved", profile={"interleave": "pixel"}, together=True),
        Stack(folder, size, max(dates // 8, 2), "jpeg2000", pair, lossless, ending="jp2"),
        Store(folder, size, half, "netcdf", pair, "nc", (1, 512, 512)),
        Store(folder, size, dates, "zarr", pair, "zarr", (1, 512, 512)),
        Store(folder, cells, days, "climate", ("tas",), "nc", (1, cells, cells)),
        Store(folder, cells, days, "climate_plain", ("tas",), "nc"),
    ]
    return {data.name: data for data in every}
