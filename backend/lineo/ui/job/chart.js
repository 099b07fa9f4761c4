// A vector cube's values: a line for each feature if it has dates, and else a bar.

import { fill, h, svg, whenSized } from "../dom.js";
import { select } from "../parts/controls.js";
import { card, folded, table } from "../parts/lists.js";
import { empty, notice } from "../parts/states.js";
import { label, multiples, number, roundStep, whole } from "../words.js";

const COLOURS = 8;
const MOST_LINES = 300;
const MOST_DOTS = 120; // on one line
const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [380, 60, 44, 12, 30];

export function chart(data, signal) {
  const place = h("div.stack");
  const count = data.dates.length > 1 ? Math.min(data.features.length, MOST_LINES) : data.features.length;
  const chosen = new Set(Array(Math.min(count, COLOURS)).keys());
  let redraw = () => {};

  function show(at) {
    const rows = data.values[at].slice(0, count);
    redraw = () => {};
    if (!rows.flat().some((value) => value !== null)) return fill(place, empty("All values are no-data"));
    if (data.dates.length <= 1) return fill(place, bars(data.features, rows.flat(), data.series[at]));
    const drawing = h("div");
    redraw = () => drawing.clientWidth && fill(drawing, lines(data, rows, chosen, drawing.clientWidth));
    fill(place, drawing, legend(data.features.slice(0, count), chosen, redraw), numbers(data, rows));
    redraw();
  }

  show(0);
  whenSized(place, signal, () => redraw());
  const options = data.series.map((name, at) => [at, name]);
  const part = `These are the first ${whole(count)} of ${whole(data.feature_count)} features.`;
  return card(
    null,
    options.length > 1 && h("div.toolbar", select("Band", options, 0, show)),
    count < data.feature_count && notice("warning", part),
    place,
  );
}

function span(values) {
  const known = values.filter((value) => value !== null);
  return [known.reduce((a, b) => Math.min(a, b)), known.reduce((a, b) => Math.max(a, b))];
}

function bars(names, values, series) {
  const [low, high] = span([0, ...values]);
  const share = (value) => `${(100 * value) / (high - low || 1)}%`;
  const bar = (value) =>
    h("i", { style: { left: share(Math.min(value, 0) - low), width: share(Math.abs(value)) } });
  const cells = (at) => [
    names[at],
    values[at] !== null && h("div.track", bar(values[at])),
    number(values[at]),
  ];
  const columns = { Feature: "name", [series === "var" ? " " : `${series} `]: "wide", Value: "number" };
  return table(columns, [...values.keys()], cells, 25);
}

/** In years, with twelve months of 31 days, so that the dates of any calendar are in order. */
function instant(date) {
  const [year, month, day, hour = 0, minute = 0, second = 0] = date.match(/^-?\d+|\d+/g).map(Number);
  return year + (month - 1 + (day - 1 + (hour + (minute + second / 60) / 60) / 24) / 31) / 12;
}

const colour = (at) => ({ "--colour": `var(--series-${at % COLOURS})` });

function lines({ dates, features }, rows, chosen, width) {
  const [least, most] = span(rows.flat());
  const margin = (most - least) / 20 || Math.abs(most) / 10 || 1;
  const [low, high] = [least - margin, most + margin];
  const times = dates.map(instant);
  const [start, end] = span(times);
  const x = (at) => LEFT + ((times[at] - start) / (end - start || 1)) * (width - LEFT - RIGHT);
  const y = (value) => TOP + ((high - value) / (high - low)) * (HEIGHT - TOP - BOTTOM);

  function line(at) {
    const row = rows[at];
    const isLone = (t) => (row[t - 1] ?? null) === null && (row[t + 1] ?? null) === null;
    const d = row.map((value, t) =>
      value === null ? "" : `${row[t - 1] == null ? "M" : "L"}${x(t)},${y(value)}`,
    );
    const dot = (value, t) =>
      value !== null &&
      ((chosen.has(at) && row.length <= MOST_DOTS) || isLone(t)) &&
      svg(
        "circle",
        { cx: x(t), cy: y(value), r: 3 },
        svg("title", `${features[at]}, ${label(dates[t])}: ${number(value)}`),
      );
    const look = { class: chosen.has(at) ? "line chosen" : "line", style: colour(at) };
    return svg("g", look, svg("path", { d: d.join("") }, svg("title", features[at])), row.map(dot));
  }

  const level = (value) => [
    svg("line", { x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, value),
  ];
  let taken = -Infinity;
  function date(text, at) {
    if (x(at) - taken < 8 * label(text).length + 8) return null;
    taken = x(at);
    return svg("text", { x: taken, y: HEIGHT - 8, "text-anchor": "middle" }, label(text));
  }
  const order = [...rows.keys()].sort((a, b) => chosen.has(a) - chosen.has(b));
  const look = {
    width,
    height: HEIGHT,
    role: "img",
    "aria-label": "The values by date. The table below has them too.",
  };
  return svg(
    "svg.chart",
    look,
    multiples(roundStep((high - low) / 7), low, high).map(level),
    dates.map(date),
    order.map(line),
  );
}

function legend(names, chosen, redraw) {
  function toggle(at) {
    if (!chosen.delete(at)) chosen.add(at);
    redraw();
  }
  const box = (at) => h("input", { type: "checkbox", checked: chosen.has(at), onchange: () => toggle(at) });
  return h(
    "div.row.keys",
    names.map((name, at) => h("label", { style: colour(at) }, box(at), name)),
  );
}

function numbers({ dates, features }, rows) {
  const places = rows.flatMap((row, at) => row.map((_, t) => [at, t]));
  const cells = ([at, t]) => [features[at], label(dates[t]), number(rows[at][t])];
  return folded("As a table", table({ Feature: "wide", Date: "", Value: "number" }, places, cells));
}
