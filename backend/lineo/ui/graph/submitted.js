// The nodes of a diagram, from a graph that has not run and may have any fault.

const isObject = (value) => typeof value === "object" && value !== null;

/** A node's `path` has the keys that lead to it in the JSON. */
export function submittedNodes(process, errors) {
  const nodes = [...within(process.process_graph, [], undefined)];
  for (const error of errors) {
    const node = nodeAt(nodes, error.node_id);
    if (node) Object.assign(node, { status: "error", figure: "fault", message: error.message });
  }
  return nodes;
}

/** A fault inside a stored process belongs to the node that calls it. */
export const nodeAt = (nodes, id) =>
  id == null
    ? undefined
    : (nodes.find((node) => node.id === id) ?? nodes.find((node) => id.startsWith(`${node.id}/`)));

function* within(graph, path, parent) {
  const entries = isObject(graph) ? Object.entries(graph).filter(([, each]) => isObject(each)) : [];
  const own = new Map();
  for (const [key, { process_id }] of entries) {
    const title = typeof process_id === "string" ? process_id : "?";
    own.set(key, {
      kind: "step",
      id: [...path, key].join("/"),
      path: [...path, key],
      title,
      note: key,
      parent,
      sources: [],
    });
  }
  for (const [key, given] of entries) {
    const node = own.get(key);
    if (given.result === true) parent?.sources.push(node);
    yield* inner(given.arguments, node.path, node, own);
    yield node;
  }
}

/** Notes the node's sources, and gives the nodes of its callbacks. */
function* inner(value, path, node, own) {
  if (own.has(value?.from_node)) node.sources.push(own.get(value.from_node));
  else if (value?.process_graph) yield* within(value.process_graph, path, node);
  else if (isObject(value) && !value.coordinates) {
    for (const [key, each] of Object.entries(value))
      if (isObject(each)) yield* inner(each, [...path, key], node, own);
  }
}
