// Tables, lists of facts, and code.

import { fill, h } from "../dom.js";
import { whole } from "../words.js";
import { button, copyButton } from "./controls.js";

const LONGEST_CODE = 50_000; // signs. A graph may hold megabytes of polygons

export const card = (heading, ...content) => h("section.card", heading && h("h2", heading), content);

export const badge = (status, text = status === "error" ? "failed" : status) =>
  h("span.badge", { "data-status": status }, text);

/** Names and values. Those with no value are left out. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    Object.entries(pairs).map(([name, value]) => (value || value === 0) && [h("dt", name), h("dd", value)]),
  );

/** `columns` has a class for each heading. `cells` is called only for the rows in sight, `page` at a time. */
export function table(columns, rows, cells, page = 50) {
  const classes = Object.values(columns);
  const [body, more] = [h("tbody"), h("div.more")];
  const line = (row) =>
    h(
      "tr",
      cells(row).map((cell, at) => h("td", { class: classes[at] }, cell)),
    );
  function extend(count) {
    body.append(...rows.slice(body.children.length, body.children.length + count).map(line));
    const left = rows.length - body.children.length;
    const offer = more.firstChild ?? button("", () => extend(Math.max(page, 200)), { class: "quiet" });
    if (!left || !offer.isConnected) fill(more, left > 0 && offer);
    offer.textContent = `Show more (${whole(left)} left)`;
  }
  extend(page);
  const headings = Object.keys(columns).map((name, at) =>
    h("th", { scope: "col", class: classes[at] }, name),
  );
  return h("div.table", h("table", h("thead", h("tr", headings)), body), more);
}

export function code(text) {
  const cut = text.length > LONGEST_CODE && `\n… and ${whole(text.length - LONGEST_CODE)} more characters`;
  return h("div.code", h("pre", { tabindex: 0 }, text.slice(0, LONGEST_CODE), cut), copyButton(text));
}

export const folded = (summary, ...content) => h("details", h("summary", summary), content);
