// The list of jobs, which keeps itself current.

import { address } from "../address.js";
import { get, linked, poll } from "../api.js";
import { fill, h, refill } from "../dom.js";
import { actions } from "../job/actions.js";
import { isActive, progress, titleOf } from "../job/status.js";
import { button, mentions, search, select } from "../parts/controls.js";
import { badge, table } from "../parts/lists.js";
import { empty, failure } from "../parts/states.js";
import { ago, duration, moment, whole } from "../words.js";

const PAGE = 100;
const COLUMNS = { Job: "wide", Status: "", Created: "optional", Took: "number optional", Actions: "actions" };
const FILTERS = [
  ["", "Any"],
  ["queued running", "Queued or running"],
  ["finished", "Finished"],
  ["error", "Failed"],
  ["canceled", "Canceled"],
  ["created", "Not started"],
];

export async function jobs(signal) {
  const [list, problem] = [h("section.card.jobs"), h("div")];
  const wanted = { limit: PAGE, text: "", status: "" };
  let [answer, drawn] = [];

  async function refresh() {
    answer = await get("jobs", { query: { limit: wanted.limit }, signal });
    draw();
  }

  function draw(changes) {
    Object.assign(wanted, changes);
    const state = JSON.stringify([answer, wanted, answer.jobs.map((job) => ago(job.created))]);
    if (state === drawn) return;
    drawn = state;
    const shown = answer.jobs.filter((job) => fits(job, wanted));
    const hasOlder = linked(answer, "next").length > 0;
    refill(
      list,
      shown.length ? table(COLUMNS, shown, (job) => cells(job, act), Infinity) : nothing(answer.jobs.length),
      hasOlder && h("div.more", button("Load older jobs", older, { class: "quiet", "data-key": "older" })),
    );
  }

  async function act(work) {
    fill(problem);
    await work()
      .then(refresh)
      .catch((error) => fill(problem, failure(error)));
  }

  const older = () => act(async () => (wanted.limit += PAGE));

  await refresh();
  poll(signal, () => (answer.jobs.some(isActive) ? 1 : 4), refresh);
  const filters = [
    select("Status", FILTERS, "", (status) => draw({ status })),
    search("Find a job", (text) => draw({ text })),
  ];
  return [h("div.heading", h("h1", "Jobs"), h("div.row", filters)), problem, list];
}

const fits = (job, { text, status }) =>
  mentions(`${job.title ?? ""} ${job.id}`, text) && (!status || status.includes(job.status));

const cells = (job, act) => [
  [h("a.title", { href: address(["jobs", job.id]) }, titleOf(job)), h("code.faint.optional", job.id)],
  [badge(job.status), progress(job)],
  h("time", { datetime: job.created, title: moment(job.created) }, ago(job.created)),
  job.usage?.duration && duration(job.usage.duration.value),
  actions(job, act, "quiet"),
];

const nothing = (count) =>
  count
    ? empty("No job matches", `That is of the latest ${whole(count)}. Try other words or another status.`)
    : empty(
        "No jobs yet",
        "Batch jobs from any openEO client appear here as they run.",
        h("a.button.primary", { href: "#/collections" }, "Start from a collection"),
      );
