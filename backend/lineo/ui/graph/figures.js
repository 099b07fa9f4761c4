// How a diagram's boxes, frames and arrows look.

import { h, svg } from "../dom.js";
import { button } from "../parts/controls.js";
import { counted } from "../words.js";

/** The sizes that the style sheet gives these boxes. */
export function measured(boxes) {
  const bench = document.body.appendChild(h("div.bench", boxes));
  const sizes = boxes.map((each) => ({ width: each.offsetWidth + 2, height: each.offsetHeight }));
  bench.remove();
  return sizes;
}

export function placed(element, { x, y, width, height }) {
  Object.assign(element.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
  return element;
}

export function box(node, listeners, handle) {
  const face = h(
    "button.face",
    { type: "button", title: node.message ?? node.id ?? node.title, ...listeners },
    h("b", node.title, node.subject && h("span", ` ${node.subject}`)),
    h("small", h("span", node.note), node.figure && h("span", node.figure)),
  );
  const style = { "--share": node.share ?? 0 };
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

export const frame = (place) => placed(h("div.frame"), place);

/** Cubic Bézier curves, and a head at their end. */
export function arrow([start, ...rest]) {
  const [x, y] = rest.at(-1);
  const [fromX, fromY] = [start, ...rest].findLast(([a, b]) => Math.hypot(x - a, y - b) > 3) ?? start;
  const angle = Math.atan2(y - fromY, x - fromX);
  const barb = (turn) => [x - 7 * Math.cos(angle + turn), y - 7 * Math.sin(angle + turn)];
  return svg("path", { d: `M${start}C${rest.join(" ")}M${barb(0.5)}L${x},${y}L${barb(-0.5)}` });
}
