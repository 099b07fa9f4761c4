// Buttons, fields and dialogs.

import { h } from "../dom.js";

export const button = (text, onclick, attributes) =>
  h("button", { type: "button", onclick, ...attributes }, text);

/** A button that takes no second click while its `work` goes on, but keeps the focus. */
export function task(text, work, attributes) {
  async function run() {
    if (element.ariaDisabled) return;
    element.ariaDisabled = true;
    await work();
    element.ariaDisabled = null;
  }
  const element = button(text, run, attributes);
  return element;
}

export const field = (name, ...control) => h("label.field", h("span", name), control);

/** `options` are pairs of a value, of any type, and its text. */
export function select(name, options, chosen, onchange) {
  const entries = options.map(([value, text]) => h("option", { selected: value === chosen }, text));
  const changed = (event) => onchange(options[event.target.selectedIndex][0]);
  return field(name, h("select", { name, "data-key": name, onchange: changed }, entries));
}

export const search = (name, oninput) =>
  h("input", {
    type: "search",
    placeholder: name,
    "aria-label": name,
    oninput: (event) => oninput(event.target.value),
  });

export const mentions = (text, wanted) => text.toLowerCase().includes(wanted.trim().toLowerCase());

export function copyButton(text, name = "Copy") {
  const element = button(name, copy, { class: "quiet", "aria-live": "polite" });
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      element.textContent = "Copied";
      setTimeout(() => (element.textContent = name), 1500);
    } catch {
      prompt("Copy this:", text); // a page on plain http has no clipboard
    }
  }
  return element;
}

/** Whether the user agrees to something that cannot be undone. */
export function confirmed(question, consequence, verb) {
  const dialog = h(
    "dialog",
    { "aria-labelledby": "question" },
    h("h2", { id: "question" }, question),
    h("p", consequence),
    h(
      "div.row.end",
      button("Keep it", () => dialog.close()),
      button(verb, () => dialog.close("yes"), { class: "primary danger" }),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
