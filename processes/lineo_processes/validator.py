"""JSON Schema for long arrays.

jsonschema takes 8 microseconds for each element, and compares all pairs of those that it cannot sort.
"""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft7Validator, ValidationError, validators

_STANDARD = Draft7Validator.VALIDATORS


def _items(validator: Any, items: Any, array: Any, schema: Any) -> Iterator[ValidationError]:
    """Of the faulty elements, only the first is reported."""
    if not isinstance(array, list) or not isinstance(items, dict):
        yield from _STANDARD["items"](validator, items, array, schema)
        return
    if _asks_only_types(items):
        array = list({type(item): item for item in reversed(array)}.values())
    for index, item in enumerate(array):
        if faults := list(validator.descend(item, items, path=index)):
            yield from faults
            return


def _asks_only_types(schema: dict[str, Any]) -> bool:
    """Formats are not checked, and whether a float is an integer depends on its value."""
    return (
        schema.keys() & _STANDARD.keys() <= {"type", "anyOf", "format"}
        and "integer" not in schema.get("type", ())
        and all(map(_asks_only_types, schema.get("anyOf", ())))
    )


def _unique(validator: Any, wanted: bool, array: Any, schema: Any) -> Iterator[ValidationError]:
    if wanted and isinstance(array, list) and len(set(map(_hashable, array))) < len(array):
        yield ValidationError(f"{array!r} has non-unique elements")


def _hashable(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    return isinstance(value, bool), value  # true is not 1


Validator = validators.extend(Draft7Validator, {"items": _items, "uniqueItems": _unique})
