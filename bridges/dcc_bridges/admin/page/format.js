// Numbers, times and names as people read them.

const compact = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 });
const precise = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dated = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]];
const APPLICATIONS = { freecad: "FreeCAD", "3dsmax": "3ds Max" };

export const count = (value) => (value >= 10_000_000 ? compact.format(value) : (value ?? 0).toLocaleString());
export const short = (value) => compact.format(value);
export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export function duration(ms) {
  if (ms == null) return "–";
  if (ms < 1000) return `${precise.format(Math.round(ms * 100) / 100)} ms`;
  if (ms < 60_000) return `${precise.format(ms / 1000)} s`;
  const first = UNITS.findIndex(([, size]) => ms >= size);
  const [[large, largeSize], [small, smallSize]] = UNITS.slice(first);
  return `${Math.floor(ms / largeSize)} ${large} ${Math.floor((ms % largeSize) / smallSize)} ${small}`;
}

export function moment(at) {
  const date = new Date(at);
  if (!at || Number.isNaN(date.getTime())) return "–";
  return (date.toDateString() === new Date().toDateString() ? clock : dated).format(date);
}

/** "skill_catalog" becomes "Skill catalog". */
export const words = (name) => String(name).replace(/[_-]+/g, " ").replace(/^./, (first) => first.toUpperCase());
export const application = (type) => (Object.hasOwn(APPLICATIONS, type) ? APPLICATIONS[type] : words(type ?? ""));
export const toolName = (tool) => String(tool ?? "").split("__").at(-1);
export const fileName = (path) => String(path).split(/[\\/]/).at(-1);
export const hostTitle = (host) => host.display_name || `${application(host.dcc_type)} ${host.version ?? ""}`.trim();
export const hostName = (host) => `${hostTitle(host)} · ${host.instance_short}`;
