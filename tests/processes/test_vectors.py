"""The official test vectors of every process that Lineo lists."""

import math

import json5
import numpy as np
import pytest
from pyproj import CRS

from lineo_processes.cubes.cube import Cube, from_array
from lineo_processes.cubes.dimension import Band, Dimension
from lineo_processes.cubes.series import Series
from lineo_processes.errors import OpenEOError
from lineo_processes.families import PROCESSES
from tests.support import Call, lazy, values

# By process and index, with the reason. `from_argument` is corrected as the vectors are read.
CONTRADICT_THE_SPEC = {
    ("all", 8): "the definition's own example gives no-data",
    ("any", 8): "the definition's own example gives no-data",
    ("apply", 2): "expects a value where the input has no data",
    ("apply_dimension", 1): "the expected cube has no axes",
    ("apply_dimension", 2): "names a dimension that the input lacks",
    ("array_element", 3): "asks for BO2 with the letter O",
    ("count", 4): "the condition is not a process graph",
    ("count", 5): "the condition is not a process graph",
    ("filter_bands", 3): "the expected cube has no axes",
    ("filter_bands", 4): "expects other bands than it asks for",
    ("filter_temporal", 4): "the expected cube has no axes",
    ("lte", 15): "infinity equals itself, as the vectors of eq and gte have it",
    ("mask", 0): "expects the pixels to be replaced where the mask is zero",
    ("mask", 1): "refers to a missing file",
    ("mask", 2): "expects the pixels to be replaced where the mask is zero",
    ("mask_polygon", 0): "takes a polygon 700 km away to cover the cube",
    ("mask_polygon", 1): "takes a polygon 700 km away to cover the cube",
    ("mask_polygon", 6): "leaves four pixels of one plane unmasked",
    ("mod", 16): "expects a remainder without the divisor's sign",
    ("product", 10): "expects NaN from infinities with no zero",
    ("reduce_dimension", 1): "refers to nodes as if they were parameters",
    ("rename_dimension", 3): "expects the other axis to be renamed",
    ("rename_dimension", 4): "expects the other axis to be renamed",
    ("rename_dimension", 5): "wrong parameter name",
    ("rename_labels", 5): "lacks an argument",
    ("rename_labels", 7): "lacks an argument",
}
# The deviations that docs/processes.md lists.
DELIBERATE = {("filter_bands", 2), ("rename_labels", 0)}
# These have none that can run here, and are tested in the files beside this one.
WITHOUT_VECTORS = {"filter_labels", "ndvi", "mask", "save_result", "load_collection", "load_stac"}
LEFT_OUT = CONTRADICT_THE_SPEC.keys() | DELIBERATE


class NotExpressible(Exception):
    """The vector's input is of a kind that no listed process can make."""


def read(path):
    return json5.loads(path.read_text().replace("from_argument", "from_parameter"))


def decode(value, folder):
    if isinstance(value, list):
        return [decode(item, folder) for item in value]
    if not isinstance(value, dict):
        return value
    if "$ref" in value:
        path = folder / value["$ref"]
        return decode(read(path), folder) if path.suffix == ".json5" else path.read_text()
    if value.get("type") == "nodata":
        return None
    if value.get("type") == "datetime":
        return value["value"]
    if value.get("type") == "datacube":
        return decode_cube(value, folder)
    if value.get("type") == "labeled-array":
        numbers = [decode(each["value"], folder) for each in value["data"]]
        if not all(type(number) in (int, float) and number == number for number in numbers):
            raise NotExpressible
        labels = Dimension("labels", "other", tuple(each["key"] for each in value["data"]))
        return Series(from_array(np.array(numbers, float), [labels]), "labels")
    return {key: decode(item, folder) for key, item in value.items()}


def decode_cube(value, folder):
    described = value["dimensions"]
    described = described if isinstance(described, dict) else {each["name"]: each for each in described}
    dimensions = [decode_dimension(name, described[name], folder) for name in value.get("order", described)]
    shape = [len(each) for each in dimensions]
    numbers = np.array(decode(value.get("data") or np.zeros(shape).tolist(), folder), float).reshape(shape)
    numbers[np.isin(numbers, decode(value.get("nodata", []), folder))] = np.nan
    return from_array(numbers, dimensions)


def decode_dimension(name, described, folder):
    labels = described.get("values", [])
    if described["type"] == "geometry":
        raise NotExpressible
    if described["type"] == "spatial" and described.get("axis") in ("x", "y"):
        crs = CRS(decode(described.get("reference_system", 4326), folder))
        step = labels[1] - labels[0] if len(labels) > 1 else None
        return Dimension(name, "spatial", tuple(labels), described["axis"], crs, step)
    dimension = Dimension(name, described["type"], ())
    if described["type"] == "bands":
        return dimension.relabel([Band(label) if isinstance(label, str) else label for label in labels])
    return dimension.relabel([dimension.label(label) for label in labels])


def plain(value):
    if isinstance(value, Series):
        value = value.cube
    if isinstance(value, Cube):
        return np.where(np.isnan(numbers := values(value).values), None, numbers).tolist()
    return [plain(item) for item in value] if isinstance(value, list) else value


def same(actual, expected, delta):
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(
            same(a, b, delta) for a, b in zip(actual, expected, strict=True)
        )
    if type(expected) in (int, float) and type(actual) in (int, float):
        return math.isclose(actual, expected, abs_tol=delta) or (math.isnan(actual) and math.isnan(expected))
    return type(actual) is type(expected) and repr(actual) == repr(expected)


def check(process_id, vector, folder):
    arguments, expected = decode(vector["arguments"], folder), decode(vector.get("returns"), folder)
    try:
        actual = lazy(Call(process_id, **arguments))
    except OpenEOError as error:
        assert vector.get("throws") in (True, error.code) and error.code != "Internal", error
        return
    assert "returns" in vector, f"expected {vector['throws']}"
    delta = vector.get("delta", 1e-10)
    if isinstance(expected, Cube):
        assert sorted(actual.names) == sorted(expected.names)
        for dimension in expected.dimensions:
            assert actual[dimension.name].plain_labels() == dimension.plain_labels()
            assert actual[dimension.name].type == dimension.type
        if vector["returns"].get("data", True):  # some give only the dimensions
            np.testing.assert_allclose(
                values(actual).transpose(*expected.names), values(expected), atol=delta
            )
    else:
        assert same(plain(actual), plain(expected), delta), (plain(actual), plain(expected))


@pytest.mark.parametrize("process_id", sorted(PROCESSES.keys() - WITHOUT_VECTORS))
def test_official_vectors_pass(process_id, shared):
    folder = shared / "spec" / "processes" / "tests"
    vectors = read(folder / f"{process_id}.json5")["tests"]
    passed, failures = 0, []
    for index, vector in enumerate(vectors):
        if (process_id, index) in LEFT_OUT or not set(vector.get("required", ())) <= PROCESSES.keys():
            continue
        try:
            check(process_id, vector, folder)
            passed += 1
        except NotExpressible:
            continue
        except Exception as error:
            failures.append(f"{index}: {str(vector)[:300]} -> {error!r:.400}")
    assert not failures, "\n".join(failures)
    assert passed
