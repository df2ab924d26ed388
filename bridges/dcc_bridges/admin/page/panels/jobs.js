import { get, path, post, send } from "../api.js";
import { h } from "../dom.js";
import { application, duration, toolName, words } from "../format.js";
import { link } from "../route.js";
import { ask, badge, button, card, empty, field, ifSure, notice, table, time, toneOf } from "../ui.js";

export const about = "Work that takes a while, and decisions that wait for a person.";
export const topics = ["jobs", "workflows"];
export const isMoving = ({ tasks, active }) => tasks.some((job) => !job.completed_at) || active.some((run) => !run.approvals.length);

const MAX_ENDED_RUNS = 20;
const MAX_SHOWN_STEPS = 30;

export async function load() {
  const [{ tasks }, { runs }, { schedules, problems }] = await Promise.all([get("jobs", { limit: 50 }), get("workflows"), get("/v1/schedules")]);
  const status = (run) => get(path`workflows/${run.workflow_id}`, { include_outputs: false });
  const active = await Promise.all(runs.filter((run) => !run.terminal).reverse().map(status)); // A new one moves no button.
  return { tasks, active, ended: runs.filter((run) => run.terminal).slice(0, MAX_ENDED_RUNS), schedules, problems };
}

export function view({ tasks, active, ended, schedules, problems }) {
  const noJobs = empty("jobs", "No jobs", "A render or another long call becomes a job, which you can follow and cancel here.");
  const noRuns = empty("traces", "No workflow has run", "Start one with ", h("code", "dcc-mcp-cli workflow run FILE"), ". Steps that need your approval will wait here.");
  return [
    h(".columns.top", { hidden: !active.length }, active.map(workflow)),
    card("Jobs", tasks.length ? table("Jobs", JOBS, tasks, (job) => ({ key: job.job_id })) : noJobs),
    ended.length ? card("Ended workflows", table("Ended workflows", RUNS, ended, (run) => ({ key: run.workflow_id }))) : !active.length && card("Workflows", noRuns),
    schedules.length + problems.length > 0 && card("Schedules", [problems.map((problem) => notice("bad", problem)), table("Schedules", SCHEDULES, schedules, ({ id }) => ({ key: id }))]),
  ];
}

const took = (from, to) => (from ? duration((to ? Date.parse(to) : Date.now()) - Date.parse(from)) : "–");

function canceller(name, route) {
  const cancel = ifSure(`Stop ${name}?`, "A running tool stops at its next check. What has been done so far stays.", "Stop it", () => send("DELETE", route));
  return button("Cancel", cancel, { "aria-label": `Cancel ${name}` });
}

function progress({ status, progress: done, error }) {
  if (status !== "running") return h("span.muted", { title: error }, error);
  const label = done?.message ?? (done?.total ? `${done.current} of ${done.total}` : "Running");
  return [done?.total > 0 && h("progress", { max: done.total, value: done.current, "aria-label": label }), h("small", label)];
}

const JOBS = [
  ["Tool", (job) => [h("strong", toolName(job.tool)), h("small", application(job.dcc_type))], "brief"],
  ["State", (job) => badge(job.status)],
  ["Progress", progress, "wide"],
  ["Started", (job) => time(job.created_at), "optional muted"],
  ["Took", (job) => took(job.started_at, job.completed_at), "number optional"],
  ["Action", (job) => (job.completed_at ? h("a", { href: link("calls", { id: job.job_id }) }, "Details") : canceller(toolName(job.tool), path`jobs/${job.job_id}`)), "number"],
];
const RUNS = [
  ["Workflow", (run) => h("strong", run.name), "brief"],
  ["State", (run) => badge(run.status)],
  ["Outcome", (run) => run.error?.message ?? `${run.progress.completed_steps} of ${run.progress.total_steps} steps`, "wrap muted"],
  ["Started", (run) => time(run.created_at), "optional muted"],
  ["Took", (run) => took(run.created_at, run.completed_at), "number optional"],
];
const SCHEDULES = [
  ["Schedule", (each) => h("strong", each.id), "brief"],
  ["Workflow", (each) => each.workflow, "wide"],
  ["State", (each) => badge(each.running ? "running" : each.enabled ? "active" : "off")],
  ["Next", (each) => (each.webhook ? h("code", each.webhook.path) : time(each.next_fire)), "number"],
];

function workflow(run) {
  const route = path`workflows/${run.workflow_id}`;
  const steps = Object.entries(run.steps);
  const step = ([id, { status }]) => h("li.dot", { class: toneOf(status === "pending" ? "" : status) }, id, h("small", words(status)));
  return h(
    "section.card",
    { key: run.workflow_id, "aria-label": run.name },
    h("header", h(".row", h("h2", run.name), run.approvals.length ? badge("Needs approval", "warn") : badge(run.status)), canceller(run.name, route)),
    h(
      ".body",
      h("ol.steps", steps.slice(0, MAX_SHOWN_STEPS).map(step), steps.length > MAX_SHOWN_STEPS && h("li.muted", `and ${steps.length - MAX_SHOWN_STEPS} more`)),
      run.approvals.map((approval) => question(route, approval)),
    ),
  );
}

// The prompt goes with the decision, so that it holds only for the question that was read.
function question(route, { step_id, prompt }) {
  const decide = (approved, reason = "") => post(`${route}/approve`, { step_id, prompt, approved, reason });
  const refuse = async () => {
    const body = [h("p", "The workflow stops here."), field("Reason", h("input", { name: "reason", maxlength: 2000 }))];
    const answer = await ask("Refuse this step?", body, { confirm: "Refuse", danger: true });
    if (answer) await decide(false, answer.reason);
  };
  const approve = () => decide(true).then(() => "Approved.");
  return h(".notice.warn.row", { key: `${step_id} ${prompt}` }, h("p.grow.prose", prompt), h(".row", button("Refuse", refuse), button("Approve", approve, { class: "primary" })));
}
