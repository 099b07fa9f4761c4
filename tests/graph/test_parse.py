import pytest

from lineo.engine.tuning import PLAIN
from lineo.graph.parse import MAX_NODES, parse
from lineo.graph.twins import twins
from lineo_processes.errors import OpenEOError
from tests.support import Call, cube, evaluate, load, parameter, process, reducer, save


def node(process_id="absolute", result=False, **arguments):
    return {"process_id": process_id, "arguments": arguments, "result": result}


def chain(length, link):
    nodes = {"n0": node("constant", x=1)}
    nodes |= {f"n{index}": link({"from_node": f"n{index - 1}"}) for index in range(1, length)}
    nodes[f"n{length - 1}"]["result"] = True
    return {"process_graph": dict(reversed(nodes.items()))}


def test_the_longest_chain_runs_whole():
    assert evaluate(chain(MAX_NODES, lambda last: node("add", x=last, y=1))) == MAX_NODES


def test_a_long_chain_on_pixels_runs_whole():
    callback = chain(3000, lambda last: node("add", x=last, y=1))
    callback["process_graph"]["n0"] = node("constant", x=parameter("x"))
    assert evaluate(Call("apply", data=cube([[1.0]]), process=callback)).item() == 3000


@pytest.mark.parametrize("options", [{}, {"tuning": PLAIN}])
def test_diamonds_do_not_multiply_the_work(options):
    doubled = parameter("x")
    for _ in range(60):
        doubled = Call("add", x=Call("multiply", x=doubled, y=1), y=Call("divide", x=doubled, y=1))
    assert evaluate(Call("apply", data=cube([[1.0]]), process=process(doubled)), **options).item() == 2.0**60


def deep(levels):
    return [deep(levels - 1)] if levels else 1


@pytest.mark.parametrize(
    ("nodes", "code", "at"),
    [
        (
            {"a": node(x={"from_node": "b"}), "b": node(result=True, x={"from_node": "a"})},
            "ProcessGraphInvalid",
            "a",
        ),
        ({"a": node(result=True, x={"from_node": "gone"})}, "ProcessGraphInvalid", "a"),
        ({"a": node(result=True, x={"from_node": ["a"]})}, "ProcessGraphInvalid", "a"),
        ({"a": node(result=True, x=1), "b": node(result=True, x=1)}, "ProcessGraphInvalid", None),
        ({}, "ProcessGraphInvalid", None),
        ({"a": []}, "ProcessGraphInvalid", "a"),
        ({"a": node(result=True, x=deep(100))}, "ProcessGraphInvalid", "a"),
        ({"a": node(result=True, x=10**400)}, "ProcessGraphInvalid", "a"),
        ({"a": node("nope", True)}, "ProcessUnsupported", "a"),
        ({"a": node(result=True, x=1) | {"namespace": "mine"}}, "ProcessUnsupported", "a"),
        ({"a": node(result=True)}, "ProcessParameterRequired", "a"),
        ({"a": node(result=True, x=1, y=2)}, "ProcessParameterUnsupported", "a"),
        ({"a": node(result=True, x="one")}, "ProcessParameterInvalid", "a"),
        ({"a": node(result=True, x=parameter("p"))}, "ProcessParameterMissing", "a"),
        (
            {"a": node("count", True, data=[], condition={"process_graph": {"b": node("nope", True)}})},
            "ProcessUnsupported",
            "a/condition/b",
        ),
        (chain(MAX_NODES + 1, lambda last: node(x=last))["process_graph"], "ProcessGraphComplexity", None),
    ],
)
def test_a_faulty_graph_gets_a_code_and_names_the_node(nodes, code, at):
    with pytest.raises(OpenEOError) as caught:
        evaluate({"process_graph": nodes})
    assert (caught.value.code, caught.value.node) == (code, at)


def test_equal_nodes_are_twins_with_their_callbacks():
    means = [Call("reduce_dimension", data=load("a"), dimension="t", reducer=reducer("mean")) for _ in "12"]
    assert twins(parse(process(Call("merge_cubes", cube1=means[0], cube2=means[1])))) == {
        "load_collection3": "load_collection1",
        "reduce_dimension4": "reduce_dimension2",
        "reduce_dimension4/reducer/mean1": "reduce_dimension2/reducer/mean1",
    }


@pytest.mark.parametrize("pair", [(Call("constant", x=1), Call("constant", x=True)), (save(1), save(1))])
def test_nodes_that_only_look_equal_are_not_twins(pair):
    assert twins(parse(process(Call("array_create", data=list(pair))))) == {}


@pytest.mark.parametrize("copies", [1, 2])
def test_an_array_may_not_grow_without_limit(copies):
    with pytest.raises(OpenEOError, match="the limits"):
        evaluate(chain(100, lambda last: node("constant", x=[last] * copies)))
