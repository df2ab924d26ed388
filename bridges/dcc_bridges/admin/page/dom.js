// Views are trees made by `h`, which `render` applies to the page in place. Anything else in a tree becomes a text
// node, so data cannot become markup. Elements that stay keep their focus, typed values and open state.

const SVG = "http://www.w3.org/2000/svg";
const drawnFrom = new WeakMap();

class View {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

class Data {}

/** Parsed objects are marked, so that one which stands where text was expected is never taken for props. */
export const parse = (text) =>
  JSON.parse(text, (_, value) => (isRecord(value) ? Object.setPrototypeOf(value, Data.prototype) : value));

export const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** h("button.primary", {onclick}, "Run"). The props may be left out. `key` names an element among its siblings. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const props = Object.getPrototypeOf(children[0] ?? "") === Object.prototype ? children.shift() : {};
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return new View(tag || "div", { ...props, class: names || null }, children);
}

export function render(parent, ...children) {
  const views = children.flat(Infinity).map((child) => (child instanceof View ? child : textOf(child)));
  const spare = new Map([...parent.childNodes].map((node) => [drawnFrom.get(node)?.place ?? node, node]));
  const nodes = views.map((view, index) => {
    const place = view instanceof View ? `${view.tag} ${view.props.key ?? index}` : index;
    const node = spare.get(place) ?? create(view, parent);
    spare.delete(place);
    update(node, view, place);
    return node;
  });
  // A row that newer ones push out of a feed stays while the keyboard is on it.
  const keepsFocus = parent.hasAttribute("data-feed");
  for (const node of spare.values()) {
    if (keepsFocus && node.contains(document.activeElement)) nodes.push(node);
    else node.remove();
  }
  arrange(parent, nodes);
}

// What is absent still takes a place, so that its coming and going does not shift its siblings.
function textOf(value) {
  if (value == null || typeof value === "boolean") return "";
  return isRecord(value) ? JSON.stringify(value) : String(value);
}

function create(view, parent) {
  if (!(view instanceof View)) return document.createTextNode("");
  const isSvg = view.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, view.tag) : document.createElement(view.tag);
}

function update(node, view, place) {
  const before = drawnFrom.get(node)?.props ?? {};
  drawnFrom.set(node, { place, props: view.props });
  if (!(view instanceof View)) {
    if (node.data !== view) node.data = view;
    return;
  }
  const changed = Object.keys({ ...before, ...view.props }).filter((name) => view.props[name] !== before[name]);
  for (const name of changed) set(node, name, view.props[name]);
  render(node, view.children);
  // Only a new value is written, and not into the field in use, so that what the user typed stays.
  if (changed.includes("value") && node !== document.activeElement) node.value = view.props.value ?? "";
}

function set(node, name, value) {
  if (name === "key" || name === "value") return;
  if (name.startsWith("on") || name === "checked") node[name] = value;
  else if (name === "style") for (const entry of Object.entries(value ?? {})) node.style.setProperty(...entry);
  else if (value == null || (value === false && !name.startsWith("aria-"))) node.removeAttribute(name);
  else node.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
}

// Moving an element takes its focus away, so the others move around that one.
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
