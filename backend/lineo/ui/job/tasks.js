// The tiles of a production job, by status.

import { get, linked, poll } from "../api.js";
import { fill, h, refill } from "../dom.js";
import { areas, boundsOf, holds } from "../map/shapes.js";
import { MapView } from "../map/view.js";
import { select } from "../parts/controls.js";
import { badge, card, table } from "../parts/lists.js";
import { empty } from "../parts/states.js";
import { counted, whole } from "../words.js";
import { isActive } from "./status.js";

const STATUSES = ["failed", "pending", "finished", "empty"]; // a tile shows the first that any task has

export async function tasks(job, signal) {
  const [choice, counts, chosen, failures] = [h("div"), h("div.row.counts"), h("div"), h("div")];
  const load = async () => (await get(linked(job, "tasks")[0].href, { signal })).features;
  let [tiles, period, picked] = [await load(), null, null];
  if (!tiles.length) return card(null, empty("No tiles", "Nothing has been planned for this job."));

  const own = (tile) => tile.properties.tasks.filter((task) => period === null || task.period === period);
  const statusOf = (tile) => STATUSES.find((status) => own(tile).some((task) => task.status === status));
  const pick = (place) => draw((picked = tiles.find((tile) => holds(tile, place))?.properties.tile));
  const map = new MapView(boundsOf(tiles), signal, { onpick: pick });

  function draw() {
    const all = tiles.flatMap(own);
    const having = (status) => all.filter((task) => task.status === status);
    const tile = tiles.find((each) => each.properties.tile === picked);
    map.set("data", areas(tiles, statusOf, tile));
    fill(
      counts,
      STATUSES.map((status) => badge(status, `${whole(having(status).length)} ${status}`)),
    );
    fill(
      chosen,
      tile ? [h("h2", `Tile ${picked}`), periods(tile)] : h("p.faint", "Click a tile to see its periods."),
    );
    fill(failures, failed(having("failed")));
  }

  async function refresh() {
    const fresh = await load();
    if (JSON.stringify(fresh) !== JSON.stringify(tiles)) draw((tiles = fresh));
  }

  const names = [...new Set(tiles.flatMap(own).map((task) => task.period))].sort();
  const options = [[null, "All"], ...names.map((name) => [name, name])];
  refill(
    choice,
    select("Period", options, null, (name) => draw((period = name))),
  );
  draw();
  if (isActive(job)) poll(signal, () => 2, refresh);
  return h(
    "div.split",
    card(null, h("div.toolbar", choice, counts), map.element),
    h("aside.card.panel.stack", chosen, failures),
  );
}

const periods = (tile) =>
  table(
    { Period: "wide", Status: "" },
    tile.properties.tasks,
    (task) => [task.period, badge(task.status)],
    12,
  );

function failed(all) {
  if (!all.length) return [h("h2", "Failures"), h("p.faint", "No task has failed.")];
  const cells = (task) => [[h("code", task.id), h("div.faint.prose", task.error)]];
  return [h("h2", counted(all.length, "failure")), table({ "Task and reason": "wide" }, all, cells, 20)];
}
