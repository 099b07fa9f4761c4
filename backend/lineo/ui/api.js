// The openEO API, which lies one folder above the page, and the token for it.

const ROOT = new URL("..", import.meta.url).href;
const KEY = `lineo token for ${ROOT}`;
const LOGGED_OUT = ["TokenInvalid", "AuthenticationRequired"];

export const PROVENANCE = "http://www.w3.org/ns/prov#has_provenance";

/** `root` is the API's address as the server spells it, which may differ from the browser's. */
export const server = { root: ROOT };

export class ApiError extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

export const token = () => sessionStorage.getItem(KEY);
export const keepToken = (bearer) => sessionStorage.setItem(KEY, bearer);
export const forgetToken = () => sessionStorage.removeItem(KEY);

/** A template tag that escapes each value, so that an id stays one part of a path. */
export const path = (texts, ...values) => String.raw({ raw: texts }, ...values.map(encodeURIComponent));

/** One of the server's links, at the address by which the browser reaches the server. */
export const local = (href) => (href.startsWith(server.root) ? ROOT + href.slice(server.root.length) : href);

export const linked = (document, rel) => document.links.filter((link) => link.rel === rel);

export async function send(method, target, { body, query = {}, signal, authorization } = {}) {
  const url = new URL(local(target), ROOT);
  for (const [name, value] of Object.entries(query)) if (value != null) url.searchParams.set(name, value);
  const headers = { Authorization: authorization ?? `Bearer ${token()}`, "Content-Type": "application/json" };
  const response = await fetch(url, { method, headers, signal, body: JSON.stringify(body) }).catch(
    (error) => {
      throw signal?.aborted
        ? error
        : new ApiError("NoAnswer", "The server does not answer. Is it still running?");
    },
  );
  if (response.ok) return response;
  const { code, message } = await response.json().catch(() => ({}));
  if (LOGGED_OUT.includes(code) && !authorization) dispatchEvent(new Event("loginended"));
  throw new ApiError(code, message ?? `The server answered with the status ${response.status}.`);
}

export const get = async (target, options) => (await send("GET", target, options)).json();
export const post = async (target, body, signal) => (await send("POST", target, { body, signal })).json();

let deletions = 0; // under way. Nothing is polled meanwhile, since it might be what is going

export function remove(target) {
  deletions += 1;
  return send("DELETE", target).finally(() => (deletions -= 1));
}

/** Parses JSON that will be sent or shown again. A number keeps its digits, even those of a 64-bit id. */
export const verbatim = (text) =>
  JSON.parse(text, (_, value, found) =>
    typeof value === "number" && found ? JSON.rawJSON(found.source) : value,
  );

/** Calls `step` whenever the seconds that `pause` gives have passed, while the page is in sight. */
export async function poll(signal, pause, step) {
  for (let last = Date.now(); ;) {
    await new Promise((resolve) => setTimeout(resolve, 250));
    if (signal.aborted) return;
    if (document.hidden || deletions || Date.now() - last < 1000 * pause()) continue;
    const began = Date.now();
    const fault = await step().then(
      () => null,
      (error) => error,
    );
    if (signal.aborted) return;
    if (fault && !(fault instanceof ApiError)) console.error(fault);
    document.body.classList.toggle("offline", Boolean(fault));
    last = Date.now() + Math.min(2 * (Date.now() - began), 10_000); // a slow answer earns a longer pause
  }
}
