// The list of calls with one call open beside it, which Calls and Traces share.

import { download, get, hosts, path, post } from "./api.js";
import { h } from "./dom.js";
import { caller, changes, outcome, storedPicture, waterfall } from "./evidence.js";
import { application, count, duration, hostName, toolName, words } from "./format.js";
import { icon } from "./icons.js";
import { current, link, linkWith } from "./route.js";
import { ask, button, card, code, empty, facts, filter, fold, notice, table, time } from "./ui.js";

export const RANGES = [["1h", "Last hour"], ["24h", "24 hours"], ["7d", "7 days"], ["30d", "30 days"]];
const PAGE = 50;
const EXACT = ["tool", "agent_id", "session_id", "error_kind"]; // Set by links from other panels.
const FILTERS = ["q", "status", "range", "instance_id", ...EXACT];
const BATCH_FATES = new Map([
  ["rolled-back", "It ran, and was taken back with the rest of its batch."],
  ["skipped", "Its batch stopped before it."],
]);
let opened = {};

export const filtersOf = (params) => Object.fromEntries(FILTERS.map((name) => [name, params[name]]));

export async function loadCalls(route, params) {
  const [page, instances, call] = await Promise.all([
    get(route, { ...filtersOf(params), cursor: params.cursor, limit: PAGE }),
    hosts(),
    params.id && get(path`traces/${params.id}`).catch((error) => (error.status === 404 ? { missing: error.message } : Promise.reject(error))),
  ]);
  return { rows: page[route], next: page.next_cursor, instances, call };
}

export function inspector({ rows, next, instances, call }, params, list, ...tools) {
  const names = new Map(instances.map((host) => [host.instance_id, hostName(host)]));
  if (params.instance_id && !names.has(params.instance_id)) names.set(params.instance_id, params.instance_id.slice(0, 8));
  const chip = (name) => params[name] && h("a.button", { href: linkWith({ [name]: "", cursor: "" }), "aria-label": `Remove the filter ${params[name]}` }, toolName(params[name]), icon("close"));
  const nothing = FILTERS.some((name) => params[name])
    ? empty("calls", "No call fits these filters", h("a", { href: link(current().panel) }, "Clear them"))
    : empty("calls", "No calls yet", "Every tool that an agent runs is recorded here, with what it changed. ", h("a", { href: link("skills") }, "Try a tool"), ".");
  return [
    h(
      ".row",
      { role: "search" },
      filter("q", "Search tools, callers and errors"),
      filter("status", "Outcome", [["", "Any outcome"], ["success", "Succeeded"], ["failure", "Failed"], ["replayed", "Replayed"]]),
      filter("instance_id", "Instance", [["", "All instances"], ...names]),
      filter("range", "Period", [["", "All time"], ...RANGES]),
      EXACT.map(chip),
      tools,
    ),
    h(
      ".split",
      h(
        ".stack",
        card(null, rows.length ? list : nothing),
        h(".row.end", params.cursor && h("a.button", { href: linkWith({ cursor: "" }) }, "Back to the newest"), next && h("a.button", { href: linkWith({ cursor: next }) }, "Older")),
      ),
      call && detail(call),
    ),
  ];
}

/** The focus follows a call that the user opens, and goes back to its row when they close it. */
export function moveFocus({ call }) {
  const { panel } = current();
  const [before, now] = [opened.panel === panel && opened.id, call?.call_id];
  opened = { panel, id: now };
  if (now && now !== before) document.getElementById("detail").focus();
  else if (!now && before && document.activeElement.id === "main") {
    const rows = [...document.querySelectorAll(".pick")];
    rows.find((row) => new URLSearchParams(row.hash.split("?")[1]).get("id") === before)?.focus();
  }
}

