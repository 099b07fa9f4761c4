import json
import os
import subprocess
import sys

import numpy as np

from tests.support import Call, load, process, reducer, save, write_tif

SLOW = {"xarray", "pandas", "dask.array", "geopandas", "pyarrow", "netCDF4", "sqlalchemy", "zarr"}


def test_a_run_on_geotiffs_imports_no_library_of_other_formats(tmp_path):
    for day in "20240101", "20240102":
        write_tif(tmp_path / "data" / "scenes" / f"{day}_B04.tif", np.ones((4, 4), np.uint16))
    median = Call("reduce_dimension", data=load("scenes"), dimension="t", reducer=reducer("median"))
    (tmp_path / "graph.json").write_text(json.dumps(process(save(median))))
    command = [sys.executable, "-m", "lineo", "run", "graph.json", "--data", "data", "--out", "out"]
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & SLOW
