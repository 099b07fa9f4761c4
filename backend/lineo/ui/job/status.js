// What several views say about a job.

import { linked, path, send, verbatim } from "../api.js";
import { h } from "../dom.js";

export const isActive = (job) => ["queued", "running"].includes(job.status);
export const hasEnded = (job) => ["finished", "error", "canceled"].includes(job.status);
/** Known once it has been planned, and never of a job in a list. */
export const isTiled = (job) => Boolean(job.links) && linked(job, "tasks").length > 0;
export const titleOf = (job) => job.title?.trim() || "Untitled job";

export const progress = ({ status, progress: value = 0 }) =>
  status === "running" &&
  h("span.progress", h("progress", { max: 100, value, "aria-label": "Progress" }), `${Math.floor(value)}%`);

/** Its title, and the text that would submit it again. */
export async function submission(id, signal) {
  const { title, process, job_options } = verbatim(
    await (await send("GET", path`jobs/${id}`, { signal })).text(),
  );
  return { title, text: JSON.stringify(job_options ? { process, job_options } : process, null, 2) };
}
