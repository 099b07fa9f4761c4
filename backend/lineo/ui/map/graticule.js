// The layers that say where a map is, and how large.

import { latitude, longitude, multiples, roundStep } from "../words.js";
import { EQUATOR, project, unproject } from "./mercator.js";

const SPACING = 130; // pixels between lines, at least

/** The lines go below the data, and their labels above. */
export const graticule = () => ({ lines: { draw: lines }, labels: { draw: labels } });

function grid(map) {
  const [[west, north], [east, south]] = [
    [0, 0],
    [map.width, map.height],
  ].map((each) => unproject(map.toWorld(each)));
  const along = (low, high, length, axis, name) => {
    const rough = (high - low) / Math.max(length / SPACING, 3);
    const step = rough <= 10 ? roundStep(rough) : ([15, 30, 60].find((each) => each >= rough) ?? 90);
    const places = Math.max(-Math.floor(Math.log10(step)), 0);
    return multiples(step, low, high).map((value) => [
      map.toScreen(project([value, value]))[axis],
      name(value, places),
    ]);
  };
  return {
    meridians: along(west, east, map.width, 0, longitude),
    parallels: along(Math.max(south, -85), Math.min(north, 85), map.height, 1, latitude),
  };
}

function lines(context, map) {
  const { meridians, parallels } = grid(map);
  context.fillStyle = map.colour("line");
  for (const [x] of meridians) context.fillRect(Math.round(x), 0, 1, map.height);
  for (const [y] of parallels) context.fillRect(0, Math.round(y), map.width, 1);
}

function labels(context, map) {
  const { meridians, parallels } = grid(map);
  for (const [x, text] of meridians) if (x > 60 && x < map.width - 100) write(context, map, text, x + 4, 14);
  for (const [y, text] of parallels) if (y > 36 && y < map.height - 36) write(context, map, text, 6, y - 5);
}

function write(context, map, text, x, y) {
  context.globalAlpha = 0.85;
  context.fillStyle = map.colour("ground");
  context.fillRect(x - 2, y - 11, context.measureText(text).width + 4, 15);
  context.globalAlpha = 1;
  context.fillStyle = map.colour("faint");
  context.fillText(text, x, y);
}

export const scaleBar = {
  draw(context, map) {
    const perPixel = (EQUATOR / map.scale) * Math.cos((unproject([0, map.y])[1] * Math.PI) / 180);
    const metres = roundStep(45 * perPixel);
    write(context, map, metres < 1000 ? `${metres} m` : `${metres / 1000} km`, 10, map.height - 17);
    context.fillRect(8, map.height - 11, metres / perPixel, 3);
    context.strokeStyle = map.colour("ground");
    context.strokeRect(7.5, map.height - 11.5, metres / perPixel + 1, 4);
  },
};
