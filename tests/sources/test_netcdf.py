import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from lineo.engine.tuning import Tuning
from tests.support import evaluate, lazy, load


def test_any_axis_order_direction_and_time_order(tmp_path):
    times = pd.to_datetime(["2020-03-01", "2020-01-01", "2020-02-01"])
    coordinates = {"lon": [12.0, 11, 10], "time": times, "lat": [40.0, 41, 42, 43]}
    stored = xr.DataArray(np.arange(36.0).reshape(3, 3, 4), coordinates, name="tas")
    stored.to_netcdf(tmp_path / "a.nc")
    result = evaluate(load("a"), tmp_path)
    assert result.dims == ("t", "bands", "y", "x")
    assert_array_equal(result[:, 0], stored.sortby(["time", "lon"]).transpose("time", "lat", "lon")[:, ::-1])
    assert lazy(load("a"), tmp_path)["x"].crs.to_epsg() == 4326


def test_each_band_has_its_own_no_data_and_packing(tmp_path):
    def band(values, dtype, **attributes):
        return xr.DataArray(np.array([values], dtype), dims=("y", "x"), attrs=attributes)

    bands = {
        "a": band([255, 1, 0], "uint8", _FillValue=255),
        "b": band([255, -1, 0], "int16", missing_value=-1),
        "c": band([-1, -2, 0], "int16", _Unsigned="true", _FillValue=-1),
        "d": band([1, -9, 0], "int16", scale_factor=0.5, add_offset=10.0, _FillValue=-9),
    }
    xr.Dataset(bands, {"y": [5.0], "x": [1.0, 2, 3]}).to_netcdf(tmp_path / "a.nc")
    nan = np.nan
    assert_array_equal(
        evaluate(load("a"), tmp_path)[:, 0], [[nan, 1, 0], [255, nan, 0], [nan, 65534, 0], [10.5, nan, 10]]
    )


@pytest.mark.parametrize(
    "pattern",
    ["sentinel1/*.nc", "sentinel2/*.nc", "climate/pr*.nc", "climate/tas*.nc"],
)
def test_real_files_load_as_xarray_has_them(shared, pattern):
    paths = sorted((shared / "data").glob(pattern))
    assert paths
    for path in paths:
        result = evaluate(load(path.stem), path, Tuning())
        with xr.open_dataset(path, decode_times=xr.coders.CFDatetimeCoder(use_cftime=True)) as dataset:
            dataset = dataset.rename(
                {
                    old: new
                    for old, new in {"time": "t", "lat": "y", "lon": "x"}.items()
                    if old in dataset.dims
                }
            )
            dataset = dataset.sortby("y", ascending=False)
            assert result.t.values.tolist() == [f"{time.isoformat()}Z" for time in dataset.t.values]
            assert_allclose(result.y, dataset.y)
            for band in result.bands.values:
                assert_array_equal(result.sel(bands=band), dataset[band].transpose("t", "y", "x"))
