// Makes elements. A string only ever becomes a text node, never markup.

/** `h("a.quiet", { href, onclick }, "text")`. The attributes may be left out, and so may any child. */
export const h = (name, ...rest) => made("http://www.w3.org/1999/xhtml", name, rest);
export const svg = (name, ...rest) => made("http://www.w3.org/2000/svg", name, rest);

function made(namespace, name, rest) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElementNS(namespace, tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") for (const each of Object.entries(value)) element.style.setProperty(...each);
    else element.setAttribute(key, value === true && !key.startsWith("aria-") ? "" : value);
  }
  element.classList.add(...classes);
  return fill(element, rest);
}

/** Replaces an element's children. */
export function fill(element, ...children) {
  const kept = children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  element.replaceChildren(...kept);
  return element;
}

/** As `fill`, and what has the same `data-key` or link afterwards gets the focus back. */
export function refill(element, ...children) {
  const key = (each) => each.dataset?.key ?? each.getAttribute("href");
  const before = element.contains(document.activeElement) && key(document.activeElement);
  fill(element, children);
  const after = before && [...element.querySelectorAll("[data-key], a")].find((each) => key(each) === before);
  if (after) after.focus({ preventScroll: true });
  return Boolean(after);
}

/** Calls back once the element has a size, and whenever that changes. */
export function whenSized(element, signal, callback) {
  const observer = new ResizeObserver(() => element.clientWidth && requestAnimationFrame(callback));
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}

/** Gives a function that aborts the signal it gave before, and gives a new one. */
export function succession(outer) {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return AbortSignal.any([outer, controller.signal]);
  };
}
