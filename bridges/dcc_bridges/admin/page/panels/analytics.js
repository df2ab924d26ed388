import { get } from "../api.js";
import { bars, calendar, legend, ranking } from "../charts.js";
import { h } from "../dom.js";
import { count, duration, short, toolName, words } from "../format.js";
import { RANGES } from "../inspector.js";
import { link } from "../route.js";
import { card, empty, stat, tabs } from "../ui.js";
import { exporter } from "./calls.js";

export const about = "How much agents call, how long it takes, and how many tokens go back and forth.";
export const topics = ["calls"];
export const pace = 10_000;

const CALLS = [
  { kind: "main", label: "Succeeded", of: (point) => point.calls - point.failures },
  { kind: "failed", label: "Failed", of: (point) => point.failures },
];
const LATENCY = [
  { kind: "pale", label: "95th percentile", of: (point) => point.p95_ms },
  { kind: "main", label: "Median", of: (point) => point.p50_ms },
];
const TOKENS = [
  { kind: "bus", label: "Results", of: (point) => point.output_tokens },
  { kind: "queue", label: "Arguments", of: (point) => point.input_tokens },
];

export async function load({ range = "24h" }) {
  const zone = { utc_offset_minutes: -new Date().getTimezoneOffset() };
  const [stats, series, { days }] = await Promise.all([get("stats", { range }), get("analytics/timeseries", { range, ...zone }), get("analytics/heatmap", zone)]);
  return { range, stats, series, days };
}

export const totals = (stats) => [
  stat("Calls", count(stats.total_calls), `${count(stats.failed_calls)} failed`),
  stat("Median time", stats.total_calls ? duration(stats.latency_ms.p50_ms) : "–", stats.total_calls > 0 && `95% within ${duration(stats.latency_ms.p95_ms)}`),
  stat("Tokens", short(stats.token_usage.total_tokens), "Estimated from size"),
];

export function view({ range, stats, series, days }) {
  const day = { month: "short", day: "numeric" };
  const hour = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const clock = new Intl.DateTimeFormat(undefined, { minute: hour, hour: { weekday: "short", ...hour }, day }[series.granularity]);
  const when = (point) => clock.format(new Date(point.at));
  const chart = (title, parts, options) => card(title, bars(title, series.points, parts, { when, ...options }), legend(parts.map(({ kind, label }) => [kind, label])));
  const top = (title, entries, name, labelOf) => card(title, ranking(entries, labelOf, (value) => link("calls", { range, [name]: value })));
  return [
    h(".row.apart", tabs("range", "Period", RANGES, range), exporter({ range })),
    h(".stats", totals(stats), stat("Succeeded", stats.total_calls ? `${Math.floor(stats.success_rate * 10) / 10}%` : "–", `${count(stats.successful_calls)} of ${count(stats.total_calls)}`)),
    stats.total_calls
      ? h(".thirds", chart("Calls", CALLS, { format: short }), chart("Latency", LATENCY, { format: duration, stacked: false }), chart("Tokens", TOKENS, { format: short }))
      : card(null, empty("analytics", "No calls in this period", "Choose a longer one, or come back when an agent has been at work.")),
    h(".columns", card("Token activity", calendar(days)), top("Top tools", stats.top_tools, "tool", toolName)),
    h(".columns", top("Top agents", stats.top_agents, "agent_id", String), top("Top errors", stats.top_errors, "error_kind", words)),
  ];
}
