// A job's log, by level.

import { here, nodeAddress, remember } from "../address.js";
import { get, path, poll } from "../api.js";
import { fill, h } from "../dom.js";
import { select } from "../parts/controls.js";
import { badge, card, table } from "../parts/lists.js";
import { empty } from "../parts/states.js";
import { capital, moment } from "../words.js";
import { isActive } from "./status.js";

const LEVELS = ["debug", "info", "warning", "error"];
const COLUMNS = { Time: "faint optional", Level: "", Message: "wide prose" };

export async function logs(job, signal) {
  const [list, kept] = [h("div"), LEVELS.slice(LEVELS.indexOf(job.log_level))];
  let level = kept.find((each) => each === here().query.get("level")) ?? kept[0];
  let entries = [];

  async function refresh() {
    const fresh = (await get(path`jobs/${job.id}/logs`, { query: { offset: entries.at(-1)?.id }, signal }))
      .logs;
    entries = entries.concat(fresh);
    if (fresh.length || !list.firstChild) draw();
  }

  function draw() {
    const shown = entries.filter((entry) => LEVELS.indexOf(entry.level) >= LEVELS.indexOf(level));
    const why =
      job.status === "created" ? "The job has not been started." : "There is none at this level or above.";
    fill(
      list,
      shown.length ? table(COLUMNS, shown, (entry) => cells(entry, job), 500) : empty("No entries", why),
    );
  }

  function choose(chosen) {
    level = chosen;
    remember({ level });
    draw();
  }

  await refresh();
  if (isActive(job)) poll(signal, () => 1, refresh);
  const options = kept.map((each) => [each, each === "error" ? "Errors" : `${capital(each)} and above`]);
  return card(null, h("div.toolbar", select("Level", options, level, choose)), list);
}

function cells({ time, level, message, path }, job) {
  const node = path?.[0]?.node_id;
  return [
    h("time", { datetime: time, title: moment(time) }, new Date(time).toLocaleTimeString("en-GB")),
    badge(level, level),
    [message, node && [" ", h("a", { href: nodeAddress(job.id, node) }, "Show the node")]],
  ];
}
