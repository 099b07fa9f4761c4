// Which boxes and arrows there are, while some nodes are folded into their parents.

const MOST_BOXES = 400;
const MOST_ARROWS = 1500;

export const ancestors = (node) => (node?.parent ? [node.parent, ...ancestors(node.parent)] : []);

/** `children` is by parent. If there are too many boxes, those around the `chosen` node are kept. */
export function unfolded(children, open, chosen) {
  const within = (parent) =>
    (children.get(parent) ?? []).flatMap((node) => [...(open.has(node) ? within(node) : []), node]);
  const all = within(undefined);
  const first = Math.max(0, Math.min(all.indexOf(chosen) - MOST_BOXES / 2, all.length - MOST_BOXES));
  const boxes = all.slice(first, first + MOST_BOXES);
  const places = new Map(boxes.map((node, at) => [node, at]));

  const arrows = new Map();
  for (const node of boxes) {
    // What flows into a callback needs no second arrow to the node that runs it.
    const inward = new Set(open.has(node) ? children.get(node).flatMap((each) => each.sources) : []);
    for (const source of [...node.sources, node.after]) {
      const ends = [places.get(source), places.get(node)];
      if (ends[0] !== undefined && source !== node && !inward.has(source)) arrows.set(ends.join(), ends);
    }
  }
  return { boxes, places, arrows: [...arrows.values()].slice(0, MOST_ARROWS), total: all.length };
}
