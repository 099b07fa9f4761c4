"""Collections."""

from typing import Any

from flask import Blueprint, request, url_for

from lineo.api.context import public, services
from lineo.catalog.collection import Collection
from lineo.stac.collections import describe

blueprint = Blueprint("collections", __name__)


@blueprint.get("/collections")
@public
def list_collections() -> dict[str, Any]:
    return {"collections": [_linked(each) for each in services().catalog.collections()], "links": []}


@blueprint.get("/collections/<collection_id>")
@public
def describe_collection(collection_id: str) -> dict[str, Any]:
    return _linked(services().catalog.collection(collection_id))


def _linked(collection: Collection) -> dict[str, Any]:
    own = url_for(".describe_collection", collection_id=collection.id, _external=True)
    links = {"self": own, "root": request.url_root, "parent": request.url_root}
    return describe(collection) | {
        "links": [{"rel": rel, "href": href, "type": "application/json"} for rel, href in links.items()]
    }
