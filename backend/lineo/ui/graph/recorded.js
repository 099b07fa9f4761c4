// The nodes of a diagram, from a job's steps: those, their files, and the jobs that made the files.

import { bytes, counted, duration } from "../words.js";

const MOST_FILES = 5; // in a group that is unfolded

export const ownName = (id) => id.split("/").at(-1);
export const isFused = (step) => (step.fused_into ?? step.node_id) !== step.node_id;

export function recordedNodes({ steps }) {
  const most = Math.max(...steps.map((step) => step.compute_seconds ?? 0)) || 1;
  const byId = new Map(steps.map((step) => [step.node_id, stepNode(step, most)]));
  const jobs = new Map();
  const nodes = [];

  function jobNode(id) {
    if (!jobs.has(id)) jobs.set(id, { kind: "job", title: "Earlier job", note: id, sources: [] });
    return jobs.get(id);
  }

  for (const node of byId.values()) {
    const { step } = node;
    node.parent = byId.get(step.parent);
    node.sources = step.sources.map((id) => byId.get(id));
    if (step.inputs.length) {
      const makers = [...new Set(step.inputs.map((file) => file.job_id))].filter(Boolean).map(jobNode);
      const group = fileNodes("input", step.inputs, node, makers);
      node.sources.push(group.at(-1));
      nodes.push(...group);
    }
    nodes.push(node);
    if (step.outputs.length) nodes.push(...fileNodes("output", step.outputs, node, [node]));
  }
  return [...jobs.values(), ...nodes];
}

function stepNode(step, most) {
  const isTimed = step.status === "finished" && !isFused(step);
  const subject = [step.arguments.id, step.arguments.format, step.arguments.dimension].find(
    (each) => typeof each === "string",
  );
  const state = { finished: "fused", error: "failed" }[step.status] ?? step.status;
  return {
    kind: "step",
    step,
    id: step.node_id,
    title: step.process_id,
    subject,
    note: ownName(step.node_id),
    figure: isTimed ? duration(step.compute_seconds ?? 0) : state,
    share: (step.compute_seconds ?? 0) / most,
    status: step.status,
  };
}

/** The group comes last. */
function fileNodes(kind, files, { step, parent }, sources) {
  const made = (own, title, more) => {
    const note = bytes(own.reduce((sum, file) => sum + (file.size ?? 0), 0));
    return {
      kind,
      step,
      files: own,
      title: own.length === 1 ? own[0].name : title,
      note,
      sources: [],
      ...more,
    };
  };
  const group = made(files, counted(files.length, `${kind} file`), { parent, sources });
  if (files.length === 1) return [group];
  const members = files.slice(0, MOST_FILES).map((file) => made([file], "", { parent: group }));
  const rest = files.slice(MOST_FILES);
  if (rest.length) members.push(made(rest, counted(rest.length, "more file"), { parent: group }));
  // In a column, where a row of them would push the rest of the graph aside.
  members.forEach((member, at) => (member.after = members[at - 1]));
  group.after = members.at(-1);
  return [...members, group];
}
