"""Windows as arrays. The callback is evaluated once for all windows that are alike."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.layout import broadcast, concatenate, take, with_dimension
from lineo_processes.cubes.series import Series, as_series
from lineo_processes.cubes.windows import Tiling, cores, windowed
from lineo_processes.errors import OpenEOError
from lineo_processes.families.callbacks import spread
from lineo_processes.limits import check_window
from lineo_processes.neighborhoods.sizes import Layout

Function = Callable[[Series], Any]


def along(cube: Cube, name: str, tilings: list[Tiling], function: Function, has_udf: bool) -> Cube:
    """Windows within one dimension, which keep its labels. A UDF that gets all of them may change them."""
    parts = []
    for tiling in tilings:
        for window in (range(k, k + 1) for k in range(tiling.number)):
            series = Series(take(cube, name, tiling.reach(window)), name)
            result = function(series)
            if has_udf and _is_relabelled(result, series):
                if tiling.size < len(cube[name]):
                    message = f"The UDF changed the labels of '{name}', which is cut into windows."
                    raise OpenEOError("DataCubePropertiesImmutable", message)
                return result.cube
            result = _as_array(result, series)
            if len(result) == len(series):
                values = with_dimension(result.cube, result.name, series.dimension)
                values = take(values, name, range(tiling.before, tiling.before + tiling.size))
            else:
                one = series.dimension.select(range(1))
                values = take(with_dimension(result.cube, result.name, one), name, [0] * tiling.size)
            part = spread(values, [values[name], *series.others], "process")
            parts.append(broadcast(part, [part[each] for each in cube.names]))
    return concatenate(parts, cube[name])


def _is_relabelled(result: Any, window: Series) -> bool:
    is_array = isinstance(result, Series) and result.name == window.name and len(result) > 1
    return is_array and result.labeled and not result.dimension.matches(window.dimension)


def across(cube: Cube, layout: Layout, function: Function, chosen: dict[str, Tiling] | None = None) -> Cube:
    """Windows of any shape, row by row and without labels."""
    chosen = chosen or {}
    if name := next((name for name in layout if name not in chosen), None):
        parts = [across(cube, layout, function, chosen | {name: tiling}) for tiling in layout[name]]
        return parts[0] if len(parts) == 1 else concatenate(parts, cube[name])
    length, core = (math.prod(getattr(each, part) for each in chosen.values()) for part in ("length", "size"))
    check_window(length, core)
    series = windowed(cube, chosen)
    result = _as_array(function(series), series)
    first = replace(result.dimension, type="other")
    arrays = spread(with_dimension(result.cube, result.name, first), [first, *series.others], "process")
    dimensions = tuple(_covered(each, chosen.get(each.name)) for each in cube.dimensions)
    return cores(broadcast(arrays, [first, *series.others]), chosen, dimensions)


def _covered(dimension: Dimension, tiling: Tiling | None) -> Dimension:
    return dimension.select(tiling.cores(range(tiling.number))) if tiling else dimension


def _as_array(result: Any, window: Series) -> Series:
    array = as_series(result if isinstance(result, list | Series) else [result])
    if len(array) not in (1, len(window)):
        message = f"The child process got {len(window)} values and gave {len(array)}. Give as many, or one."
        raise OpenEOError("DataCubePropertiesImmutable", message)
    return array
