// The parts that panels are made of.

import { h, render } from "./dom.js";
import { moment, words } from "./format.js";
import { icon } from "./icons.js";
import { change, current, linkWith, refresh } from "./route.js";

const MAX_SHOWN_CHARS = 20_000;
const TYPING_MS = 250;
const TONES = {
  good: ["success", "completed", "available", "ready", "active", "loaded"],
  bad: ["failure", "failed", "error", "critical", "unreachable", "blocked"],
  warn: ["busy", "paused", "waiting", "interrupted", "warning", "warn"],
  info: ["running", "booting", "pending"],
};
const pressed = new WeakSet();
let typing;

export const toneOf = (status) => Object.keys(TONES).find((tone) => TONES[tone].includes(String(status).toLowerCase()));
export const badge = (status, tone = toneOf(status)) => h("span.badge", { class: tone }, words(status));
export const notice = (tone, ...body) => h(".notice", { class: tone }, body);
export const time = (at) => h("time", { datetime: at, title: at && new Date(at).toLocaleString() }, moment(at));

/** Text in which `backticks` mark code. */
export const inline = (text) => (typeof text === "string" ? text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", part) : part)) : text);

export const card = (title, body, ...actions) =>
  h("section.card", title && h("header", h("h2", title), h(".row", actions)), h(".body", body));

export const empty = (symbol, title, ...advice) => h(".empty", icon(symbol), h("h2", title), h("p", advice));

export const stat = (label, value, note) => h(".stat", h("span", label), h("strong", value), h("small", note));

/** Pairs of a label and a value. Those without a value are left out. */
export const facts = (pairs) =>
  h("dl.facts", pairs.map(([label, value]) => (value || value === 0) && h("div", h("dt", label), h("dd", [value]))));

/** Each column is [heading, row => cell, class]. `rowProps` gives each row's `key`. A feed's rows get pushed out. */
export function table(label, columns, rows, rowProps = () => ({}), isFeed = false) {
  const head = h("tr", columns.map(([heading, , kind]) => h("th", { scope: "col", class: kind }, heading)));
  const line = (row) => h("tr", rowProps(row), columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row))));
  return h(".table", h("table", { "aria-label": label }, h("thead", head), h("tbody", { "data-feed": isFeed }, rows.map(line))));
}

export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));

/** Each option is a value, or [value, label]. */
export const select = (props, options) =>
  h("select", props, options.map((each) => (Array.isArray(each) ? each : [each, each])).map(([value, label]) => h("option", { value, key: value }, label)));

/** A control for one of the address's parameters: a list if it has options, or else a search box. */
export function filter(name, label, options, value = current().params[name] ?? "") {
  const apply = (text) => change({ [name]: text, cursor: "" });
  if (options) return select({ "aria-label": label, value, onchange: (event) => apply(event.target.value) }, options);
  const oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && apply(target.value.trim()), TYPING_MS);
  };
  return h("input", { type: "search", "aria-label": label, placeholder: label, maxlength: 200, value, oninput });
}

/** Links that set one of the address's parameters. Each choice is [value, label]; the first is the default. */
export function tabs(name, label, choices, chosen = current().params[name] ?? choices[0][0]) {
  const tab = ([value, text]) => h("a", { href: linkWith({ [name]: value }), "aria-current": value === chosen }, text);
  return h("nav.tabs", { "aria-label": label }, choices.map(tab));
}

/** A handler that runs once at a time, shows the text that `work` returns or throws, and then refreshes the panel. */
export const action = (work) => async (event) => {
  event.preventDefault();
  const element = event.currentTarget;
  if (pressed.has(element)) return;
  pressed.add(element);
  element.setAttribute("aria-busy", "true"); // Disabling it would take the focus away.
  try {
    const outcome = await work(element);
    if (typeof outcome === "string") toast(outcome);
  } catch (error) {
    toast(error.message, "bad");
  }
  pressed.delete(element);
  element.removeAttribute("aria-busy");
  refresh();
};

export const button = (label, work, props = {}) => h("button", { type: "button", onclick: action(work), ...props }, label);
export const form = (props, work, ...body) =>
  h("form", { ...props, onsubmit: action((element) => work(Object.fromEntries(new FormData(element)), element)) }, body);

export function toast(text, tone = "") {
  const element = Object.assign(document.createElement("div"), { className: `toast ${tone}`, textContent: text });
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), tone ? 10_000 : 4000);
}

/** A modal form. It gives the named fields' values, or null if cancelled. The browser returns the focus. */
export function ask(title, body, { confirm = "OK", danger = false, required = false, cancels = !required } = {}) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-label", title);
  const cancel = cancels && h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const accept = h("button", { class: danger ? "danger" : "primary", value: "yes" }, confirm);
  render(dialog, h("form.stack", { method: "dialog" }, h("h2", title), body, h(".row.end", cancel, accept)));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      const accepted = dialog.returnValue === "yes";
      if (required && !accepted) return dialog.showModal();
      dialog.remove();
      resolve(accepted ? Object.fromEntries(new FormData(dialog.firstChild)) : null);
    };
  });
}

/** Work for a button, which is done only if the user confirms it. */
export const ifSure = (title, text, confirm, work, danger = true) => async () => (await ask(title, h("p", text), { confirm, danger })) && work();

/** A form that adds one text to a list. `props` are its input's. */
export function adder(noun, props, add) {
  const work = async ({ text }, element) => {
    await add(text.trim());
    element.reset();
    return `Added the ${noun}.`;
  };
  return form({ class: "row" }, work, h("input", { name: "text", required: true, ...props }), h("button.primary", `Add ${noun}`));
}

async function copy(text) {
  if (!navigator.clipboard) throw new Error("The browser allows copying only over HTTPS. Select the text instead.");
  await navigator.clipboard.writeText(text);
  return "Copied.";
}

/** Text, or any other value as JSON, with a button that copies all of it. */
export function code(label, value) {
  const text = typeof value === "string" ? value : json(value);
  const cut = text.length > MAX_SHOWN_CHARS ? `${text.slice(0, MAX_SHOWN_CHARS)}\n… Copy it to see the rest.` : text;
  const copier = button(icon("copy"), () => copy(text), { class: "quiet", "aria-label": `Copy ${label}`, title: "Copy" });
  return h(".code", h("pre", cut), copier);
}

// Short lists of numbers, such as positions and colours, stay on one line.
const json = (value) =>
  JSON.stringify(value ?? null, null, 2).replace(/\[\n[-\d\s.,e+]{1,200}\]/g, (list) => list.replace(/\s+/g, "").replaceAll(",", ", "));

export const fold = (title, body, open = false) => h("details", { key: title, open }, h("summary", title), body);
