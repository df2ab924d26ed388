import { get } from "../api.js";
import { h } from "../dom.js";
import { badge, card, empty, filter, fold, table, time } from "../ui.js";

export const about = "What the gateway itself has to say, newest first.";
export const pace = 5000;

const LEVELS = [["", "All levels"], ["info", "Info and above"], ["warning", "Warnings and errors"], ["error", "Errors"]];
const COLUMNS = [
  ["Time", (line) => time(line.at), "muted"],
  ["Level", (line) => badge(line.level.toLowerCase())],
  ["Source", (line) => h("span", { title: line.logger }, line.logger.split(".").at(-1)), "optional muted"],
  ["Message", message, "wrap"],
];

function message(line) {
  const [first, ...rest] = line.message.split("\n");
  return h(".mono", rest.length ? fold(first, rest.join("\n")) : first);
}

export const load = ({ level, q }) => get("logs", { level, q });

export function view({ logs, path }, { level, q }) {
  const nothing = empty("logs", level || q ? "No line fits these filters" : "Nothing has been logged", "Starts, stops, applications that come and go, and faults are written here.");
  return [
    h(".row", { role: "search" }, filter("q", "Search the log"), filter("level", "Level", LEVELS)),
    card(null, logs.length ? table("Log", COLUMNS, logs, (line) => ({ key: `${line.at} ${line.message}` })) : nothing),
    path && h("small", "The whole log is in ", h("code", path)),
  ];
}
