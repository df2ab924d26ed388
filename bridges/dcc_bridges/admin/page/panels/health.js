import { download, get } from "../api.js";
import { h } from "../dom.js";
import { callTable, caller } from "../evidence.js";
import { application, count, duration, plural, toolName, words } from "../format.js";
import { icon } from "../icons.js";
import { link } from "../route.js";
import { badge, button, card, code, empty, facts, fold, notice, stat, table, tabs, time } from "../ui.js";

export const about = "How the gateway is doing, what it allows, and what agents have reported.";
export const pace = 5000;

const SEVERITIES = { blocked: "bad", blocker: "bad", degraded: "warn", workaround_found: "warn" };
const VIEWS = [
  { tab: "", label: "Status", route: "health", show: status },
  { tab: "governance", label: "Governance", route: "governance", show: governance },
  { tab: "traffic", label: "Traffic", route: "traffic", show: traffic },
  { tab: "searches", label: "Searches", route: "search-telemetry", show: searches },
  { tab: "feedback", label: "Feedback", route: "feedback", show: feedback },
];
let update;

const viewOf = (params) => VIEWS.find(({ tab }) => tab === params.tab) ?? VIEWS[0];
const megabytes = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;

export const load = (params) => get(viewOf(params).route);

export const view = (data, params) => [tabs("tab", "View", VIEWS.map(({ tab, label }) => [tab, label])), h(".stack", { key: params.tab }, viewOf(params).show(data))];

function status(health) {
  const { state, instances } = health;
  const check = async () => void (update = await get("/v1/update/check"));
  return [
    !health.ok && notice("bad", "The state file cannot be written, so edits are refused. Free some disk space, and run ", h("code", "dcc-mcp-cli doctor"), "."),
    h(
      ".stats",
      stat("Gateway", health.ok ? "Healthy" : "Failing", `Up for ${duration(health.uptime_secs * 1000)}`),
      stat("Applications", instances.total, `${instances.ready} ready`),
      stat("Calls in flight", health.calls_in_flight, "Waiting or running"),
      stat("Memory", megabytes(health.memory_bytes), `Process ${health.pid}`),
    ),
    h(
      ".columns",
      card(
        "Version",
        [
          facts([["Gateway", health.version], ["Bus protocol", health.bus_protocol], ["Mode", health.read_only ? "Read-only" : "Edits allowed"]]),
          code("the gateway's address", health.url),
          h("div", { role: "status" }, update ? notice(update.update_available ? "info" : "", update.message) : h("small", "It looks for updates only when you ask.")),
        ],
        button("Check for updates", check),
      ),
      card("Records", [
        facts([["Calls on record", count(state.audit_rows)], ["Kept at most", count(state.max_audit_rows)], ["State file", megabytes(state.size_bytes)]]),
        code("the state file's path", state.path),
      ]),
    ),
  ];
}

function governance({ policy, refusals }) {
  const shown = (name, value) => {
    if (Array.isArray(value)) return value.join(", ") || (name.startsWith("allowed") ? "All" : "None");
    return typeof value === "boolean" ? (value ? "Yes" : "No") : value || "None";
  };
  const none = empty("health", "Nothing has been refused", "Calls that the policy turns away are listed here.");
  return [
    card("Policy in force", [h(".roomy", facts(Object.entries(policy).map(([name, value]) => [words(name).replace("dcc", "DCC"), shown(name, value)]))), h("small", "It is set by the flags that the gateway was started with.")]),
    card("Refused calls", refusals.calls.length ? callTable(refusals.calls, (call) => link("calls", { id: call.call_id })) : none, badge(count(refusals.total))),
  ];
}

function traffic({ enabled, reason, frames }) {
  if (!frames.length) {
    const advice = [reason, " To see requests here, give ", h("code", "--traffic-config"), " a file with an ", h("code", "admin_live"), " sink."];
    return card(null, empty("calls", enabled ? "No frames yet" : "Traffic is not being recorded", enabled && !reason ? "Requests and answers appear here as they pass." : advice));
  }
  const frame = ({ id, timestamp_ns: at, attributes }) => {
    const isRequest = attributes.leg === "client_to_gateway";
    const subject = isRequest ? attributes.body?.data?.tool_slug : attributes.http?.status;
    const summary = h("summary", time(new Date(at / 1e6).toISOString()), badge(isRequest ? "request" : "answer", isRequest ? "info" : ""), attributes.http?.url, h("span.muted", subject));
    return h("details", { key: id }, summary, code("the frame", attributes));
  };
  const save = button([icon("download"), "Export"], () => download("traffic/export", {}, "traffic.jsonl"));
  return card(`The latest ${plural(frames.length, "frame")}`, h(".stack.tight.frames", frames.map(frame)), save);
}

function searches({ stats, recent }) {
  if (!recent.length) return card(null, empty("skills", "No searches", "What agents have looked for since the gateway started is listed here."));
  const share = (rate) => `${Math.round(100 * rate)}%`;
  const columns = [
    ["Time", (search) => time(search.at), "muted"],
    ["Query", (search) => search.query_preview, "wrap"],
    ["Caller", caller, "brief optional"],
    ["Hits", (search) => (search.zero_results ? badge("none", "warn") : count(search.total)), "number"],
    ["Called", (search) => (search.selected_rank ? `Hit ${search.selected_rank}` : "–"), "number"],
  ];
  return [
    h(
      ".stats",
      stat("Searches", count(stats.total_searches), "The latest, since the gateway started"),
      stat("Found nothing", share(stats.zero_result_rate), "A tool may be missing"),
      stat("Led to a call", share(stats.call_after_search_rate), `${share(stats.top1_hit_rate)} to the first hit`),
    ),
    card(null, table("Searches", columns, recent, (search) => ({ key: search.search_id }))),
  ];
}

function feedback({ entries }) {
  if (!entries.length) return card(null, empty("logs", "No reports", "When a tool gets in an agent's way, the agent can say so. Its reports stay on this machine."));
  const columns = [
    ["Time", (entry) => time(entry.recorded_at), "muted"],
    ["Severity", (entry) => badge(entry.severity, SEVERITIES[entry.severity])],
    ["Tool", (entry) => [toolName(entry.tool_name ?? entry.tool_slug), h("small", application(entry.dcc_type))], "brief optional"],
    ["Report", (entry) => [h("strong", entry.intent), h("p.muted", entry.blocker ?? entry.observed), fold("The whole report", code("the report", entry))], "wrap"],
  ];
  return card(null, table("Feedback", columns, entries, (entry) => ({ key: entry.feedback_id })));
}
