// The tiles of a production job, by status.

import { get, linked, poll } from "../api.js";
import { fill, h } from "../dom.js";
import { areas, boundsOf, holds } from "../map/shapes.js";
import { MapView } from "../map/view.js";
import { select } from "../parts/controls.js";
import { badge, card, table } from "../parts/lists.js";
import { empty } from "../parts/states.js";
import { counted, whole } from "../words.js";
import { isActive } from "./status.js";

const STATUSES = ["failed", "pending", "finished"]; // a tile shows the first that any task has

export async function tasks(job, signal) {
  const [counts, chosen, failures] = [h("div.row.counts"), h("div"), h("div")];
  const load = async () => (await get(linked(job, "tasks")[0].href, { signal })).features;
  const shown = { tiles: await load(), period: null, place: null };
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
    fill(chosen, tile ? periods(tile.properties) : h("p.faint", "Click a tile to see its periods."));
    fill(failures, failed(groups.get("failed") ?? []));
  }

  async function refresh() {
    const tiles = await load();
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

const periods = ({ tile, tasks }) => [
  h("h2", `Tile ${tile}`),
  table({ Period: "wide", Status: "" }, tasks, (task) => [task.period, badge(task.status)], 12),
];

function failed(all) {
  if (!all.length) return [h("h2", "Failures"), h("p.faint", "No task has failed.")];
  const cells = (task) => [[h("code", task.id), h("div.faint.prose", task.error)]];
  return [h("h2", counted(all.length, "failure")), table({ "Task and reason": "wide" }, all, cells, 20)];
}
