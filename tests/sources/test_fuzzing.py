"""No damage to an input gives an internal error, a crash, a hang or a huge allocation.

Each seed gives one case of each kind. `LINEO_TEST_SEEDS=1000` tries more of them.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sources.mutations import KINDS

SEEDS = os.environ.get("LINEO_TEST_SEEDS", "12")
# Each of these once had a finding.
FOUND = """tiff:39 tiff-tags:15 jpeg2000:78 classic:7 classic:56 stac:38 hdf5-index:304
jpeg2000:200 tiff-tags:820 geojson:405"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits its address space")
def test_damaged_inputs_are_read_or_refused():
    kinds = [kind for kind in KINDS if kind != "bombs" or "LINEO_TEST_SEEDS" in os.environ]
    command = [sys.executable, "-m", "tests.sources.fuzzing", SEEDS, *kinds, *FOUND.split()]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True)
    assert done.stdout == ""
    read, *_, refused, _ = done.stderr.splitlines()[-1].split()
    assert int(read) and int(refused)
