"""What a graph's processes mean for tiling it."""

from lineo.graph.model import Graph, Node, Parameter, Reference, leaves
from lineo_processes.errors import OpenEOError
from lineo_processes.families import PROCESSES

_OVER_ALL_SPACE = {
    "reduce_spatial": "it reduces over all of space",
    "aggregate_spatial": "it gives geometries, which may span tiles, and no raster",
    "raster_to_vector": "its geometries may span tiles",
    "trim_cube": "it looks at every pixel to find the cube's extent",
}
_ALONG = {"reduce_dimension": "dimension", "apply_dimension": "dimension", "drop_dimension": "name"}
_FROM_THE_CORNER = {"aggregate_spatial_window", "apply_neighborhood", "resample_spatial", "run_udf"}

# These give no-data for a date that has none, or pass over it.
_KEEP_GAPS = {
    *("load_collection", "load_stac", "save_result", "ndvi", "mask", "mask_polygon"),
    *("filter_bands", "filter_bbox", "filter_spatial", "filter_temporal", "rename_labels", "add_dimension"),
    *("apply", "reduce_dimension", "apply_dimension", "merge_cubes", "resample_spatial", "array_create"),
    *("aggregate_temporal", "aggregate_temporal_period", "eq", "neq", "gt", "gte", "lt", "lte", "between"),
    *("and", "or", "not", "resample_cube_spatial", "mask_scl_dilation"),
}
_REDUCERS = {"min", "max", "sum", "mean", "median", "sd", "variance", "quantiles", "first", "last"}


def untileable(node: str | None, reason: str) -> OpenEOError:
    return OpenEOError(
        "ProcessGraphUntileable", f"The graph cannot be produced tile by tile: {reason}.", node
    )


def check_tileable(graph: Graph) -> None:
    for node in graph.nodes:
        if node.call:
            check_tileable(node.call.body)
        elif node.process_id in _OVER_ALL_SPACE:
            raise untileable(
                node.id, f"{node.process_id} stands in the way, as {_OVER_ALL_SPACE[node.process_id]}"
            )
        elif (along := node.arguments.get(_ALONG.get(node.process_id, ""))) in ("x", "y"):
            raise untileable(node.id, f"{node.process_id} works over all of space, along '{along}'")
        elif node.process_id == "run_udf":
            raise untileable(node.id, "the UDF takes the whole cube. Run it in apply_neighborhood")


def counts_from_the_corner(graph: Graph) -> bool:
    """Whether a tile's values may change when the product grows to the north or west."""
    return any(node.process_id in _FROM_THE_CORNER for node in graph.walk())


def ignores_empty_dates(graph: Graph, after_time: set[str]) -> bool:
    """Whether a date that is all no-data surely changes no value. A kernel, for one, makes zeros of it."""
    nodes = {node.id: node for node in graph.walk()}
    # A cloud mask has values where the data has none, which is harmless as long as it only masks.
    clouds = {id for id, node in nodes.items() if node.process_id == "to_scl_dilation_mask"}
    for node in (node for id, node in nodes.items() if id not in after_time):
        used = [
            value for name, value in node.arguments.items() if (node.process_id, name) != ("mask", "mask")
        ]
        if any(isinstance(each, Reference) and each.node in clouds for each in leaves(used)):
            return False
    harmless = clouds - {graph.result} | after_time
    return all(
        id in harmless or _keeps_gaps(node, nodes.get(node.parent or "")) for id, node in nodes.items()
    )


def _keeps_gaps(node: Node, parent: Node | None) -> bool:
    given = node.arguments
    if given.get("replacement") is not None or given.get("ignore_nodata") is False:
        return False
    if node.process_id == "array_element":
        return bool(parent) and parent.arguments.get("dimension") == "bands"  # type: ignore[union-attr]
    if node.process_id in _REDUCERS:  # and not of a pixel and a constant
        return isinstance(given.get("data"), Parameter)
    if node.call or node.process_id in _KEEP_GAPS:
        return True
    return PROCESSES[node.process_id].function.__module__.endswith(".arithmetic")
