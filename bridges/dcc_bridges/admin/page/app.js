// The shell: navigation, and the loop that loads and draws the current panel.
//
// A panel is a module in panels/ with `about` (a sentence), `load(params)`, which fetches its data, and
// `view(data, params)`, which returns a tree. It may also have `topics`, the events that make it load again (by default
// all); `isMoving(data)`, true while it changes without events; `pace`, the least time in ms between such loads; and
// `drawn(data)`, which is called after each drawing.

import { hasToken, signOut } from "./api.js";
import { h, render } from "./dom.js";
import { icon } from "./icons.js";
import { follow } from "./live.js";
import { current, link } from "./route.js";
import { button, notice, select } from "./ui.js";

const GROUPS = {
  Workstation: { home: "Command centre", instances: "Instances", skills: "Skills", marketplace: "Marketplace" },
  Activity: { calls: "Calls", traces: "Traces", jobs: "Jobs and workflows", logs: "Logs", analytics: "Analytics" },
  Gateway: { integrations: "Integrations", health: "Health" },
};
const TITLES = new Map(Object.values(GROUPS).flatMap(Object.entries));
// All at once: a browser would remember an import that failed during a restart.
const MODULES = new Map([...TITLES.keys()].map((name) => [name, import(`./panels/${name}.js`)]));
const THEME = "dcc-mcp-theme";
const PACE_MS = 1500;
const REST_FACTOR = 20; // After a slow load the page rests in proportion, which bounds its share of the daemon's time.
const IDLE_MS = 15_000; // Some things change without an event.

const main = document.getElementById("main");
let shown = {}; // The panel's name and module, and the address, params, data and error of its last load.
let connected = null;
let turn = 0;
let restUntil = 0;
let isLoading = false;
let isStale = false;
let timer;

async function load() {
  const { panel, params } = current();
  const name = TITLES.has(panel) ? panel : "home";
  const { hash } = location;
  const mine = ++turn;
  const began = performance.now();
  [isLoading, isStale] = [true, false];
  clearTimeout(timer);
  if (name !== shown.name) enter(name);
  else if (hash !== shown.hash) draw();
  let outcome;
  try {
    const module = await MODULES.get(name);
    if (mine === turn) shown.module = module;
    outcome = { params, data: await module.load(params), error: null };
  } catch (error) {
    outcome = { error };
  }
  if (mine !== turn) return;
  Object.assign(shown, outcome, { hash });
  const now = performance.now();
  restUntil = now + Math.max(shown.module?.pace ?? PACE_MS, Math.min((now - began) * REST_FACTOR, 5000));
  isLoading = false;
  isStale ||= Boolean(outcome.data && shown.module.isMoving?.(outcome.data));
  schedule();
  draw();
}

function enter(name) {
  if (shown.name) main.focus({ preventScroll: true });
  shown = { name };
  draw();
  const nav = document.querySelector("#side nav"); // In a narrow window it scrolls sideways.
  nav.scrollLeft = nav.querySelector('[aria-current="page"]').offsetLeft - nav.clientWidth / 3;
  scrollTo(0, 0);
}

function schedule() {
  clearTimeout(timer);
  if (isLoading || document.hidden || connected === false) return;
  timer = setTimeout(load, restUntil - performance.now() + (isStale ? 0 : IDLE_MS));
}

function draw() {
  const { name, module, data, params, error } = shown;
  const focused = main.contains(document.activeElement);
  main.setAttribute("aria-busy", shown.hash !== location.hash);
  document.title = `${TITLES.get(name)} · DCC MCP`;
  render(document.getElementById("side"), sidebar());
  const offline = connected === false && !error?.status && notice("warn", "The gateway is not answering. This is what it last said; the page will catch up when it is back.");
  const failure = error && !offline && notice("bad", error.message, " ", h("a", { href: link(name), onclick: load }, "Start over"));
  const body = data ? viewOf(module, data, params) : !error && h("p.muted.loading", "Loading…");
  const heading = h("header.heading", h("h1", TITLES.get(name)), h("p", module?.about));
  render(main, h(".panel", { key: name }, heading, h(".alerts", { role: "alert" }, offline, failure), h(".stack", body)));
  if (focused && document.activeElement === document.body) main.focus({ preventScroll: true });
  if (data) module.drawn?.(data);
}

// One odd record must not take the navigation with it.
function viewOf(module, data, params) {
  try {
    return module.view(data, params);
  } catch (error) {
    reportError(error);
    return notice("bad", `This panel could not be drawn: ${error.message}`);
  }
}

function sidebar() {
  const item = ([name, title]) => h("a", { href: link(name), "aria-current": name === shown.name && "page" }, icon(name), title);
  const group = ([title, panels]) => h(".group", h("span", title), Object.entries(panels).map(item));
  const [tone, state] = connected ? ["good", "Live"] : connected === null ? ["", "Connecting"] : ["warn", "Reconnecting"];
  const themes = [["", "System theme"], ["light", "Light"], ["dark", "Dark"]];
  const onchange = (event) => setTheme(event.target.value);
  return [
    h(".brand", h("img", { src: new URL("logo.svg", import.meta.url).href, alt: "" }), "DCC MCP"),
    h("nav", { "aria-label": "Panels" }, Object.entries(GROUPS).map(group)),
    h(
      ".foot",
      h("span.dot", { class: tone, id: "connection", role: "status" }, state),
      select({ "aria-label": "Theme", value: localStorage.getItem(THEME) ?? "", onchange }, themes),
      hasToken() && button("Sign out", signOut),
    ),
  ];
}

function setTheme(theme) {
  localStorage.setItem(THEME, theme);
  document.documentElement.style.colorScheme = theme;
}

document.getElementById("skip").onclick = (event) => {
  event.preventDefault();
  main.focus();
};
addEventListener("hashchange", load);
addEventListener("refresh", load);
addEventListener("redraw", draw);
document.addEventListener("visibilitychange", schedule);
setTheme(localStorage.getItem(THEME) ?? "");
load();
follow(
  (topics) => {
    isStale ||= Boolean(shown.error) || (shown.module?.topics?.some((topic) => topics.includes(topic)) ?? true);
    schedule();
  },
  (state) => {
    isStale ||= connected !== null; // It is back, from a restart or from being hidden.
    connected = state;
    draw();
  },
);
