import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_has_every_file_and_the_example_itself(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if "dist-info" not in name}
        assert (
            wheel.read("lineo/demo/flood_mapper.py") == (ROOT / "examples" / "flood_mapper.py").read_bytes()
        )
    assert packed == {
        path.relative_to(ROOT / top).as_posix()
        for top in ("backend", "processes")
        for path in (ROOT / top).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
