// Buttons with a drawn sign, which needs no font.

import { h, svg } from "../dom.js";
import { button } from "./controls.js";

const PATHS = {
  plus: "M3 8h10M8 3v10",
  minus: "M3 8h10",
  frame: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  left: "M10 3.5 5.5 8l4.5 4.5",
  right: "M6 3.5 10.5 8 6 12.5",
};

export function iconButton(sign, name, onclick, attributes) {
  const icon = svg("svg", { viewBox: "0 0 16 16", width: 16, height: 16 }, svg("path", { d: PATHS[sign] }));
  return button(icon, onclick, {
    class: "icon",
    title: name,
    "aria-label": name,
    "data-key": name,
    ...attributes,
  });
}

/** `zoom` is given a factor. */
export const zoomButtons = (zoom, factor, fit) =>
  h(
    "div.zoom",
    iconButton("plus", "Zoom in", () => zoom(factor)),
    iconButton("minus", "Zoom out", () => zoom(1 / factor)),
    iconButton("frame", "Show all", fit),
  );
