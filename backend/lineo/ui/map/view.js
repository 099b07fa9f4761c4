// A map that pans and zooms. It has no base map, since the page asks no other host: a graticule stands in.

import { fill, h, whenSized } from "../dom.js";
import { zoomButtons } from "../parts/icons.js";
import { listen } from "./gestures.js";
import { graticule, scaleBar } from "./graticule.js";
import { corners, unproject } from "./mercator.js";

const LAYERS = ["lines", "data", "outline", "labels", "pin"]; // from the bottom up
const [LEAST_SCALE, MOST_SCALE] = [128, 2 ** 31]; // the world's width, in pixels
const KEYS = "Map. Arrow keys move it, and plus and minus zoom.";

export class MapView {
  x = 0.5; // the middle
  y = 0.5;
  scale = LEAST_SCALE;
  #layers = {};
  #isMoved = false; // until it is, the map fits its bounds at any size
  #frame = 0;

  /** `onpick` gets the longitude and latitude of a click. A `still` map is only a picture. */
  constructor(bounds, signal, { onpick, still = false } = {}) {
    Object.assign(this, { bounds, still });
    const help = onpick ? `${KEYS} Enter picks its middle.` : KEYS;
    this.canvas = h("canvas", !still && { tabindex: 0, role: "application", "aria-label": help });
    this.message = h("div.message", { role: "status" });
    this.element = h("div.map", { "data-picks": Boolean(onpick) }, this.canvas);
    whenSized(this.element, signal, () => this.#paint());
    this.scheme = matchMedia("(prefers-color-scheme: dark)");
    this.scheme.addEventListener("change", () => this.redraw(), { signal });
    if (still) return;
    const fit = () => this.fit(this.bounds);
    this.element.append(
      zoomButtons((factor) => this.zoom(factor), 2, fit),
      this.message,
    );
    this.#layers = graticule();
    this.#layers.labels = [this.#layers.labels, scaleBar];
    listen(this, (point) => this.bounds && onpick?.(this.degrees(point)));
  }

  /** A layer has `draw(context, map)`. */
  set(name, layer) {
    this.#layers[name] = layer;
    this.redraw();
  }

  say(...content) {
    fill(this.message, content);
  }

  fit(bounds) {
    [this.bounds, this.#isMoved] = [bounds, false];
    this.redraw();
  }

  pan(right, down) {
    this.#isMoved = true;
    this.x -= right / this.scale;
    this.y = Math.max(Math.min(this.y - down / this.scale, 1), 0);
    this.redraw();
  }

  zoom(factor, [left, top] = [this.width / 2, this.height / 2]) {
    this.pan(this.width / 2 - left, this.height / 2 - top);
    this.scale = Math.max(Math.min(this.scale * factor, MOST_SCALE), LEAST_SCALE);
    this.pan(left - this.width / 2, top - this.height / 2);
  }

  toScreen = ([x, y]) => [
    (x - this.x) * this.scale + this.width / 2,
    (y - this.y) * this.scale + this.height / 2,
  ];
  toWorld = ([x, y]) => [
    this.x + (x - this.width / 2) / this.scale,
    this.y + (y - this.height / 2) / this.scale,
  ];

  degrees(point) {
    const [x, y] = this.toWorld(point);
    return unproject([x - Math.floor(x), y]);
  }

  colour = (name) => getComputedStyle(this.canvas).getPropertyValue(`--${name}`);

  redraw() {
    if (!this.#frame) this.#frame = requestAnimationFrame(() => this.#paint());
  }

  #fitBounds() {
    const [left, top, right, bottom] = corners(this.bounds);
    const scale =
      (this.still ? 0.9 : 0.92) * Math.min(this.width / (right - left), this.height / (bottom - top));
    this.scale = Math.max(Math.min(scale, right > left || bottom > top ? MOST_SCALE : 2 ** 22), LEAST_SCALE);
    [this.x, this.y] = [(left + right) / 2, (top + bottom) / 2];
  }

  #paint() {
    this.#frame = 0;
    [this.width, this.height] = [this.element.clientWidth, this.element.clientHeight];
    if (!this.width || !this.bounds) return;
    if (!this.#isMoved) this.#fitBounds();
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `11px ${getComputedStyle(this.canvas).fontFamily}`;
    for (const layer of LAYERS.flatMap((name) => this.#layers[name] ?? [])) {
      context.save();
      layer.draw(context, this);
      context.restore();
    }
  }
}
