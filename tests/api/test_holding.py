import time
from types import SimpleNamespace

import pytest
from flask import Flask

from lineo.api import jobs

PYTHON = "openeo-python-client/0.53.0 cpython/3.11.6 linux"


@pytest.mark.parametrize(
    ("client", "status", "progress", "outcome"),
    [
        (PYTHON, "running", 40, "finished"),
        (PYTHON, "running", 5, "running"),
        (PYTHON, "running", 0, "finished"),
        (PYTHON, "queued", 0, "queued"),
        ("Mozilla/5.0", "running", 40, "running"),
    ],
)
def test_the_python_client_is_held_for_a_job_that_will_end_soon(client, status, progress, outcome):
    job = SimpleNamespace(status=status, progress=progress, queued=time.time() - 2)
    states = iter([job, job, SimpleNamespace(**vars(job) | {"status": "finished"})])
    app = Flask(__name__)
    app.extensions["lineo"] = SimpleNamespace(desk=SimpleNamespace(wait=lambda *_: next(states)))
    with app.test_request_context(headers={"User-Agent": client}):
        assert jobs._held(job).status == outcome
