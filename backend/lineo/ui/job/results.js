// A job's results: a map or a chart of them, and their files.

import { here, remember } from "../address.js";
import { get, linked, local, path, poll, send, server, verbatim } from "../api.js";
import { fill, h, succession } from "../dom.js";
import { boundsOf } from "../map/shapes.js";
import { select } from "../parts/controls.js";
import { card, code } from "../parts/lists.js";
import { empty, later } from "../parts/states.js";
import { isOnMap, ofType } from "../views/stac.js";
import { chart } from "./chart.js";
import { files, provenanceFiles } from "./files.js";
import { raster } from "./raster.js";
import { isActive, isTiled } from "./status.js";
import { tilesOf } from "./tasks.js";

const LARGEST_TEXT = 100_000; // bytes
const REASONS = {
  created: ["Not started", "Start the job, and its results will appear here."],
  queued: ["Waiting for a worker", "The results will appear here by themselves."],
  running: ["Running", "The results will appear here by themselves."],
  error: ["No results", "The job failed. Its provenance shows how far it got."],
  canceled: ["No results", "The job was canceled. Its provenance shows how far it got."],
};

export async function results(job, signal) {
  if (isTiled(job) && job.status !== "created") return tiled(job, signal);
  if (job.status !== "finished") {
    return h("div.stack", card(null, empty(...REASONS[job.status])), provenanceFiles(job));
  }
  const stac = await get(path`jobs/${job.id}/results`, { signal });
  return h("div.stack", viewer(job, stac, signal), files(stac).element, provenanceFiles(job));
}

/** The files come as tasks finish. Once the job has ended, in whatever way, they make one mosaic. */
async function tiled(job, signal) {
  const url = server.root + path`jobs/${job.id}/results?partial=true`;
  const stac = await get(url, { signal });
  const list = files(stac, isActive(job) ? "They appear as tasks finish." : "No task has finished.");
  if (isActive(job)) {
    const refresh = async () => list.update(await get(url, { signal }));
    poll(signal, () => 5, refresh);
    return h("div.stack", h("p.faint", "The map appears when the job ends."), list.element);
  }
  const mosaic = linked(stac, "item").length > 0 && [
    job.status !== "finished" && h("p.faint", "The map and the files are those of the tasks that finished."),
    raster(job, url, signal, { bounds: boundsOf(await tilesOf(job, signal)) }),
  ];
  return h("div.stack", mosaic, list.element, provenanceFiles(job));
}

/** Files that hold one cube between them, such as a GeoTIFF for each date, are shown as one. */
function viewer(job, stac, signal) {
  const names = Object.keys(stac.assets).filter((name) => stac.assets[name].roles?.includes("data"));
  if (!names.length) return null;
  if (ofType(stac, "spatial") && isOnMap(stac) && isLoadable(stac.assets[names[0]])) {
    return raster(job, server.root + path`jobs/${job.id}/results`, signal);
  }
  const [place, nextSignal] = [h("div"), succession(signal)];
  const show = (name) =>
    fill(
      place,
      later(() => oneFile(job, stac, name, nextSignal())),
    );
  const first = names.find((name) => name === here().query.get("file")) ?? names[0];
  function choose(file) {
    remember({ file, at: null, band: null, date: null });
    show(file);
  }
  show(first);
  return [
    names.length > 1 &&
      select(
        "File",
        names.map((name) => [name, name]),
        first,
        choose,
      ),
    place,
  ];
}

const isLoadable = (asset) => /tiff|netcdf|zarr|zip/.test(asset.type);

async function oneFile(job, stac, name, signal) {
  const asset = stac.assets[name];
  if (asset.type === "image/png") return card(null, h("img.result", { src: local(asset.href), alt: name }));
  const link = itemOf(stac, name);
  const cube = link ? (await get(link.href, { signal })).properties : {};
  if (ofType(cube, "spatial") && isOnMap(cube) && isLoadable(asset))
    return raster(job, link.href, signal, { output: name });
  if (ofType(cube, "geometry") && !ofType(cube, "spatial") && asset.bands) {
    return chart(await get(path`jobs/${job.id}/series`, { query: { output: name }, signal }), signal);
  }
  if (/json|^text/.test(asset.type) && asset["file:size"] <= LARGEST_TEXT) {
    const text = await (await send("GET", asset.href, { signal })).text();
    return card(null, code(asset.type.includes("json") ? JSON.stringify(verbatim(text), null, 2) : text));
  }
  return card(
    null,
    empty("Nothing to draw", "This file is neither a raster on the map nor a vector cube with values."),
  );
}

/** An item is named by the start of its files' names. */
function itemOf(stac, name) {
  const stem = (link) =>
    decodeURIComponent(new URL(link.href).pathname.split("/").at(-1)).replace(".stac-item.json", "");
  const fitting = linked(stac, "item").filter((link) => name.startsWith(stem(link)));
  return fitting.sort((a, b) => stem(b).length - stem(a).length)[0];
}
