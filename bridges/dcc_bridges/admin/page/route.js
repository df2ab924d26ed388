// The address says what is shown: #/calls?status=failure. So links, reloads and Back all work.

export function current() {
  const [, panel, query] = location.hash.match(/^#\/([^?]*)\??(.*)$/) ?? [];
  return { panel: panel || "home", params: Object.fromEntries(new URLSearchParams(query)) };
}

export function link(panel, params = {}) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value)));
  return `#/${panel}${query && "?"}${query}`;
}

/** A link to this panel with some parameters changed. */
export const linkWith = (changes) => link(current().panel, { ...current().params, ...changes });

export const change = (changes) => location.replace(linkWith(changes));

/** Load the panel's data again, and draw it. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/** Draw the panel again from the data that it has. */
export const redraw = () => dispatchEvent(new Event("redraw"));
