"""The API against its own description, and against openEO's."""

import json
import re
from pathlib import Path

import pytest
import requests
import yaml
from openapi_core import Config, OpenAPI
from openapi_core.contrib.requests import RequestsOpenAPIRequest, RequestsOpenAPIResponse

from lineo.api import create_app
from lineo.api.errors import STATUS
from lineo.catalog.folders import Catalog
from lineo.jobs.bells import Bells
from lineo.store.home import Home
from tests.support import Call, load, parameter, process, save

OURS = yaml.safe_load((Path(__file__).parents[2] / "openapi" / "lineo.yaml").read_text())
OPERATIONS = {
    (path, method): each
    for path, item in OURS["paths"].items()
    for method, each in item.items()
    if method != "parameters"
}


@pytest.fixture(scope="module")
def responses(server):
    """Those of a walk through the API, errors included."""
    connection, seen = server.connect(), []
    connection.session.hooks["response"].append(lambda response, **_: seen.append(response))
    for path in (
        "/.well-known/openeo",
        "/",
        "/conformance",
        "/me",
        "/collections",
        "/collections/scenes",
        "/collections/dem",
        "/collections/nope",
        "/file_formats",
        "/udf_runtimes",
    ):
        connection.get(path, check_error=False)
    for graph in save(load("scenes"), "netCDF"), load("nope"):
        job = connection.create_job(process(graph), title="A title").start()
        while job.status() in ("queued", "running"):
            pass
        for path in "/jobs", f"/jobs/{job.job_id}/results", f"/jobs/{job.job_id}/logs":
            connection.get(path, check_error=False)
        job.stop()
        job.delete()
    stored = process(Call("add", x=parameter("p"), y=1)) | {"summary": None, "returns": None}
    connection.put("/process_graphs/plain", json=stored)
    connection.put("/process_graphs/typed", json=stored | {"parameters": [{"name": "p", "optional": None}]})
    connection.get("/process_graphs")
    for name in "plain", "typed":
        for method in "GET", "DELETE", "GET", "DELETE":
            connection.request(method, f"/process_graphs/{name}", check_error=False)
    return seen


def validate(description, server, responses, **config):
    api = OpenAPI.from_dict(description | {"servers": [{"url": server.url}]}, Config(**config))
    for response in responses:
        api.validate_response(RequestsOpenAPIRequest(response.request), RequestsOpenAPIResponse(response))


def test_responses_fit_our_description(server, responses):
    validate(OURS, server, responses)


def test_responses_fit_the_openeo_api(server, responses, shared):
    description = yaml.safe_load((shared / "spec" / "api" / "openapi.yaml").read_text())
    del description["paths"]["/.well-known/openeo"]["get"]["servers"]
    # Its first option fits every schema, so no schema can fit just one.
    schema = description["components"]["schemas"]["process_json_schema"]
    schema["anyOf"] = schema.pop("oneOf")
    validate(description, server, responses, spec_validator_cls=None)


def test_every_route_is_described_and_no_other(tmp_path):
    app = create_app(Home(tmp_path).prepare(), Catalog([]), Bells(), 1)
    routes = {
        (re.sub(r"<(\w+)>", r"{\1}", rule.rule), method.lower())
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }
    assert routes == OPERATIONS.keys()


@pytest.mark.parametrize(
    ("path", "method"), [key for key, each in OPERATIONS.items() if each.get("security") != []]
)
def test_what_is_not_public_needs_a_valid_token(server, path, method):
    url = server.url + path.format(job_id="any", process_graph_id="any", service_id="any")
    assert requests.request(method, url).status_code == 401
    assert requests.request(method, url, headers={"Authorization": "Bearer basic//guess"}).status_code == 403


def test_error_codes_have_the_apis_status(shared):
    official = json.loads((shared / "spec" / "api" / "errors.json").read_text())
    assert {code: official[code]["http"] for code in STATUS} == STATUS
