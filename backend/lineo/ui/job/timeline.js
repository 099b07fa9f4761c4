// Where a run's time went: when each node was active, and how much work it did.

import { nodeAddress } from "../address.js";
import { isFused, ownName } from "../graph/recorded.js";
import { h, refill } from "../dom.js";
import { button, select } from "../parts/controls.js";
import { badge, card, table } from "../parts/lists.js";
import { empty } from "../parts/states.js";
import { between, duration } from "../words.js";

const work = (step) => step.compute_seconds ?? 0;
const ORDERS = [
  [() => 0, "As in the graph"],
  [(a, b) => work(b) - work(a), "Most work first"],
];
const LEGEND =
  "Blocks of pixels pass through all nodes, so nodes overlap in time. Work is the time spent in a node " +
  "and its callbacks, summed over threads.";
const SUMMED = "Work is the time spent in a node and its callbacks, summed over all tasks that finished.";

export function timeline(job, { run, steps }) {
  if (!steps.some((step) => step.start || work(step)))
    return card(null, empty("No times", "The run ended before any node had one."));
  const inside = Map.groupBy(steps, (step) => step.parent);
  const most = Math.max(...steps.map(work));
  const isSum = "tasks" in run;
  const active = { [`Active, from 0 to ${duration(between(run.start, run.end))}`]: "half optional" };
  const columns = { Node: "name", ...(!isSum && active), Work: isSum ? "half" : "third", Time: "number" };
  const [list, open] = [h("div.timeline"), new Set()];
  let order = ORDERS[0][0];

  const rows = (parent, depth) =>
    (inside.get(parent) ?? [])
      .toSorted(order)
      .flatMap((step) => [[step, depth], ...(open.has(step) ? rows(step.node_id, depth + 1) : [])]);

  function name(step, depth) {
    function toggle() {
      if (!open.delete(step)) open.add(step);
      draw();
    }
    const look = {
      "aria-expanded": `${open.has(step)}`,
      "aria-label": `Nodes in ${step.node_id}`,
      "data-key": step.node_id,
    };
    const link = h(
      "a",
      { href: nodeAddress(job.id, step.node_id), title: step.process_id },
      ownName(step.node_id),
    );
    const handle = inside.has(step.node_id) ? button("", toggle, look) : h("span");
    return h("div.branch", { style: { "--depth": depth } }, handle, link);
  }

  function draw(chosen = order) {
    order = chosen;
    const cells = ([step, depth]) => [
      name(step, depth),
      ...(isSum ? [] : [span(step, run)]),
      ...effort(step, most),
    ];
    refill(list, table(columns, rows(null, 0), cells, 500));
  }

  draw();
  const legend = h("span.faint", isSum ? SUMMED : LEGEND);
  return card(null, h("div.toolbar", select("Order", ORDERS, order, draw), legend), list);
}

function bar(step, kind, from, share, title) {
  const style = { left: `${100 * from}%`, width: `${100 * share}%` };
  return h(`div.track.${kind}`, { "data-status": step.status, title }, h("i", { style }));
}

function span(step, run) {
  if (!step.start || !step.end) return null;
  const [from, to, all] = [step.start, step.end, run.end].map((time) => between(run.start, time));
  return bar(step, "pale", from / all, (to - from) / all, `From ${duration(from)} to ${duration(to)}`);
}

function effort(step, most) {
  const time = step.status === "finished" ? !isFused(step) && duration(work(step)) : badge(step.status);
  if (isFused(step)) return [h("span.faint", `timed with ${ownName(step.fused_into)}`), time];
  return [work(step) > 0 && bar(step, "solid", 0, work(step) / most), time];
}
