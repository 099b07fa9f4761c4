"""Collections."""

from typing import Any

from flask import Blueprint, Response, jsonify, request, url_for

from lineo.api import paging
from lineo.api.authentication import public
from lineo.api.context import services
from lineo.catalog.collection import Collection
from lineo.stac.collections import describe, queryables

blueprint = Blueprint("collections", __name__)

_QUERYABLES = {"rel": "http://www.opengis.net/def/rel/ogc/1.0/queryables", "type": "application/schema+json"}


@blueprint.get("/collections")
@public
def list_collections() -> dict[str, Any]:
    collections, links = paging.page_by_name(services().catalog.collections(), lambda each: each.id)
    return {"collections": list(map(_linked, collections)), "links": links}


@blueprint.get("/collections/<collection_id>")
@public
def describe_collection(collection_id: str) -> dict[str, Any]:
    return _linked(services().catalog.collection(collection_id))


@blueprint.get("/collections/<collection_id>/queryables")
@public
def list_queryables(collection_id: str) -> Response:
    response = jsonify({"$id": request.base_url} | queryables(services().catalog.collection(collection_id)))
    response.mimetype = _QUERYABLES["type"]
    return response


def _linked(collection: Collection) -> dict[str, Any]:
    own = url_for(".describe_collection", collection_id=collection.id, _external=True)
    links = {"self": own, "root": request.url_root, "parent": request.url_root}
    plain = [{"rel": rel, "href": href, "type": "application/json"} for rel, href in links.items()]
    return describe(collection) | {"links": [*plain, _QUERYABLES | {"href": f"{own}/queryables"}]}
