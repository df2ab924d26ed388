import { get, hosts, path, post } from "../api.js";
import { h } from "../dom.js";
import { application, duration, fileName, hostTitle, plural, toolName, words } from "../format.js";
import { icon } from "../icons.js";
import { link, redraw } from "../route.js";
import { badge, button, card, code, empty, facts, fold, notice, table, time } from "../ui.js";

export const about = "The applications that agents can reach, and what each is doing.";
export const topics = ["instances"];
export const isMoving = ({ instances }) => instances.some((host) => host.busy?.tool);

const THUMBNAIL_MS = 10_000;
const thumbnails = new Map();
const updates = new Map();

export async function load() {
  const [instances, gone] = await Promise.all([hosts(), get("deregistered")]);
  for (const id of thumbnails.keys()) if (!instances.some((host) => host.instance_id === id)) thumbnails.delete(id);
  instances.forEach(lookAt);
  return { instances, gone: gone.instances };
}

// Nothing waits for a thumbnail: it is drawn when it comes.
async function lookAt({ instance_id: id, status }) {
  const last = thumbnails.get(id);
  if (last?.status === status && Date.now() - last.at < THUMBNAIL_MS) return;
  const asked = { at: Date.now(), status };
  thumbnails.set(id, { ...last, ...asked });
  const answer = await get(path`instances/${id}/thumbnail`).catch((error) => ({ reason: error.message }));
  thumbnails.set(id, { ...answer, ...asked });
  redraw();
}

export const noHosts = () =>
  empty("instances", "No application is connected", "Run ", h("code", "dcc-mcp-cli setup"), " once, then open Blender, Maya or another DCC. It appears here by itself.");

export function doing({ busy, queue, status }) {
  if (busy) return `${busy.tool ? `Running ${toolName(busy.tool)}` : "Busy with its own work"} for ${duration(busy.seconds * 1000)}`;
  if (status === "paused") return "The artist has switched agents off";
  if (status === "unreachable") return "Its process lives, but it does not answer";
  return queue.waiting + queue.held ? `${plural(queue.waiting + queue.held, "call")} in hand` : "Idle";
}

export function view({ instances, gone }) {
  const columns = [
    ["Application", (host) => `${application(host.dcc_type)} · ${host.instance_id.slice(0, 8)}`],
    ["Scene", (host) => fileName(host.scene || "–"), "wide"],
    ["Why", (host) => badge(host.reason, host.reason === "exited" ? "" : "bad")],
    ["Left", (host) => time(host.left_at), "number"],
  ];
  return [
    instances.length ? h(".grid.top", instances.map(instance)) : card(null, noHosts()),
    gone.length > 0 && card("Recently closed", table("Recently closed", columns, gone.slice(0, 10), (host) => ({ key: host.instance_id }))),
  ];
}

function instance(host) {
  const id = host.instance_id;
  const { jpeg, reason } = thumbnails.get(id) ?? {};
  const checks = Object.entries(host.readiness);
  const unready = checks.filter(([, holds]) => !holds).map(([name]) => words(name));
  const checkVersion = async () => void updates.set(id, (await post(path`instances/${id}/update`)).message);
  const picture = jpeg ? h("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: `The window of ${hostTitle(host)}` }) : [icon("instances"), h("small", reason)];
  const body = [
    h("div", h(".row.apart", h("h2", hostTitle(host)), badge(host.status)), h("p.muted.clip", { title: host.scene }, host.scene ? fileName(host.scene) : "No saved scene")),
    host.busy && notice("warn", doing(host)),
    host.host_code_outdated && notice("warn", "It runs older host code. Run ", h("code", "dcc-mcp-cli setup"), ", then restart it when convenient."),
    facts([
      ["Queue", `${host.queue.waiting} waiting, ${host.queue.held} running`],
      ["Readiness", unready.length ? h("span.dot.warn", `Waiting for: ${unready.join(", ")}`) : h("span.dot.good", `${checks.length} of ${checks.length} checks`)],
      ["Host code", host.core_version ?? host.adapter_version],
      ["Undo", host.undo ? "One step for each edit" : "Not available"],
    ]),
    host.skill_problems.length > 0 && fold("Skill problems", h(".stack.tight", host.skill_problems.map((problem) => notice("warn", problem)))),
    fold("Connection", h(".stack.tight", facts([["Instance", h("code", host.instance_short)], ["Process", host.pid], ["Adapter", host.adapter_version]]), code("its MCP address", host.mcp_url))),
    updates.has(id) && h("p.notice", { role: "status" }, updates.get(id)),
    h(".row", h("a.button", { href: link("calls", { instance_id: id }) }, "Calls"), h("a.button", { href: link("skills", { instance_id: id }) }, "Skills"), button("Check for updates", checkVersion, { class: "quiet" })),
  ];
  return h("article.card", { key: id, "aria-label": hostTitle(host) }, h(".thumbnail", picture), h(".body", body));
}
