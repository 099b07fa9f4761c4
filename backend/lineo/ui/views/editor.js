// The field for a graph's JSON, which also takes a file.

import { ApiError, verbatim } from "../api.js";
import { h } from "../dom.js";
import { button } from "../parts/controls.js";

const EXAMPLE = 'Paste {"process_graph": {…}}, as cube.to_json() gives it in Python, or drop a file here.';

/** `onfile` is called once a file's text is in the field. */
export function graphEditor(text, onfile) {
  async function take([file]) {
    if (!file) return;
    area.value = await file.text();
    chooser.value = "";
    onfile();
  }
  const ondragover = (event) => event.dataTransfer.types.includes("Files") && event.preventDefault();
  function ondrop(event) {
    if (event.dataTransfer.files.length) event.preventDefault();
    take(event.dataTransfer.files);
  }
  const area = h(
    "textarea",
    { name: "graph", placeholder: EXAMPLE, spellcheck: "false", ondragover, ondrop },
    text,
  );
  const chooser = h("input", {
    type: "file",
    accept: ".json",
    hidden: true,
    onchange: () => take(chooser.files),
  });
  return { area, opener: [chooser, button("Open a file…", () => chooser.click())] };
}

/** The body of a job, from that, from a process, or from its nodes alone. */
export function parsed(text) {
  if (!text.trim())
    throw new ApiError("ProcessGraphMissing", "Paste a process graph, or open a file that has one.");
  try {
    const given = verbatim(text) ?? {};
    if (given.process?.process_graph) return given;
    return { process: given.process_graph ? given : { process_graph: given } };
  } catch (error) {
    throw new ApiError("ProcessInvalid", `This is not JSON. ${error.message}`);
  }
}

/** Selects a node's key in the text. `keys` lead to it from the outside. */
export function mark(area, keys) {
  let [start, end] = [0, 0];
  for (const key of keys.map((each) => JSON.stringify(each))) {
    const rest = area.value.slice(end).split(key);
    const which = rest.findIndex((after, at) => at && /^\s*:\s*[{[]/.test(after));
    if (which < 0) return;
    start = end + rest.slice(0, which).join(key).length;
    end = start + key.length;
  }
  const lines = (text) => text.split("\n").length;
  area.setSelectionRange(start, end);
  area.scrollTop = (area.scrollHeight * (lines(area.value.slice(0, start)) - 4)) / lines(area.value);
}
