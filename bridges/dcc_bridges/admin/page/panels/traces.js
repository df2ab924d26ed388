import { legend } from "../charts.js";
import { h } from "../dom.js";
import { SPANS, timeline } from "../evidence.js";
import { duration, toolName, words } from "../format.js";
import { inspector, loadCalls } from "../inspector.js";
import { linkWith } from "../route.js";
import { table, time, toneOf } from "../ui.js";

export { moveFocus as drawn } from "../inspector.js";
export const about = "Where each call's time went: in the gateway, in the queue, on the bus or in the application.";
export const topics = ["calls", "instances"];

export const load = (params) => loadCalls("traces", params);

export function view(data, params) {
  const name = (trace) =>
    h("a.pick.dot", { class: toneOf(trace.status), href: linkWith({ id: trace.call_id }), "aria-current": trace.call_id === data.call?.call_id }, toolName(trace.tool), trace.status !== "success" && h("small", ` ${trace.status}`));
  const columns = [
    ["Time", (trace) => h("span.muted", time(trace.at)), "optional"],
    ["Tool", name, "brief"],
    ["Share of its time", (trace) => timeline(trace.spans, trace.total_ms), "wide"],
    ["Took", (trace) => duration(trace.total_ms), "number"],
  ];
  const key = legend(Object.entries(SPANS).map(([span, meaning]) => [span, `${words(span)}: ${meaning.toLowerCase()}`]));
  return inspector(data, params, [key, table("Traces", columns, data.rows, (trace) => ({ key: trace.call_id }), true)]);
}
