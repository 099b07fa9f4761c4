"""The docs' examples run, and their lists are complete."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose

from lineo.cli import main
from lineo.demo import scene
from lineo.server.local import local_server
from lineo_processes.__main__ import table
from tests.support import floats

ROOT = Path(__file__).parents[2]


def read(page):
    return (ROOT / page).read_text()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read(page), re.DOTALL)


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_the_examples_run(server, data, scenes, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LINEO_PASSWORD", server.password)
    (tmp_path / "data").symlink_to(data)
    code = "".join(blocks("README.md", "python") + blocks("docs/provenance.md", "python"))
    exec(code.replace("http://127.0.0.1:8000", server.url), {})
    assert re.search(r"node:ndvi1 \d", capsys.readouterr().out)
    subprocess.run(
        [sys.executable, "-m", "lineo", *shlex.split(blocks("README.md", "sh")[-1])[1:]], check=True
    )

    red, nir = floats(scenes["B04"]), floats(scenes["B08"])
    expected = np.nanmedian(np.where(np.isin(scenes["SCL"], [3, 8, 9]), np.nan, (nir - red) / (nir + red)), 0)
    for name in "ndvi.tif", "results/openEO.tif":
        with rasterio.open(name) as file:
            assert_allclose(file.read(1), expected, atol=1e-6)


def test_the_table_of_processes_is_current():
    assert read("docs/process-table.md") == table() + "\n"


def test_every_command_and_option_is_documented():
    def words(command):
        yield command.name if command is not main else "lineo"
        for parameter in command.params if command is not main else ():
            yield from parameter.opts if isinstance(parameter, click.Option) else ()
            yield parameter.envvar or ""
        for inner in getattr(command, "commands", {}).values():
            yield from words(inner)

    assert [word for word in words(main) if word not in read("docs/operations.md")] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *(ROOT / "docs").glob("*.md")], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_flood_mapper_runs_as_a_script(tmp_path):
    scene.write(tmp_path / "data")
    with local_server([tmp_path / "data"], tmp_path / "home") as server:
        command = [sys.executable, ROOT / "examples" / "flood_mapper.py", server.url, "2018-02-28", tmp_path]
        subprocess.run(command, env=os.environ | {"LINEO_PASSWORD": server.password}, check=True)
    with rasterio.open(tmp_path / "flood.tif") as file:
        assert_allclose(np.unique(file.read()), [0, 0.5, 1, np.nan])  # a tie, where a window is cut short


def test_the_walk_to_a_product_runs(server, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LINEO_PASSWORD", server.password)
    (tmp_path / "data").symlink_to(data)
    exec("".join(blocks("docs/production.md", "python")).replace("http://127.0.0.1:8000", server.url), {})
    script = f'lineo() {{ "{sys.executable}" -m lineo "$@"; }}\n' + blocks("docs/production.md", "sh")[0]
    subprocess.run(["bash", "-ec", script], check=True)
    assert len(list(tmp_path.glob("products/ndvi/1-0-0/x184/y135/*/*_ndvi.tif"))) == 3
    assert len(list(tmp_path.glob("tiles/*.tif"))) == 18
