// A job's provenance as a graph, with the details of the chosen node beside it.

import { here, remember } from "../address.js";
import { fill, h } from "../dom.js";
import { Diagram } from "../graph/diagram.js";
import { ownName, recordedNodes } from "../graph/recorded.js";
import { button } from "../parts/controls.js";
import { card } from "../parts/lists.js";
import { empty } from "../parts/states.js";
import { details, runDetails } from "./details.js";
import { provenanceFiles } from "./files.js";

export function provenance(job, record, signal) {
  const nodes = recordedNodes(record);
  const panel = h("aside.card.panel", { "aria-label": "Details" });
  const diagram = new Diagram(nodes, signal, choose);
  const find = (id) => nodes.find((node) => node.kind === "step" && node.step.node_id === id);

  function choose(node) {
    remember({ node: node?.kind === "step" ? node.step.node_id : null });
    const link = (id) => button(ownName(id), () => diagram.select(find(id)), { class: "link" });
    const back = button("The whole run", () => diagram.select(null), { class: "link back" });
    fill(panel, node ? [back, details(node, link)] : runDetails(record));
    panel.scrollTop = 0;
  }

  const failed = nodes.filter((node) => node.status === "error");
  diagram.select(
    find(here().query.get("node")) ?? failed.find((node) => !failed.some((each) => each.parent === node)),
  );
  const picture = nodes.length
    ? diagram.element
    : empty("No nodes", "The graph was refused before any of it ran.");
  return h("div.stack", h("div.split", card(null, picture), panel), provenanceFiles(job));
}
