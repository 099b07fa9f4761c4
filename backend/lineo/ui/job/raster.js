// A raster result on a map. A click explains the pixel.

import { here, remember } from "../address.js";
import { get, path } from "../api.js";
import { fill, h, succession } from "../dom.js";
import { isInside } from "../map/mercator.js";
import { preview } from "../map/preview.js";
import { pin } from "../map/shapes.js";
import { MapView } from "../map/view.js";
import { card } from "../parts/lists.js";
import { empty, later } from "../parts/states.js";
import { explanation } from "./explanation.js";

const HINT = [
  "Why does a pixel have its value?",
  "Click it, to see the source pixels behind it and its value after each node.",
  "By keyboard: move the map with the arrow keys, and press Enter.",
];

/** `url` is the STAC of the result, `output` the file if it is one of several, and `bounds` the first view. */
export function raster(job, url, signal, { output, bounds } = {}) {
  const process = { process_graph: { load: { process_id: "load_stac", arguments: { url }, result: true } } };
  const panel = h("aside.card.panel", { "aria-label": "Explanation", "aria-live": "polite" }, empty(...HINT));
  const nextSignal = succession(signal);
  const map = new MapView(bounds, signal, { onpick: (picked) => explain(picked, true) });
  const layer = preview(process, map, signal, () => place && explain(place));
  let place = here().query.get("at")?.split(",").map(Number);

  function explain(picked, isClick) {
    place = picked;
    const [at, signal] = [place.map((degrees) => +degrees.toFixed(9)).join(), nextSignal()];
    const query = { at, output, band: layer.shown.band, time: layer.shown.date };
    remember({ at });
    map.set("pin", pin(place));
    if (!isInside(map.bounds, place)) fill(panel, outside());
    else
      fill(
        panel,
        later(() => answer(job, place, query, signal), "Computing this pixel again…"),
      );
    // On a narrow screen the panel is below the map.
    if (isClick) panel.firstChild.scrollIntoView({ block: "nearest", behavior: "smooth" });
  }

  return h("div.split", card(null, layer.element), panel);
}

const outside = () => empty("No pixel here", "The result does not cover this place. Click on its pixels.");

async function answer(job, place, query, signal) {
  try {
    return explanation(await get(path`jobs/${job.id}/explain`, { query, signal }), place, job);
  } catch (error) {
    // A grid may be turned against the map, and not fill its bounds.
    if (error.message.startsWith("The result has no pixel")) return outside();
    throw error;
  }
}
