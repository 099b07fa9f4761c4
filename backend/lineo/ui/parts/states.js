// What stands in a place while its content is on its way, is missing, or has failed.

import { ApiError } from "../api.js";
import { fill, h } from "../dom.js";
import { button } from "./controls.js";

export const empty = (heading, ...advice) =>
  h(
    "div.empty",
    h("strong", heading),
    advice.map((each) => h("p", each)),
  );

export const notice = (kind, ...content) =>
  h(`div.notice.${kind}`, { role: kind === "error" ? "alert" : "status" }, content);

export const waiting = (text = "Loading…") => h("p.waiting", { role: "status" }, text);

export function failure(error, again) {
  if (!(error instanceof ApiError) && error.name !== "AbortError") console.error(error);
  const mayPass = [undefined, "NoAnswer", "InfrastructureBusy", "RequestTimeout", "Internal"].includes(
    error.code,
  );
  return notice("error", h("span", error.message), again && mayPass && button("Try again", again));
}

/** An element that is filled with what `make` gives, once it has. */
export function later(make, text) {
  const place = h("div.later");
  async function attempt() {
    fill(place, waiting(text));
    try {
      fill(place, await make());
    } catch (error) {
      fill(place, failure(error, attempt));
    }
  }
  attempt();
  return place;
}