function detail(call) {
  const close = linkWith({ id: "" });
  const onkeydown = (event) => void (event.key === "Escape" && location.assign(close));
  const props = { id: "detail", key: call.call_id, tabindex: -1, "aria-label": "The chosen call", onkeydown };
  const closer = h("a.button.quiet", { href: close, "aria-label": "Close the call" }, icon("close"));
  if (call.missing) return h("aside.card", props, h("header", h("h2", "Not found"), closer), h(".body", h("p", call.missing)));
  const isBatch = call.steps.length > 1;
  const undo = call.undoable && button([icon("undo"), "Undo"], () => confirmUndo(call));
  const stepTitle = (step, index) => `${index + 1}. ${toolName(step.tool)}${step.status === "failure" ? ` (${words(step.error_kind).toLowerCase()})` : ""}`;
  return h(
    "aside.card",
    props,
    h("header", h(".row", h("h2", isBatch ? `Batch of ${call.steps.length}` : toolName(call.tool)), !isBatch && outcome(call)), h(".row", undo, closer)),
    h(
      ".body",
      isBatch ? call.steps.map((step, index) => fold(stepTitle(step, index), h(".stack.inset", evidence(step)), step.status === "failure")) : evidence(call.steps[0]),
      h("section.stack.tight", h(".row.apart", h("h3", "Timing"), h("span.muted", duration(call.total_ms))), waterfall(call)),
      facts([
        ["When", time(call.at)],
        ["Caller", [caller(call), h("p.small.muted", `${call.principal}, over ${call.via}`)]],
        ["Application", call.instance_id && `${application(call.dcc_type)} · ${call.instance_id.slice(0, 8)}`],
        ["Tokens, estimated", `${count(call.input_tokens)} in, ${count(call.output_tokens)} out`],
        ["Session", call.session_id && h("a", { href: link("calls", { session_id: call.session_id }) }, call.session_id)],
        ["Request", h("code", call.request_id ?? call.call_id)],
      ]),
      call.answers?.length > 0 && fold("Questions that it asked", code("the questions and answers", call.answers)),
      call.related.length > 0 && fold("Other calls in this trace", related(call.related)),
      h(
        ".row",
        button("Issue report", () => showReport(call)),
        button([icon("download"), "Private debug bundle"], () => download(path`debug-bundle/${call.call_id}`, {}, `call-${call.call_id}.json`), { class: "quiet" }),
      ),
    ),
  );
}

function evidence(step) {
  const failed = step.status === "failure";
  const message = BATCH_FATES.get(step.error_kind) ?? (step.message || step.result?.message);
  const certainty = { no: "It never started, so a retry is safe.", unknown: "Whether it ran is not known: look at the scene before a retry." };
  return [
    failed ? notice("bad", h("p", [message]), h("small", certainty[step.started])) : message && h("p", [message]),
    step.pictures.map(storedPicture),
    step.error_kind !== "rolled-back" && changes(step.changes),
    fold("Arguments", code("the arguments", step.arguments), true),
    step.result == null ? !failed && h("p.muted", "No result is kept for this call.") : fold("Result", code("the result", step.result), !message),
    step.stdout && fold("Printed output", code("the printed output", step.stdout)),
  ];
}

function related(calls) {
  const name = (call) => h("a.pick", { href: linkWith({ id: call.call_id }) }, toolName(call.tool));
  const columns = [["Tool", name, "wide"], ["Outcome", outcome], ["Took", (call) => duration(call.duration_ms), "number"]];
  return table("Other calls in this trace", columns, calls, (call) => ({ key: call.id }));
}

async function confirmUndo(call) {
  const body = [h("p", "Nothing changes if that would take back later work by the artist or by an agent."), call.steps.map((step) => changes(step.changes))];
  if (!(await ask(`Undo ${call.steps.length > 1 ? "this batch" : toolName(call.tool)}?`, body, { confirm: "Undo", danger: true }))) return null;
  const { output } = await post(path`calls/${call.call_id}/undo`);
  if (!output.success) throw new Error(output.message);
  return output.message;
}

async function showReport(call) {
  const { github_issue: issue } = await get(path`issue-report/${call.call_id}`);
  const body = [h("p", "It leaves out what is private to your work, and is sent nowhere. Read it before you post it."), code("the report", `${issue.title}\n\n${issue.body}`)];
  await ask("Issue report", body, { confirm: "Done", cancels: false });
}
