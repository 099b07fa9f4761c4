// The files of a job, each with its signed link.

import { linked, local, PROVENANCE } from "../api.js";
import { fill, h } from "../dom.js";
import { copyButton, mentions, search } from "../parts/controls.js";
import { card, table } from "../parts/lists.js";
import { empty } from "../parts/states.js";
import { bytes, counted, moment, UNNAMED } from "../words.js";

const PAGE = 12;
const COLUMNS = { File: "wide", Bands: "faint optional", Size: "number", "Signed link": "actions" };
const FORMS = {
  "application/json": "PROV-JSON",
  "image/svg+xml": "SVG",
  "image/png": "PNG",
  "text/provenance-notation": "PROV-N",
  "text/turtle": "PROV-O",
  "application/provenance+xml": "PROV-XML",
  "application/zip": "RO-Crate",
};

export const download = (href, text) => h("a", { href: local(href), download: true }, text);

export function files(first, whyNone) {
  const [heading, list, foot] = [h("h2"), h("div"), h("p.faint.foot")];
  const finder = search("Find a file", draw);
  let assets;

  function draw() {
    const shown = assets.filter(([name]) => mentions(name, finder.value));
    const none = assets.length ? empty("No file matches") : empty("No files", whyNone);
    fill(
      list,
      shown.length
        ? table(COLUMNS, shown, cells, Math.max(PAGE, list.querySelectorAll("td.wide").length))
        : none,
    );
  }

  function update(stac) {
    if (Object.keys(stac.assets ?? {}).length === assets?.length) return;
    assets = Object.entries(stac.assets ?? {});
    const size = assets.reduce((sum, [, asset]) => sum + (asset["file:size"] ?? 0), 0);
    const [whole] = linked(stac, "canonical");
    fill(heading, counted(assets.length, "file"), size > 0 && h("span.faint", ` · ${bytes(size)}`));
    fill(
      foot,
      `A link needs no login, and works until ${moment(stac.expires)}. `,
      whole && [
        download(whole.href, "The STAC collection"),
        " lists them all. ",
        copyButton(whole.href, "Copy its link"),
      ],
    );
    finder.hidden = assets.length <= PAGE;
    draw();
  }

  update(first);
  return { update, element: card(null, h("div.heading", heading, finder), list, foot) };
}

function cells([name, asset]) {
  const bands = asset.bands?.map((band) => band.name).filter((band) => band !== UNNAMED) ?? [];
  return [
    download(asset.href, name),
    bands.length > 5 ? counted(bands.length, "band") : bands.join(", "),
    asset["file:size"] != null && bytes(asset["file:size"]),
    copyButton(asset.href, "Copy link"),
  ];
}

export function provenanceFiles(job) {
  const forms = linked(job, PROVENANCE).map((link) => download(link.href, FORMS[link.type] ?? link.type));
  return forms.length > 0 && card(null, h("div.row.forms", h("h2", "Download the provenance"), forms));
}
