// Nodes as boxes with arrows between them, which can be selected and folded. The server lays them out.
//
// A node has a `title`, a `note`, its `sources` and perhaps a `parent`, whose box it is folded into.

import { post } from "../api.js";
import { fill, h, succession, svg } from "../dom.js";
import { button, mentions, search } from "../parts/controls.js";
import { failure, notice, waiting } from "../parts/states.js";
import { whole } from "../words.js";
import { arrow, box, foldHandle, frame, measured, placed } from "./figures.js";
import { ancestors, unfolded } from "./folding.js";
import { Viewport } from "./viewport.js";

const DIRECTIONS = { ArrowUp: [0, -1], ArrowDown: [0, 1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] };
const KEYS = "Arrow keys move between nodes. Plus unfolds one, and minus folds it.";

export class Diagram {
  #open = new Set();
  #drawn = new Map(); // by node: its middle and its button
  #arrows = [];
  #chosen;
  #message = h("div", waiting());

  constructor(nodes, signal, onselect) {
    Object.assign(this, { nodes, onselect, nextSignal: succession(signal), viewport: new Viewport(signal) });
    this.children = Map.groupBy(nodes, (node) => node.parent);
    const parents = [...this.children.keys()].filter(Boolean);
    const folds = parents.length > 0 && [
      button("Unfold all", () => this.#refold(parents, this.#chosen)),
      button("Fold all", () => this.#refold([], ancestors(this.#chosen).at(-1) ?? this.#chosen)),
    ];
    const toolbar = h("div.toolbar", this.#finder(), folds);
    Object.assign(this.viewport.sheet, { role: "group", ariaLabel: `The graph. ${KEYS}` });
    this.element = h("div.diagram", toolbar, this.#message, this.viewport.element);
  }

  /** Unfolds what hides the node, and brings it into sight. */
  async select(node) {
    this.#chosen = node;
    this.onselect(node);
    for (const each of ancestors(node)) this.#open.add(each);
    if (!this.#drawn.size || (node && !this.#drawn.has(node))) return this.#draw(node);
    this.#mark();
    if (node) this.viewport.reveal(this.#drawn.get(node));
  }

  #finder() {
    const named = new Map(this.nodes.filter((node) => node.id).map((node) => [node.id, node]));
    const first = (text) =>
      named.get(text) ?? [...named.values()].find((node) => mentions(`${node.id} ${node.title}`, text));
    const input = search("Find a node", (text) => named.has(text) && this.select(named.get(text)));
    input.addEventListener("keydown", ({ key }) => key === "Enter" && this.select(first(input.value)));
    input.setAttribute("list", "nodes");
    return [
      input,
      h(
        "datalist",
        { id: "nodes" },
        [...named.keys()].map((value) => h("option", { value })),
      ),
    ];
  }

  /** The `anchor` stays where it is in the window, or comes to its middle if it was not drawn. */
  async #draw(anchor) {
    const { boxes, places, arrows, total } = unfolded(this.children, this.#open, anchor ?? this.#chosen);
    if (!boxes.length) return;
    const signal = this.nextSignal();
    const elements = boxes.map((node) => this.#box(node));
    const sizes = measured(elements).map((size, at) => ({ ...size, inside: places.get(boxes[at].parent) }));
    try {
      const layout = await post("layout", { boxes: sizes, arrows }, signal);
      const before = this.#drawn.has(anchor) && this.viewport.locate(this.#drawn.get(anchor));
      const hadFocus = this.viewport.sheet.contains(document.activeElement);
      layout.boxes.forEach((place, at) => Object.assign(place, sizes[at]));
      this.#paint(boxes, elements, layout);
      this.viewport.show(
        layout,
        this.#drawn.has(anchor) ? { ...this.#drawn.get(anchor), ...before } : undefined,
      );
      if (hadFocus) this.#drawn.get(anchor)?.button.focus({ preventScroll: true });
      const part = `${whole(boxes.length)} of ${whole(total)} boxes are drawn. `;
      fill(
        this.#message,
        boxes.length < total && notice("warning", part, "Find a node to see those around it."),
      );
    } catch (error) {
      if (!signal.aborted)
        fill(
          this.#message,
          failure(error, () => this.#draw(anchor)),
        );
    }
  }

  #paint(boxes, elements, layout) {
    this.#drawn.clear();
    layout.boxes.forEach(({ x, y, width, height }, at) => {
      this.#drawn.set(boxes[at], { x: x + width / 2, y: y + height / 2, button: elements[at].firstChild });
    });
    this.#arrows = layout.arrows
      .map(({ from, to, curve }) => ({ ends: [boxes[from], boxes[to]], path: arrow(curve) }))
      .filter(({ ends: [source, target] }) => source !== target.after);
    const frames = layout.boxes.filter((each) => each.frame).map((each) => frame(each.frame));
    fill(
      this.viewport.sheet,
      frames.reverse(),
      svg(
        "svg",
        { width: layout.width, height: layout.height, "aria-hidden": true },
        this.#arrows.map((each) => each.path),
      ),
      elements.map((element, at) => placed(element, layout.boxes[at])),
    );
    this.#mark();
  }

  #box(node) {
    const [onclick, onkeydown] = [() => this.select(node), (event) => this.#key(event, node)];
    const isOpen = this.#open.has(node);
    const handle =
      this.children.has(node) &&
      foldHandle(node, this.children.get(node), isOpen, () => this.#fold(node, isOpen));
    return box(node, { onclick, onkeydown }, handle);
  }

  #refold(open, anchor) {
    this.#open = new Set(open);
    this.#draw(anchor);
  }

  #fold(node, shut) {
    if (!this.children.has(node)) return;
    this.#open[shut ? "delete" : "add"](node);
    this.#draw(node);
  }

  /** One box takes the focus from the Tab key. */
  #mark() {
    const entry = this.#drawn.has(this.#chosen) ? this.#chosen : this.#drawn.keys().next().value;
    for (const [node, { button }] of this.#drawn) {
      Object.assign(button, { tabIndex: node === entry ? 0 : -1, ariaPressed: node === this.#chosen });
    }
    for (const { ends, path } of this.#arrows) path.classList.toggle("chosen", ends.includes(this.#chosen));
  }

  #key(event, node) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "+" || event.key === "=") this.#fold(node, false);
    if (event.key === "-") this.#fold(this.#open.has(node) ? node : (node.parent ?? node), true);
    if (!DIRECTIONS[event.key]) return;
    event.preventDefault();
    const next = nearest(this.#drawn, node, DIRECTIONS[event.key]);
    if (!next) return;
    this.select(next);
    this.#drawn.get(next).button.focus({ preventScroll: true });
  }
}

/** The next box in a direction. A step to the side counts more, and one along an arrow less. */
function nearest(drawn, start, [dx, dy]) {
  const from = drawn.get(start);
  let [best, least] = [null, Infinity];
  for (const [node, { x, y }] of drawn) {
    const [along, aside] = [(x - from.x) * dx + (y - from.y) * dy, (x - from.x) * dy + (y - from.y) * dx];
    const isJoined = dy && (node.sources.includes(start) || start.sources.includes(node));
    const cost = (along + 3 * Math.abs(aside)) / (isJoined ? 20 : 1);
    if (along > 10 && cost < least) [best, least] = [node, cost];
  }
  return best;
}
