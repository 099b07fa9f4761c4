// Layers of shapes: a footprint, a pin, and areas in the colour of their status.

import { corners, near, project } from "./mercator.js";

const rings = ({ geometry }) => geometry.coordinates.flat(geometry.type === "MultiPolygon" ? 1 : 0);

export const footprint = (bounds) => ({
  draw(context, map) {
    const [left, top, right, bottom] = corners(bounds);
    const [[x, y], [toX, toY]] = [
      [left, top],
      [right, bottom],
    ].map(map.toScreen);
    // A dashed line that is millions of pixels long takes seconds.
    const [a, b, c, d] = [x, y, toX, toY].map((each) => Math.max(Math.min(each, 5000), -10));
    context.strokeStyle = map.colour("accent");
    context.setLineDash([5, 4]);
    context.strokeRect(a, b, c - a, d - b);
  },
});

export const pin = (place) => ({
  draw(context, map) {
    context.arc(...map.toScreen(near(project(place), map.x)), 8, 0, 2 * Math.PI);
    for (const [strokeStyle, lineWidth] of [
      ["#000", 5],
      ["#fff", 2.5],
    ]) {
      Object.assign(context, { strokeStyle, lineWidth }).stroke();
    }
  },
});

/** A feature with no status is not drawn. The `chosen` one gets an edge. */
export const areas = (features, statusOf, chosen) => {
  const groups = Map.groupBy(features, statusOf);
  groups.delete(undefined);
  return {
    draw(context, map) {
      const traced = (feature) => outline(feature, map.x, map.toScreen);
      context.strokeStyle = map.colour("ground");
      for (const [status, members] of groups) {
        context.fillStyle = map.colour(`tile-${status}`);
        for (const path of members.map(traced)) {
          context.fill(path, "evenodd");
          context.stroke(path);
        }
      }
      if (chosen)
        Object.assign(context, { strokeStyle: map.colour("text"), lineWidth: 2.5 }).stroke(traced(chosen));
    },
  };
};

/** Each ring starts in the copy of the world that is nearest to `x`, and stays in that. */
function outline(feature, x, toScreen) {
  const path = new Path2D();
  for (const ring of rings(feature)) {
    const [start] = near(project(ring[0]), x);
    ring.forEach((place, at) => path[at ? "lineTo" : "moveTo"](...toScreen(near(project(place), start))));
    path.closePath();
  }
  return path;
}

export function holds(feature, place) {
  const middle = project(place);
  const enlarged = (point) => point.map((side, at) => (side - middle[at]) * 1e6);
  return tester.isPointInPath(outline(feature, middle[0], enlarged), 0, 0, "evenodd");
}

const tester = new OffscreenCanvas(1, 1).getContext("2d");

/** In degrees, the shorter way round. */
export function boundsOf(features) {
  const places = features.flatMap(rings).flat();
  const ends = (values) => [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));
  const [south, north] = ends(places.map(([, lat]) => lat));
  const [plain, turned] = [places.map(([lon]) => lon), places.map(([lon]) => (lon + 360) % 360)].map(ends);
  const [west, east] = turned[1] - turned[0] < Math.min(plain[1] - plain[0] - 1, 180) ? turned : plain;
  return [west, south, east, north];
}
