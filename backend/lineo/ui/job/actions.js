// The buttons that start, cancel and delete a job.

import { path, remove, send } from "../api.js";
import { confirmed, task } from "../parts/controls.js";
import { isActive, isTiled, titleOf } from "./status.js";

/** `act` is given the work to do, whose outcome is "deleted" if the job is gone. */
export function actions(job, act, look = "") {
  const results = path`jobs/${job.id}/results`;
  const name = `“${titleOf(job)}”`;
  const start = () => send("POST", results);

  async function again() {
    const loss = isTiled(job)
      ? "Tasks that are up to date are kept, and the others run. Links to its files stop working."
      : "Its results, log and provenance are replaced, and links to them stop working.";
    if (await confirmed(`Run ${name} again?`, loss, "Run again")) await start();
  }

  async function discard() {
    if (!(await confirmed(`Delete ${name}?`, "Its results, log and provenance go with it.", "Delete")))
      return;
    await remove(path`jobs/${job.id}`);
    return "deleted";
  }

  const make = (key, text, work, kind = "") =>
    task(text, () => act(work), {
      class: `${look} ${kind}`,
      "data-key": `${key} ${job.id}`,
      "aria-label": `${text}: ${titleOf(job)}`,
    });

  const first = isActive(job)
    ? ["Cancel", () => send("DELETE", results)]
    : job.status === "created"
      ? ["Start", start, look ? "" : "primary"]
      : ["Run again", again];
  return [make("run", ...first), make("delete", "Delete", discard, "danger")];
}
