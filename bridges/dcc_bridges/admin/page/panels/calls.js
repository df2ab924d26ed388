import { download } from "../api.js";
import { callTable } from "../evidence.js";
import { icon } from "../icons.js";
import { filtersOf, inspector, loadCalls } from "../inspector.js";
import { linkWith } from "../route.js";
import { button } from "../ui.js";

export { moveFocus as drawn } from "../inspector.js";
export const about = "Every tool that ran or was refused, who asked for it, and what it changed.";
export const topics = ["calls", "instances"];

export const load = (params) => loadCalls("calls", params);

export const exporter = (params) =>
  button([icon("download"), "Export CSV"], () => download("analytics/export", { ...filtersOf(params), format: "csv" }, "calls.csv"));

export function view(data, params) {
  const list = callTable(data.rows, (call) => linkWith({ id: call.call_id }), data.call?.call_id);
  return inspector(data, params, list, exporter(params));
}
