// A layer of tiles, which the server draws from a graph. Until one has come, a coarser one stands in.

import { send } from "../api.js";
import { corners } from "./mercator.js";

export const SIZE = 512;
const MOST_ZOOM = 24;
const AT_ONCE = 3; // a browser has six connections to a host, and the rest of the page needs some
const MOST_KEPT = 120;

export class Tiles {
  #kept = new Map(); // by address: a picture, or the error that came instead
  #asked = new Map(); // by address: what aborts the request

  constructor({ process, configuration }, bounds, map, signal) {
    this.body = { process, configuration: { ...configuration, tile_size: SIZE } };
    Object.assign(this, { corners: corners(bounds), map, signal });
    this.settled = new Promise((resolve) => (this.settle = resolve));
    signal.addEventListener("abort", this.settle);
  }

  draw(context, map) {
    const tiles = this.#inSight(map);
    context.imageSmoothingEnabled = false;
    for (const tile of tiles) this.#paint(context, map, tile);
    const wanted = new Set(tiles.map(addressOf).filter((address) => !this.#kept.has(address)));
    for (const [address, controller] of this.#asked) if (!wanted.has(address)) controller.abort();
    for (const address of wanted)
      if (this.#asked.size < AT_ONCE && !this.#asked.has(address)) this.#fetch(address);
    const fault = tiles.map((tile) => this.#kept.get(addressOf(tile))).find((each) => each instanceof Error);
    map.element.ariaBusy = wanted.size > 0;
    map.say(fault?.message);
    if (!wanted.size) this.settle();
  }

  /** Those that meet both the window and the data, from the middle outwards. */
  #inSight(map) {
    const z = Math.max(
      Math.min(Math.ceil(Math.log2((map.scale * devicePixelRatio) / SIZE) - 0.3), MOST_ZOOM),
      0,
    );
    const count = 2 ** z;
    const [left, top, right, bottom] = [...map.toWorld([0, 0]), ...map.toWorld([map.width, map.height])];
    const margin = 8 / map.scale; // for the dot that marks a point
    const [west, north, east, south] = this.corners.map(
      (side, at) => (side + (at < 2 ? -margin : margin)) * count,
    );
    const tiles = [];
    for (
      let y = Math.floor(Math.max(top * count, north, 0));
      y < Math.min(bottom * count, south, count);
      y++
    ) {
      for (let x = Math.floor(left * count); x < right * count; x++) {
        const turned = x + Math.ceil((west - 1 - x) / count) * count;
        if (turned < east) tiles.push({ z, x, y });
      }
    }
    const away = ({ x, y }) => Math.hypot(x + 0.5 - map.x * count, y + 0.5 - map.y * count);
    return tiles.sort((a, b) => away(a) - away(b));
  }

  #paint(context, map, { z, x, y }) {
    const snapped = (place) =>
      map.toScreen(place).map((each) => Math.round(each * devicePixelRatio) / devicePixelRatio);
    const [[left, top], [right, bottom]] = [0, 1].map((step) =>
      snapped([(x + step) / 2 ** z, (y + step) / 2 ** z]),
    );
    for (let up = 0; up <= Math.min(z, 8); up++) {
      const [across, down] = [x / 2 ** up, y / 2 ** up];
      const picture = this.#kept.get(addressOf({ z: z - up, x: Math.floor(across), y: Math.floor(down) }));
      if (!(picture instanceof ImageBitmap)) continue;
      const part = [across - Math.floor(across), down - Math.floor(down), 2 ** -up, 2 ** -up];
      return context.drawImage(
        picture,
        ...part.map((each) => each * SIZE),
        left,
        top,
        right - left,
        bottom - top,
      );
    }
  }

  async #fetch(address) {
    if (this.signal.aborted) return;
    const controller = new AbortController();
    const signal = AbortSignal.any([this.signal, controller.signal]);
    this.#asked.set(address, controller);
    try {
      const response = await send("POST", `preview/${address}.png`, { body: this.body, signal });
      this.#kept.set(address, await createImageBitmap(await response.blob()));
    } catch (error) {
      if (!signal.aborted) this.#kept.set(address, error);
      if (!signal.aborted) setTimeout(() => this.#kept.delete(address), 5000); // the next move asks again
    }
    this.#asked.delete(address);
    if (this.#kept.size > MOST_KEPT) this.#kept.delete(this.#kept.keys().next().value);
    this.map.redraw();
  }
}

const addressOf = ({ z, x, y }) => `${z}/${x - Math.floor(x / 2 ** z) * 2 ** z}/${y}`;
