// The tiles of a production job, by status.

import { get, linked, path, poll } from "../api.js";
import { fill, h } from "../dom.js";
import { areas, boundsOf, holds } from "../map/shapes.js";
import { MapView } from "../map/view.js";
import { button, select } from "../parts/controls.js";
import { badge, card, table } from "../parts/lists.js";
import { empty, later } from "../parts/states.js";
import { counted, whole } from "../words.js";
import { download } from "./files.js";
import { isActive } from "./status.js";

const STATUSES = ["failed", "pending", "finished"]; // a tile shows the first that any task has
const HINT = "Click a tile to see its periods, and then a period to get its files and its own provenance.";

export const tilesOf = async (job, signal) => (await get(linked(job, "tasks")[0].href, { signal })).features;

export async function tasks(job, signal) {
  const [counts, chosen, failures] = [h("div.row.counts"), h("div"), h("div")];
  const shown = { tiles: await tilesOf(job, signal), period: null, place: null };
  if (!shown.tiles.length) return card(null, empty("No tiles", "Nothing has been planned for this job."));
  const map = new MapView(boundsOf(shown.tiles), signal, { onpick: (place) => draw({ place }) });

  function draw(changes) {
    const { tiles, period, place } = Object.assign(shown, changes);
    const own = (tile) => tile.properties.tasks.filter((task) => period === null || task.period === period);
    const statusOf = (tile) => STATUSES.find((status) => own(tile).some((task) => task.status === status));
    const groups = Map.groupBy(tiles.flatMap(own), (task) => task.status);
    const count = (status) => badge(status, `${whole(groups.get(status)?.length ?? 0)} ${status}`);
    const tile = place && tiles.find((each) => holds(each, place));
    map.set("data", areas(tiles, statusOf, tile));
    fill(counts, STATUSES.map(count));
    // Files that the user has opened stay, unless this tile's tasks have changed.
    if (shown.described !== (shown.described = JSON.stringify(tile?.properties ?? null)))
      fill(chosen, tile ? periods(tile.properties, job, signal) : h("p.faint", HINT));
    fill(failures, failed(groups.get("failed") ?? []));
  }

  async function refresh() {
    const tiles = await tilesOf(job, signal);
    if (JSON.stringify(tiles) !== JSON.stringify(shown.tiles)) draw({ tiles });
  }

  const names = new Set(shown.tiles.flatMap((tile) => tile.properties.tasks.map((task) => task.period)));
  const options = [[null, "All"], ...[...names].sort().map((name) => [name, name])];
  const toolbar = h(
    "div.toolbar",
    select("Period", options, null, (period) => draw({ period })),
    counts,
  );
  draw();
  if (isActive(job)) poll(signal, () => 2, refresh);
  return h("div.split", card(null, toolbar, map.element), h("aside.card.panel.stack", chosen, failures));
}

function periods({ tile, tasks }, job, signal) {
  const place = h("div.task-files", { "aria-live": "polite" });
  const open = (task) =>
    fill(
      place,
      later(() => filesOf(task, job, signal)),
    );
  const cells = (task) => [
    task.status === "finished" ? button(task.period, () => open(task), { class: "link" }) : task.period,
    badge(task.status),
  ];
  return [h("h2", `Tile ${tile}`), table({ Period: "wide", Status: "" }, tasks, cells, 12), place];
}

/** The task's item lists them, with its own provenance. */
async function filesOf(task, job, signal) {
  const stac = await get(path`jobs/${job.id}/results`, { query: { partial: true }, signal });
  const ending = `_${task.id.slice(0, task.id.lastIndexOf("/")).replace("/", "")}_${task.period}.stac-item.json?`;
  const link = linked(stac, "item").find(({ href }) => href.includes(ending));
  if (!link) return h("p.faint", "Its files are not listed yet.");
  const { assets } = await get(link.href, { signal });
  const all = [...Object.values(assets), { href: link.href, title: "STAC item" }];
  return table({ [`Files of ${task.period}`]: "wide" }, all, (each) => [download(each.href, each.title)], 12);
}

function failed(all) {
  if (!all.length) return [h("h2", "Failures"), h("p.faint", "No task has failed.")];
  const cells = (task) => [[h("code", task.id), h("div.faint.prose", task.error)]];
  return [h("h2", counted(all.length, "failure")), table({ "Task and reason": "wide" }, all, cells, 20)];
}
