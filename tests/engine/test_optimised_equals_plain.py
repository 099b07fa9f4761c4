"""Whatever the graph and however it is cut up, every value is that of the plainest possible run."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from lineo.engine.tuning import PLAIN, Tuning
from lineo_processes.errors import OpenEOError
from tests.support import (
    DAYS,
    NORTH,
    WEST,
    Call,
    evaluate,
    lazy,
    load,
    parameter,
    process,
    reducer,
    write_tif,
)

X, Y, DATA = map(parameter, ("x", "y", "data"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Bands of several types and resolutions, with gaps, a missing date and a shifted scene."""
    folder, random = tmp_path_factory.mktemp("mixed"), np.random.default_rng(0)
    for day in DAYS:
        name = folder / "mixed" / day
        write_tif(name.with_name(f"{day}_a.tif"), random.integers(0, 9, (20, 36)).astype("uint16"), nodata=0)
        write_tif(name.with_name(f"{day}_b.tif"), random.integers(0, 4, (10, 18)).astype("uint8"), size=20)
        if day != DAYS[2]:
            west = WEST + 30 * (day == DAYS[0])
            write_tif(name.with_name(f"{day}_c.tif"), random.normal(size=(20, 33)), west=west, tile=None)
    return folder


def formulas(*leaves):
    def grow(inner):
        operand = inner | st.sampled_from([0, 2, -0.5, None])
        binary = st.sampled_from(["add", "subtract", "multiply", "divide", "mod", "gt", "eq", "lte"])
        test = st.builds(lambda x, y: Call("gt", x=x, y=y), inner, operand)
        return st.one_of(
            st.builds(lambda name, x, y: Call(name, x=x, y=y), binary, inner, operand),
            st.builds(
                lambda name, x: Call(name, x=x), st.sampled_from(["sqrt", "is_nodata", "absolute"]), inner
            ),
            st.builds(
                lambda name, x, y: Call(name, x=x, y=y), st.sampled_from(["and", "or", "xor"]), test, test
            ),
            st.builds(lambda value, a, b: Call("if", value=value, accept=a, reject=b), test, inner, operand),
            st.builds(lambda a, b: Call("max", data=[a, b]), inner, operand),
        )

    return st.recursive(st.sampled_from(leaves), grow, max_leaves=4).map(
        lambda top: process(Call("constant", x=top))
    )


REDUCERS = [
    Call(name, data=DATA) for name in ("mean", "median", "max", "sum", "sd", "first", "last", "count")
]


@st.composite
def boxes(draw):
    left, top = draw(st.integers(0, 12)), draw(st.integers(0, 8))
    right, bottom = left + draw(st.integers(14, 30)), top + draw(st.integers(10, 20))
    sides = {"west": WEST + 10 * left, "east": WEST + 10 * right, "north": NORTH - 10 * top}
    return sides | {"south": NORTH - 10 * bottom, "crs": 32631}


def next_steps(cubes, shape):
    """The calls that could follow the last cube, which has the dimensions in `shape`."""
    data, other = st.just(cubes[-1]), st.sampled_from(cubes)

    def call(process_id, **arguments):
        return st.fixed_dictionaries(arguments).map(lambda drawn: Call(process_id, **drawn))

    dimensions = st.sampled_from(
        [name for name in shape.names if name in ("t", "bands")] * 3 + list(shape.names) or ["t"]
    )
    ends = [Call("array_element", data=DATA, index=index, return_nodata=True) for index in (0, 1)]
    arrays = st.sampled_from(
        [reducer("quantiles", q=4), reducer("extrema"), process(Call("array_create", data=ends[::-1]))]
    )
    steps = [
        call("apply", data=data, process=formulas(X)),
        call("reduce_dimension", data=data, dimension=dimensions, reducer=formulas(*REDUCERS, *ends)),
        call("apply_dimension", data=data, dimension=dimensions, process=arrays),
        call("merge_cubes", cube1=data, cube2=other, overlap_resolver=formulas(X, Y)),
        call("merge_cubes", cube1=other, cube2=data, overlap_resolver=formulas(X, Y)),
        call(
            "mask",
            data=data,
            mask=call("apply", data=other, process=formulas(X)),
            replacement=st.sampled_from([None, -1]),
        ),
    ]
    if shape.is_raster:
        kernels = st.sampled_from([[[1, 2, 3]], [[1], [0], [-1]], [[0.1] * 5] * 3])
        borders = st.sampled_from([0, "wrap", "reflect", "replicate"])
        steps += [
            call("apply_kernel", data=data, kernel=kernels, border=borders),
            call("filter_bbox", data=data, extent=boxes()),
        ]
    if "t" in shape.names:
        steps += [
            call("filter_temporal", data=data, extent=st.sampled_from([[DAYS[1], None], [DAYS[0], DAYS[3]]]))
        ]
    if shape.bands and (names := [label for label in shape.bands.plain_labels() if isinstance(label, str)]):
        steps += [
            call("filter_bands", data=data, bands=st.lists(st.sampled_from(names), min_size=1, unique=True))
        ]
    return st.one_of(steps)


@settings(max_examples=250)
@given(st.data())
def test_an_optimised_run_equals_a_plain_one(folder, draws):
    bands = st.lists(st.sampled_from("abc"), min_size=1, unique=True)
    loads = st.builds(
        lambda bands, box: load("mixed", bands=bands, spatial_extent=box), bands, st.none() | boxes()
    )
    cubes = draws.draw(st.lists(loads, min_size=1, max_size=2))
    for _ in range(draws.draw(st.integers(2, 7))):
        step = draws.draw(next_steps(cubes, lazy(cubes[-1], folder)))
        try:
            lazy(step, folder)
            cubes.append(step)
        except OpenEOError as error:  # such as a mask with other dates
            assert error.code != "Internal", error
    assume(len(cubes) > 2)
    sizes = st.sampled_from([100, 700, 5000])
    tuning = Tuning(
        threads=2,
        strip_values=draws.draw(sizes),
        block_values=draws.draw(sizes),
        most_values=draws.draw(sizes) * 8,
        staging_bytes=1000,
    )
    xr.testing.assert_identical(evaluate(cubes[-1], folder, tuning), evaluate(cubes[-1], folder, PLAIN))
