// A new job from a graph that is pasted, uploaded or copied from another job.

import { address } from "../address.js";
import { ApiError, get, path, post, send } from "../api.js";
import { fill, h, succession } from "../dom.js";
import { Diagram } from "../graph/diagram.js";
import { nodeAt, submittedNodes } from "../graph/submitted.js";
import { submission } from "../job/status.js";
import { button, field, task } from "../parts/controls.js";
import { card } from "../parts/lists.js";
import { empty, failure, notice, waiting } from "../parts/states.js";
import { graphEditor, mark, parsed } from "./editor.js";
import { firstTry, loading } from "./stac.js";

let draft = {}; // outlasts a look at another view, and a login that has ended

export const forgetDraft = () => (draft = {});

export async function submit(query, signal) {
  draft = (await template(query, signal)) ?? draft;
  history.replaceState(null, "", "#/submit");
  const title = h("input", { name: "title", value: draft.title });
  const { area, opener } = graphEditor(draft.text, () => run());
  const verdict = h("div.stack", empty("Nothing checked yet", "Check finds faults without reading a pixel."));
  const nextSignal = succession(signal);
  const keep = () => (draft = { title: title.value, text: area.value });

  async function run(then) {
    const signal = nextSignal();
    keep();
    fill(verdict, waiting("Checking…"));
    try {
      const body = parsed(area.value);
      const { errors } = await post("validation", body.process, signal);
      if (then && !errors.length) await create({ ...body, title: title.value.trim() || body.title }, then);
      else fill(verdict, findings(body.process, errors, area, signal));
    } catch (error) {
      if (!signal.aborted) fill(verdict, failure(error));
    }
    verdict.firstChild.scrollIntoView({ block: "nearest" });
  }

  const buttons = [
    task("Check", () => run()),
    task("Save", () => run("save")),
    task("Start", () => run("start"), { class: "primary" }),
  ];
  const form = h(
    "section.card.stack",
    { oninput: keep },
    field("Title (optional)", title),
    field("Process graph", area),
    h("div.row", opener, h("span.gap"), h("div.row", buttons)),
  );
  if (draft.text) run();
  return [h("div.heading", h("h1", "New job")), h("div.split.even", form, card(null, verdict))];
}

async function create(body, then) {
  const id = (await send("POST", "jobs", { body })).headers.get("OpenEO-Identifier");
  try {
    if (then === "start") await send("POST", path`jobs/${id}/results`);
  } catch (error) {
    throw new ApiError(error.code, `The job is saved among your jobs, but did not start. ${error.message}`);
  }
  forgetDraft();
  document.querySelector("main .split").inert = true; // the job's view may take a moment to come
  location.hash = address(["jobs", id]);
}

async function template(query, signal) {
  if (query.has("job")) return submission(query.get("job"), signal);
  if (!query.has("collection")) return null;
  const stac = await get(path`collections/${query.get("collection")}`, { signal });
  return { text: JSON.stringify(loading(stac, firstTry(stac)), null, 2) };
}

function findings(process, errors, area, signal) {
  const nodes = submittedNodes(process, errors);
  const diagram = new Diagram(nodes, signal, (node) => node && mark(area, node.path));
  const faults = errors.map((error) => {
    const node = nodeAt(nodes, error.node_id);
    function show() {
      area.focus();
      diagram.select(node);
    }
    return notice("error", h("span", error.message), node && button("Show", show));
  });
  diagram.select(nodes.find((node) => node.status === "error"));
  return [
    faults.length ? faults : notice("good", "The graph has no faults."),
    nodes.length > 0 && diagram.element,
  ];
}
