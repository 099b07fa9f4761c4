"""Making arrays and taking them apart."""

from dataclasses import replace
from typing import Any

from lineo_processes.cubes.layout import broadcast, concatenate, joint_dimensions, pick, with_dimension
from lineo_processes.cubes.series import Array, Series, elements
from lineo_processes.errors import OpenEOError, listing
from lineo_processes.limits import check_array_length
from lineo_processes.registry import process


@process
def array_element(data: Array, index: int | None, label: float | str | None, return_nodata: bool) -> Any:
    if index is None and label is None:
        raise OpenEOError("ArrayElementParameterMissing", "Give either 'index' or 'label'.")
    if index is not None and label is not None:
        raise OpenEOError("ArrayElementParameterConflict", "Give either 'index' or 'label', not both.")
    if index is not None:
        found = [int(index)] if 0 <= index < len(data) else []
        lack = f"There is no element with index {index} in an array of {len(data)}."
    elif isinstance(data, Series) and data.labeled:
        found = data.dimension.find(label)
        lack = (
            "" if found else f"There is no label '{label}'. The array has {listing(data.dimension.labels)}."
        )
    else:
        raise OpenEOError("ArrayNotLabeled", "The array has no labels. Use 'index'.")
    if found:
        return data[found[0]] if isinstance(data, list) else pick(data.cube, data.name, found[0])
    if return_nodata:
        return None
    raise OpenEOError("ArrayElementNotAvailable", lack)


@process
def array_create(data: Array, repeat: int) -> Array:
    check_array_length(len(data) * repeat, "repeat")
    return elements(data) * int(repeat) if len(data) else []


@process
def array_concat(array1: Array, array2: Array) -> Array:
    check_array_length(len(array1) + len(array2), "array2")
    if not (isinstance(array1, Series) and array1.labeled and isinstance(array2, Series) and array2.labeled):
        return elements(array1) + elements(array2)
    labels = (*array1.dimension.labels, *array2.dimension.labels)
    if len(set(labels)) < len(labels):
        raise OpenEOError("ArrayLabelConflict", "The arrays share a label.")
    second = with_dimension(array2.cube, array2.name, replace(array2.dimension, name=array1.name))
    others = joint_dimensions(array1.others, array2.others)
    parts = [broadcast(cube, [cube[array1.name], *others]) for cube in (array1.cube, second)]
    return Series(concatenate(parts, array1.dimension.relabel(labels)), array1.name)
