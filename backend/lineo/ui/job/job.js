// One job: its state, which keeps itself current, and a tab for each way to look at it.

import { address, nodeAddress } from "../address.js";
import { get, linked, path, poll, PROVENANCE } from "../api.js";
import { fill, h, refill, succession } from "../dom.js";
import { badge, card, code } from "../parts/lists.js";
import { empty, failure, later, notice } from "../parts/states.js";
import { bytes, duration, moment } from "../words.js";
import { actions } from "./actions.js";
import { compare } from "./compare.js";
import { logs } from "./logs.js";
import { provenance } from "./provenance.js";
import { results } from "./results.js";
import { hasEnded, isActive, isTiled, progress, submission, titleOf } from "./status.js";
import { tasks } from "./tasks.js";
import { timeline } from "./timeline.js";

const TABS = {
  tiles: ["Tiles", tasks],
  results: ["Results", results],
  provenance: ["Provenance", withRecord(provenance)],
  timeline: ["Timeline", withRecord(timeline)],
  log: ["Log", logs],
  process: ["Process", async (job, signal) => card(null, code((await submission(job.id, signal)).text))],
  compare: ["Compare", withRecord(compare)],
};

export async function job(id, tab, signal) {
  const [head, problem, tabs, body] = [h("div"), h("div"), h("nav.tabs", { "aria-label": "Job" }), h("div")];
  const nextSignal = succession(signal);
  const seen = {};
  let current;

  async function refresh() {
    current = await get(path`jobs/${id}`, { signal });
    const changed = (key, ...values) => seen[key] !== (seen[key] = JSON.stringify(values));
    const { status, title, description, progress, queued } = current;
    if (changed("head", status, title, description, progress, queued)) refill(head, heading(current, act));
    if (changed("body", status, queued, isTiled(current))) showTab(nextSignal());
  }

  function showTab(signal) {
    const names = Object.keys(TABS).filter((name) => name !== "tiles" || isTiled(current));
    const usual =
      names[0] === "results" && hasEnded(current) && current.status !== "finished" ? "provenance" : names[0];
    const chosen = names.includes(tab) ? tab : usual;
    const link = (name) =>
      h("a", { href: address(["jobs", id, name]), "aria-current": name === chosen && "page" }, TABS[name][0]);
    refill(tabs, names.map(link));
    fill(problem, current.status === "error" && later(() => cause(id, signal)));
    fill(
      body,
      later(() => TABS[chosen][1](current, signal)),
    );
  }

  async function act(work) {
    try {
      if ((await work()) === "deleted") location.hash = "#/jobs";
      else await refresh();
    } catch (error) {
      fill(problem, failure(error));
    }
  }

  function gone(error) {
    if (error.code !== "JobNotFound") throw error;
    dispatchEvent(new Event("hashchange"));
  }

  await refresh();
  poll(
    signal,
    () => (isActive(current) ? 0.7 : 10),
    () => refresh().catch(gone),
  );
  return [h("a.back", { href: "#/jobs" }, "Jobs"), head, problem, tabs, body];
}

function heading(job, act) {
  const { duration: took, memory } = job.usage ?? {};
  const copy = h("a.button", { href: address(["submit"], { job: job.id }) }, "Edit a copy");
  const notes = [
    h("code", job.id),
    job.started ? `Started ${moment(job.started)}` : `Created ${moment(job.created)}`,
    took && `Took ${duration(took.value)}`,
    memory && `${bytes(memory.value)} of memory`,
  ];
  return [
    h("div.heading", h("h1", titleOf(job)), h("div.row", copy, actions(job, act))),
    h(
      "div.row.notes",
      h("span", { role: "status" }, badge(job.status)),
      progress(job),
      notes.map((note) => note && h("span.faint", note)),
    ),
    job.description && h("p.prose", job.description),
  ];
}

async function cause(id, signal) {
  const entry = (await get(path`jobs/${id}/logs`, { query: { level: "error" }, signal })).logs.at(-1);
  const node = entry?.path?.[0]?.node_id;
  const link = node && h("a", { href: nodeAddress(id, node) }, "Show the node");
  return (
    entry && notice("error", h("span", entry.code && h("strong", `${entry.code}: `), entry.message), link)
  );
}

function withRecord(view) {
  return async (job, signal) => {
    if (linked(job, PROVENANCE).length)
      return view(job, await get(path`jobs/${job.id}/steps`, { signal }), signal);
    const advice = hasEnded(job)
      ? "This run left no record."
      : "A job has it once it finishes, fails or is canceled.";
    return card(null, empty("No provenance yet", advice));
  };
}
