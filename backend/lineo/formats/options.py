"""The options that several formats share, and how all options are checked."""

import json
from typing import Any

from jsonschema import Draft7Validator
from jsonschema.exceptions import best_match

from lineo_processes.errors import invalid

Schemas = dict[str, dict[str, Any]]  # by the option's name

FEATURE_ID: Schemas = {
    "feature_id_property": {
        "description": "For a vector cube, the property that gives each feature its id.",
        "type": ["string", "null"],
        "default": None,
    }
}


def metadata_options(keys: dict[str, Any]) -> Schemas:
    """`keys` is the schema of the names that the format can store."""
    pairs = {"type": "object", "propertyNames": keys}
    return {
        "bands_metadata": {
            "description": "For each band by name, keys and values to store with it. `SCALE` and `OFFSET` "
            "declare its scale and offset, and leave its values as they are.",
            "type": ["object", "null"],
            "additionalProperties": pairs,
            "default": None,
        },
        "file_metadata": {
            **pairs,
            "description": "Keys and values to store with each file.",
            "type": ["object", "null"],
            "default": None,
        },
    }


def settings(schemas: Schemas, options: dict[str, Any]) -> dict[str, Any]:
    """A valid value for every option. Null means the default, and choices match in any letter case."""
    chosen = {}
    for name, schema in schemas.items():
        value = schema["default"] if options.get(name) is None else options[name]
        if "enum" in schema and isinstance(value, str):
            value = value.upper()
        if fault := best_match(Draft7Validator(schema).iter_errors(value)):
            detail = f"{fault.message:.200}"
            if "propertyNames" in fault.absolute_schema_path:
                detail = f"{fault.instance!r:.80} cannot be a key. {fault.schema['description']}"
            raise invalid("options", f"for '{name}', {detail.removesuffix('.')}.")
        try:
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except (TypeError, ValueError):
            raise invalid("options", f"'{name}' can hold only what JSON can: no cube and no NaN.") from None
        chosen[name] = value
    return chosen
