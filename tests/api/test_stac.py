"""Lineo's STAC against the schemas that pystac ships. Nothing is fetched."""

import pytest
import requests
from jsonschema import Draft7Validator
from pystac.validation.local_validator import get_local_schema_cache
from referencing import Registry
from referencing.jsonschema import DRAFT7

from tests.support import Call, load, process, reducer, save

SCHEMAS = get_local_schema_cache()
REGISTRY = Registry().with_resources((url, DRAFT7.create_resource(schema)) for url, schema in SCHEMAS.items())


def assert_valid(document):
    kind = {"Feature": "item", "Collection": "collection"}[document["type"]]
    schema = {"$ref": f"https://schemas.stacspec.org/v1.1.0/{kind}-spec/json-schema/{kind}.json"}
    Draft7Validator(schema, registry=REGISTRY).validate(document)


def test_collections_are_valid(connection):
    for collection in connection.list_collections():
        assert_valid(collection)


@pytest.mark.parametrize(
    "call",
    [
        save(load("scenes")),
        save(load("dem"), "netCDF"),
        save(Call("reduce_dimension", data=load("scenes"), dimension="x", reducer=reducer("max")), "JSON"),
        Call("pi"),
    ],
)
def test_results_are_valid(connection, call):
    results = connection.create_job(process(call)).start_and_wait().get_results().get_metadata()
    assert_valid(results)
    items = [requests.get(link["href"]).json() for link in results["links"] if link["rel"] == "item"]
    assert len(items) == len(results["assets"])
    for item in items:
        assert_valid(item)
