// A window on a large drawing. It scrolls as any element does, and also pans by dragging and zooms.

import { h, whenSized } from "../dom.js";
import { zoomButtons } from "../parts/icons.js";

const MARGIN = 24;
const LEAST_READABLE = 0.75;

export class Viewport {
  #size = { width: 0, height: 0 };
  #scale = null; // until there is both a window and a drawing
  #pending;

  constructor(signal) {
    this.sheet = h("div.sheet");
    this.room = h("div.room", this.sheet);
    this.window = h("div.window", { tabindex: -1, onpointerdown: (event) => this.#drag(event) }, this.room);
    this.window.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    const zoom = (factor) => this.#zoom(this.#scale * factor);
    const fit = () => this.#zoom(Math.min(this.#fitting("width"), this.#fitting("height")));
    this.element = h("div.viewport", this.window, zoomButtons(zoom, 1.25, fit));
    whenSized(this.window, signal, () => this.#scale ?? this.show(this.#size, this.#pending));
  }

  /** For a new drawing. `focus` is a point of it, with the place in the window where that should be. */
  show(size, focus) {
    [this.#size, this.#pending] = [size, focus];
    if (!size.width || !this.window.clientWidth) return;
    this.#scale ??= Math.max(this.#fitting("width"), LEAST_READABLE);
    this.#resize();
    this.place(focus ?? { x: size.width / 2, y: 0 });
  }

  /** Where a point of the drawing is in the window. */
  locate({ x, y }) {
    const [sheet, window] = [this.sheet, this.window].map((each) => each.getBoundingClientRect());
    return {
      left: sheet.left + x * this.#scale - window.left,
      top: sheet.top + y * this.#scale - window.top,
    };
  }

  place({ x, y, left = this.window.clientWidth / 2, top = this.window.clientHeight / 2 }) {
    const now = this.locate({ x, y });
    this.window.scrollBy(now.left - left, now.top - top);
  }

  /** Brings a point to the middle, unless it is well inside the window. */
  reveal(point) {
    const [{ left, top }, { clientWidth, clientHeight }] = [this.locate(point), this.window];
    if (Math.min(left, top, clientWidth - left, clientHeight - top) < 1.5 * MARGIN) this.place(point);
  }

  #fitting(side) {
    const room = side === "width" ? this.window.clientWidth : this.window.clientHeight;
    return Math.min((room - 2 * MARGIN - 1) / this.#size[side], 1);
  }

  #resize() {
    this.sheet.style.scale = this.#scale;
    for (const side of ["width", "height"]) {
      this.sheet.style[side] = `${this.#size[side]}px`;
      this.room.style[side] = `${this.#size[side] * this.#scale}px`;
    }
  }

  #zoom(scale, left = this.window.clientWidth / 2, top = this.window.clientHeight / 2) {
    if (this.#scale === null) return;
    const corner = this.locate({ x: 0, y: 0 });
    const fixed = { x: (left - corner.left) / this.#scale, y: (top - corner.top) / this.#scale, left, top };
    this.#scale = Math.min(Math.max(scale, 0.02), 2);
    this.#resize();
    this.place(fixed);
  }

  /** A pinch on a touchpad comes as a wheel with Ctrl. */
  #wheel(event) {
    if (!event.ctrlKey) return;
    event.preventDefault();
    const { left, top } = this.window.getBoundingClientRect();
    const factor = 2 ** (-Math.max(Math.min(event.deltaY, 30), -30) / 100);
    this.#zoom(this.#scale * factor, event.clientX - left, event.clientY - top);
  }

  #drag(event) {
    if (event.pointerType !== "mouse" || event.button || event.target.closest("button")) return;
    if (event.target === this.window && event.offsetX >= this.window.clientWidth) return; // on a scroll bar
    const move = ({ movementX, movementY }) => this.window.scrollBy(-movementX, -movementY);
    const stop = () => this.window.removeEventListener("pointermove", move);
    this.window.setPointerCapture(event.pointerId);
    this.window.addEventListener("pointermove", move);
    this.window.addEventListener("lostpointercapture", stop, { once: true });
  }
}
