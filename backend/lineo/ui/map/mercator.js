// Web Mercator, on a world that is 1 wide and 1 high, with y downwards.

const RADIANS = Math.PI / 180;
const EDGE = 85.0511; // the latitude at which the map ends

export const EQUATOR = 2 * Math.PI * 6_378_137; // metres

export function project([lon, lat]) {
  const kept = Math.max(Math.min(lat, EDGE), -EDGE);
  return [lon / 360 + 0.5, 0.5 - Math.asinh(Math.tan(kept * RADIANS)) / (2 * Math.PI)];
}

export const unproject = ([x, y]) => [
  (x - 0.5) * 360,
  Math.atan(Math.sinh((0.5 - y) * 2 * Math.PI)) / RADIANS,
];

/** The left, top, right and bottom of a box of degrees. One across the antimeridian goes on past 1. */
export const corners = ([west, south, east, north]) => [
  ...project([west, north]),
  ...project([east < west ? east + 360 : east, south]),
];

/** With a margin, since bounds come from some points of an outline, which may bulge between them. */
export function isInside(bounds, place) {
  const [[left, top, right, bottom], [x, y]] = [corners(bounds), project(place)];
  const margin = (right - left) / 100;
  return y >= top - margin && y <= bottom + margin && x + Math.ceil(left - margin - x) <= right + margin;
}

/** The same place in the copy of the world that is nearest to `x`. */
export const near = ([own, y], x) => [own + Math.round(x - own), y];
