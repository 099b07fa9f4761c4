// How a diagram's boxes, frames and arrows look.

import { h, svg } from "../dom.js";
import { button } from "../parts/controls.js";
import { counted } from "../words.js";

const [LEAST_WIDTH, MOST_WIDTH, PADDING, HANDLE] = [130, 260, 26, 36];
const ruler = new OffscreenCanvas(1, 1).getContext("2d");

const pixels = ({ x, y, width, height }) => ({
  left: `${x}px`,
  top: `${y}px`,
  width: `${width}px`,
  height: `${height}px`,
});

/** Wide enough for its words, in the sizes that the style sheet gives them. */
export function sizeOf({ title, subject = "", note, figure = "", files }, hasHandle) {
  const family = getComputedStyle(document.body).fontFamily;
  const measure = (text, font) => Object.assign(ruler, { font: `${font} ${family}` }).measureText(text).width;
  const words = Math.max(
    measure(`${title} ${subject}`, "600 14px"),
    measure(`${note}   ${figure}`, "11.5px"),
  );
  const width = Math.min(Math.max(words + PADDING + (files ? 8 : 0), LEAST_WIDTH), MOST_WIDTH);
  return { width: Math.ceil(width) + HANDLE * hasHandle, height: files ? 40 : 46 };
}

export function box(node, place, listeners, handle) {
  const face = h(
    "button.face",
    { type: "button", title: node.message ?? node.id ?? node.title, ...listeners },
    h("b", node.title, node.subject && h("span", ` ${node.subject}`)),
    h("small", h("span", node.note), node.figure && h("span", node.figure)),
  );
  const style = { ...pixels(place), "--share": node.share ?? 0 };
  return h(
    `div.node.${node.kind}`,
    { style, "data-status": node.status, "data-node": node.id },
    face,
    handle,
  );
}

export function foldHandle(node, children, isOpen, onclick) {
  const count = (node.files ?? children).length;
  const name = `${isOpen ? "Fold" : "Unfold"} ${counted(count, node.files ? "file" : "node")}`;
  return button(isOpen ? "−" : `+${count}`, onclick, {
    class: "fold",
    tabindex: -1,
    title: name,
    "aria-label": name,
  });
}

export const frame = (place) => h("div.frame", { style: pixels(place) });

/** Cubic Bézier curves, and a head at their end. */
export function arrow([start, ...rest]) {
  const [x, y] = rest.at(-1);
  const [fromX, fromY] = [start, ...rest].findLast(([a, b]) => Math.hypot(x - a, y - b) > 3) ?? start;
  const angle = Math.atan2(y - fromY, x - fromX);
  const barb = (turn) => [x - 7 * Math.cos(angle + turn), y - 7 * Math.sin(angle + turn)];
  return svg("path", { d: `M${start}C${rest.join(" ")}M${barb(0.5)}L${x},${y}L${barb(-0.5)}` });
}
