// A graph on a map, with its legend and a choice of band, date and colours.

import { here, remember } from "../address.js";
import { post } from "../api.js";
import { h, refill, succession } from "../dom.js";
import { button, select } from "../parts/controls.js";
import { iconButton } from "../parts/icons.js";
import { failure, waiting } from "../parts/states.js";
import { label, number, UNNAMED } from "../words.js";
import { SIZE, Tiles } from "./tiles.js";

const COLOURS = {
  viridis: "Viridis",
  magma: "Magma",
  Blues: "Blues",
  RdYlGn: "Red to green",
  RdBu: "Red to blue",
  gray: "Grey",
};

/** `shown` has the `date`, and the `band` unless there are three. `onchange` is called once it has. */
export function preview(process, map, signal, onchange) {
  const [toolbar, legend] = [h("div.toolbar", waiting("Opening the map…")), h("div.legend")];
  const nextSignal = succession(signal);
  const { band, date, colours } = Object.fromEntries(here().query);
  const wanted = { band, date, colours, labels: new Map() };
  const layer = { element: h("div", toolbar, map.element, legend), shown: {} };
  let first; // what is shown by default, and all that there is to choose from

  async function show(changes) {
    const signal = nextSignal();
    Object.assign(wanted, changes);
    remember({ band: wanted.band, date: wanted.date, colours: wanted.colours });
    map.element.ariaBusy = true;
    try {
      first ??= await post("preview", { process, configuration: { tile_size: SIZE } }, signal);
      const body = request(process, wanted, first.dimensions);
      const isDefault =
        body.process === process && Object.values(body.configuration).filter(Boolean).length === 1;
      const found = isDefault ? first : await post("preview", body, signal);
      if (!map.bounds) map.fit(found.bounds);
      map.set("data", new Tiles(body, found.bounds, map, signal));
      const shown = shownBy(found);
      refill(toolbar, choices(first, shown, wanted, show));
      refill(legend, key(found, wanted, show));
      const isNew = !changes || shown.band !== layer.shown.band || shown.date !== layer.shown.date;
      layer.shown = shown;
      if (isNew) onchange?.();
    } catch (error) {
      if (signal.aborted) return;
      map.element.ariaBusy = false;
      refill(
        first ? legend : toolbar,
        failure(error, () => show(changes)),
      );
    }
  }

  show();
  return layer;
}

const ofType = (dimensions, type) => dimensions.find((each) => each.type === type);

/** A choice that the cube lacks, as from an old link, is passed over. */
function request(process, { band, date, colours, range, labels }, dimensions) {
  const has = (type, chosen) => ofType(dimensions, type)?.labels.includes(chosen);
  const configuration = {
    bands: has("bands", band) ? [band] : undefined,
    date: has("temporal", date) ? date : undefined,
    colormap: Object.hasOwn(COLOURS, colours) ? colours : undefined,
    range,
    tile_size: SIZE,
  };
  return { process: [...labels].reduce(narrowed, process), configuration };
}

/** A map shows the first label of any other dimension, so the graph keeps only the one that is wanted. */
function narrowed({ process_graph: nodes }, [dimension, y]) {
  const [last, node] = Object.entries(nodes).find(([, each]) => each.result);
  const equals = { process_id: "eq", arguments: { x: { from_parameter: "value" }, y }, result: true };
  const given = { data: { from_node: last }, dimension, condition: { process_graph: { equals } } };
  const filter = { process_id: "filter_labels", arguments: given, result: true };
  return { process_graph: { ...nodes, [last]: { ...node, result: false }, [`${last}+`]: filter } };
}

function shownBy({ dimensions, labels }) {
  const [bands, dates] = ["bands", "temporal"].map((type) => labels[ofType(dimensions, type)?.name] ?? []);
  return { band: bands.length === 1 ? bands[0] : undefined, date: dates[0] };
}

function choices(first, shown, wanted, show) {
  const pairs = (labels) => labels.map((each) => [each, label(each)]);
  return first.dimensions.map((dimension) => {
    const { name, labels } = dimension;
    if (dimension === ofType(first.dimensions, "bands")) {
      if (labels.join() === UNNAMED) return null;
      const three =
        first.labels[name].length === 3 ? [[undefined, `Colour (${first.labels[name].join(", ")})`]] : [];
      return select("Band", [...three, ...pairs(labels)], shown.band, (band) =>
        show({ band, range: undefined }),
      );
    }
    if (dimension !== ofType(first.dimensions, "temporal")) {
      return select(name, pairs(labels), wanted.labels.get(name), (chosen) =>
        show({ labels: wanted.labels.set(name, chosen) }),
      );
    }
    const step = (sign, text, by) => {
      const date = labels[labels.indexOf(shown.date) + by];
      return iconButton(sign, text, () => date && show({ date }), { "aria-disabled": !date });
    };
    const list = select("Date", pairs(labels), shown.date, (date) => show({ date }));
    return h(
      "div.row.tight",
      list,
      labels.length > 1 && [step("left", "Earlier date", -1), step("right", "Later date", 1)],
    );
  });
}

/** The legend, whose ends can be typed over. */
function key({ range, colors, labels }, wanted, show) {
  const three = Object.values(labels).find((each) => each.length === 3);
  const ends = ["Lowest value", "Highest value"].map((name, at) =>
    h("input", {
      type: "number",
      step: "any",
      value: number(range[at], 4),
      "aria-label": name,
      "data-key": name,
      onchange,
    }),
  );
  function onchange({ target }) {
    const [low, high] = ends.map((input) => input.valueAsNumber);
    for (const input of ends)
      input.setCustomValidity(low < high ? "" : "The lowest value must be below the highest.");
    if (target.reportValidity()) show({ range: [low, high] });
  }
  const ramp = h("div.ramp", {
    style: { background: `linear-gradient(to right, ${three ? "#000, #fff" : colors})` },
  });
  return [
    h("div.scale", ends[0], ramp, ends[1]),
    wanted.range && button("Automatic", () => show({ range: undefined }), { class: "quiet" }),
    three
      ? h("span.faint", `Red is ${three[0]}, green ${three[1]} and blue ${three[2]}.`)
      : select("Colours", Object.entries(COLOURS), wanted.colours, (colours) => show({ colours })),
  ];
}
