// One collection: a quick look, its facts, and code to load it.

import { address } from "../address.js";
import { get, local, linked, path } from "../api.js";
import { fill, h } from "../dom.js";
import { preview } from "../map/preview.js";
import { footprint } from "../map/shapes.js";
import { MapView } from "../map/view.js";
import { button } from "../parts/controls.js";
import { card, code, facts, folded, table } from "../parts/lists.js";
import { empty } from "../parts/states.js";
import { latitude, longitude } from "../words.js";
import { grid, isElsewhere, isOnMap, loading, ofType, period, snippet, system } from "./stac.js";

export async function collection(id, signal) {
  const stac = await get(path`collections/${id}`, { signal });
  const links = [
    h("a.button", { href: local(linked(stac, "self")[0].href), target: "_blank" }, "STAC"),
    h("a.button.primary", { href: address(["submit"], { collection: id }) }, "New job from this"),
  ];
  return [
    h("a.back", { href: "#/collections" }, "Collections"),
    h("div.heading", h("h1", stac.title ?? id), h("div.row", links)),
    h(
      "div.split",
      card(null, quickLook(stac, signal)),
      h(
        "div.stack",
        card("About", h("p.prose", stac.description), about(stac)),
        card("In Python", code(snippet(stac))),
      ),
    ),
    stac.summaries?.bands && card("Bands", bands(stac.summaries.bands)),
  ];
}

function quickLook(stac, signal) {
  if (!isOnMap(stac)) return empty("Not on the map", "The collection has no coordinate reference system.");
  const [bounds] = stac.extent.spatial.bbox;
  const map = new MapView(bounds, signal);
  map.set("outline", footprint(bounds));
  const show = () => preview(loading(stac), map, signal).element;
  if (!isElsewhere(stac)) return show();
  const offer = [
    button("Draw a quick look", () => fill(place, show())),
    h("span.faint", "This may fetch data from another server."),
  ];
  const place = h("div", h("div.toolbar", offer), map.element);
  return place;
}

function about(stac) {
  const [west, south, east, north] = stac.extent.spatial.bbox[0];
  const crs = system(stac);
  return facts({
    Id: h("code", stac.id),
    Dates: period(stac),
    Footprint: isOnMap(stac) && [
      h("div", `${longitude(west, 3)} to ${longitude(east, 3)}`),
      h("div", `${latitude(south, 3)} to ${latitude(north, 3)}`),
    ],
    Grid: grid(stac),
    Geometries: ofType(stac, "geometry")?.geometry_types.join(", "),
    CRS: crs?.length > 40 ? folded("Its own definition", code(crs)) : crs,
    Licence: !["other", "proprietary"].includes(stac.license) && stac.license,
  });
}

function bands(all) {
  const fields = {
    Name: "name",
    "Common name": "eo:common_name",
    "Wavelength (µm)": "eo:center_wavelength",
    Type: "data_type",
    "No-data": "nodata",
    Unit: "unit",
    Scale: "raster:scale",
    Offset: "raster:offset",
  };
  const used = Object.entries(fields).filter(([, key]) => all.some((band) => key in band));
  return table(Object.fromEntries(used.map(([name]) => [name, ""])), all, (band) =>
    used.map(([, key]) => band[key]),
  );
}
