// What differs between two jobs' records.

import { address, here, remember } from "../address.js";
import { get, path } from "../api.js";
import { fill, h, succession } from "../dom.js";
import { select } from "../parts/controls.js";
import { badge, card, table } from "../parts/lists.js";
import { empty, later, notice } from "../parts/states.js";
import { between, bytes, capital, counted, duration, moment, whole } from "../words.js";
import { hasEnded, titleOf } from "./status.js";

const KINDS = {
  Graph: /^(node|result node|parameter|UDF|random)/,
  "Inputs, by checksum": /^input/,
  "Results, by checksum": /^output/,
  Software: /^version/,
};

const BY_TASK = [
  "Tiled jobs are compared task by task",
  "Download a task's provenance under Tiles, and give two records to lineo diff.",
];

export async function compare(job, record, signal) {
  if ("tasks" in record.run) return card(null, empty(...BY_TASK));
  const others = (await get("jobs", { signal })).jobs.filter((each) => each.id !== job.id && hasEnded(each));
  if (!others.length)
    return card(null, empty("Nothing to compare with", "No other job of yours has ended yet."));
  const [place, nextSignal] = [h("div"), succession(signal)];
  const hint = "The nodes, arguments, inputs, versions and results of the two are compared.";

  function show(other) {
    remember({ with: other?.id });
    const signal = nextSignal();
    fill(
      place,
      other ? later(() => comparison(job, record, other, signal)) : empty("Choose a second job", hint),
    );
  }

  const first = others.find((each) => each.id === here().query.get("with"));
  const options = [
    [undefined, "Choose a job…"],
    ...others.map((each) => [each, `${titleOf(each)} (${moment(each.created)})`]),
  ];
  show(first);
  return card(null, h("div.toolbar", select("Compare with", options, first, show)), place);
}

async function comparison(job, record, other, signal) {
  const second = await get(path`jobs/${other.id}/steps`, { signal });
  if ("tasks" in second.run) return empty(...BY_TASK);
  const { differences } = await get(path`jobs/${job.id}/diff/${other.id}`, { signal });
  const [a, b] = [figures(job, record), figures(other, second)];
  const kindOf = ({ subject }) => Object.keys(KINDS).find((kind) => KINDS[kind].test(subject)) ?? "Outcome";
  const side = (text) => (text === null ? h("span.faint", "Not there") : h("code", text));
  const cells = ({ subject, first, second }) => [capital(subject), side(first), side(second)];
  const columns = (heading) => ({ [heading]: "", "This job": "", "The other": "" });
  const group = ([kind, rows]) =>
    table(columns(`${kind}: ${counted(rows.length, "difference")}`), rows, cells, 15);
  return h(
    "div.stack.comparison",
    differences.length
      ? [...Map.groupBy(differences, kindOf)].map(group)
      : notice("good", "The two are equivalent: the same graph, inputs, versions and results."),
    table(columns("Side by side"), Object.keys(a), (name) => [name, a[name], b[name]]),
  );
}

function figures(job, { run, steps }) {
  function files(key) {
    const sizes = [
      ...new Map(steps.flatMap((step) => step[key]).map((file) => [file.location, file.size ?? 0])).values(),
    ];
    return `${counted(sizes.length, "file")}, ${bytes(sizes.reduce((sum, size) => sum + size, 0))}`;
  }
  return {
    Job: h("a", { href: address(["jobs", job.id]) }, titleOf(job)),
    Status: badge(run.status),
    Started: moment(run.start),
    Took: duration(between(run.start, run.end)),
    Nodes: whole(steps.length),
    Read: files("inputs"),
    Wrote: files("outputs"),
  };
}
