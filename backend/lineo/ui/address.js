// The page's own addresses, such as #/jobs/ID/provenance?node=ndvi1.

export function here() {
  const { pathname, searchParams } = URL.parse(`page:${location.hash.slice(1)}`) ?? new URL("page:");
  const parts = pathname.split("/").filter(Boolean);
  try {
    return { parts: parts.map(decodeURIComponent), query: searchParams };
  } catch {
    return { parts, query: searchParams };
  }
}

export function address(parts, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  return `#/${parts.map(encodeURIComponent).join("/")}${given.size ? `?${given}` : ""}`;
}

export const nodeAddress = (job, node) => address(["jobs", job, "provenance"], { node });

/** Puts a choice into the address, so that a reload or a link keeps it. Null takes one out. */
export function remember(choices) {
  const { parts, query } = here();
  history.replaceState(null, "", address(parts, { ...Object.fromEntries(query), ...choices }));
}
