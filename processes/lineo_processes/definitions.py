"""Process definitions: those of openeo-processes-dask, amended where they differ from openEO 2.0.0-rc.2."""

from copy import deepcopy
from typing import Any

from lineo_processes import upstream

_UNIT = {"minimum": -1, "maximum": 1}
_OPEN_UNIT = {"minimumExclusive": -1, "maximumExclusive": 1}

# Schema keywords to add, by process and then by parameter or "returns".
_KEYWORDS: dict[str, dict[str, dict[str, Any]]] = {
    "arccos": {"x": _UNIT, "returns": {"minimum": 0}},
    "arcosh": {"returns": {"minimum": 0}},
    "arcsin": {"x": _UNIT},
    "artanh": {"x": _OPEN_UNIT},
    "cos": {"returns": _UNIT},
    "cosh": {"returns": {"minimum": 1}},
    "eq": {"delta": {"minimumExclusive": 0}},
    "exp": {"returns": {"minimumExclusive": 0}},
    "ln": {"x": {"minimum": 0}},
    "log": {"x": {"minimum": 0}},
    "neq": {"delta": {"minimumExclusive": 0}},
    "rename_labels": {"target": {"uniqueItems": True}, "source": {"uniqueItems": True}},
    "sgn": {"returns": {"enum": [-1, 0, 1, None]}},
    "sin": {"returns": _UNIT},
    "tanh": {"returns": _OPEN_UNIT},
}

_PAIR = {"type": "array", "minItems": 2, "maxItems": 2, "items": {"type": "number"}}
_MORE_PARAMETERS = {
    "filter_bands": [
        {
            "name": "wavelengths",
            "description": "Pairs of a lowest and a highest wavelength in micrometres. "
            "A band is kept if its centre lies in one of them.",
            "schema": {"type": "array", "items": _PAIR},
            "default": [],
            "optional": True,
        }
    ]
}


def definition(process_id: str) -> dict[str, Any]:
    amended = dict(upstream.definition(process_id))
    if process_id in _KEYWORDS:
        amended = deepcopy(amended)
        places = {parameter["name"]: parameter for parameter in amended["parameters"]}
        for place, keywords in _KEYWORDS[process_id].items():
            places.get(place, amended["returns"])["schema"].update(keywords)
    if process_id == "load_stac":  # its extent takes geometries too, as that of load_collection does
        url, extent, *rest = amended["parameters"]
        kinds = upstream.definition("load_collection")["parameters"][1]["schema"]
        schema = [{key: value for key, value in kind.items() if key != "deprecated"} for kind in kinds]
        amended["parameters"] = [url, extent | {"schema": schema}, *rest]
    amended["parameters"] = [*amended["parameters"], *_MORE_PARAMETERS.get(process_id, [])]
    return amended
