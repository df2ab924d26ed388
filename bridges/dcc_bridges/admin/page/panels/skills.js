import { get, hosts, path, post, send } from "../api.js";
import { h } from "../dom.js";
import { freshResult } from "../evidence.js";
import { hostName, plural, toolName } from "../format.js";
import { icon } from "../icons.js";
import { link, linkWith } from "../route.js";
import { argumentsOf, fields } from "../schema-form.js";
import { adder, ask, badge, button, card, code, empty, filter, fold, form, ifSure, inline, notice, table, tabs } from "../ui.js";
import { noHosts } from "./instances.js";

export const about = "The tools that each application offers, and the folders that they come from.";
export const topics = ["skills", "instances"];

let latest = {}; // The last run from this page: its slug, and its reply or error.

export async function load(params) {
  if (params.tab === "paths") return get("skill-paths");
  const instances = await hosts();
  // A host that was chosen and has gone is not replaced by another, or a filled-in form would run there.
  const host = instances.find((each) => each.instance_id.startsWith(params.instance_id ?? ""));
  if (!host) return { instances };
  const scope = { instance_id: host.instance_id };
  const [{ skills }, { tools }] = await Promise.all([get("skills", scope), get("tools", scope)]);
  const chosen = tools.find((tool) => tool.name === params.tool);
  const described = chosen && (await get(path`/v1/tools/${chosen.slug}`)).tool;
  const instructions = skills.some(({ name }) => name === chosen?.skill) && (await get("skill-detail", { ...scope, name: chosen.skill })).instructions;
  return { instances, host, skills, tools, chosen, described, instructions };
}

export function view(data, params) {
  const reload = async () => `Read the skills of ${plural((await post("/v1/reload_skills")).instances.length, "application")} again.`;
  return [h(".row.apart", tabs("tab", "View", [["", "Tools"], ["paths", "Paths"]]), button("Reload skills", reload)), data.paths ? folders(data.paths) : catalog(data, params)];
}

function catalog({ instances, host, skills, tools, ...tool }, params) {
  if (!instances.length) return card(null, noHosts());
  if (!host) return card(null, empty("instances", "That application has closed", h("a", { href: link("skills") }, "Choose another")));
  const wanted = (params.q ?? "").toLowerCase().split(/\s+/);
  const fits = (each) => wanted.every((word) => `${each.name} ${each.skill} ${each.description}`.toLowerCase().includes(word));
  const groups = Map.groupBy(tools.filter(fits), (each) => each.skill);
  const item = (each) =>
    h("a", { key: each.name, href: linkWith({ instance_id: host.instance_id, tool: each.name }), "aria-current": each === tool.chosen, title: each.description }, toolName(each.name));
  const group = (name) => {
    const skill = skills.find((each) => each.name === name);
    const summary = h("summary", h("span.clip", name), skill?.loaded && badge("loaded"), h("small", groups.get(name).length));
    return h("details", { key: name, open: Boolean(params.q) || name === tool.chosen?.skill }, summary, skill && h("p.small.muted", skill.description), groups.get(name).map(item));
  };
  const choices = instances.map((each) => [each.instance_id, hostName(each)]);
  const list = [
    filter("instance_id", "Instance", choices, host.instance_id),
    filter("q", `Search ${plural(tools.length, "tool")}`),
    groups.size ? h("nav.tree", { "aria-label": "Tools" }, [...groups.keys()].sort().map(group)) : h("p.muted", "No tool has those words."),
  ];
  const hint = empty("skills", "Choose a tool", "Open a skill to see its tools. You can run any of them from here, just as an agent would.");
  return h(".browser", card(null, list), tool.chosen ? runner(host, tool, skills) : card(null, hint));
}

function runner(host, { chosen, described, instructions }, skills) {
  const { slug } = chosen;
  const isDestructive = !chosen.read_only && described.annotations?.destructiveHint;
  const run = async (values) => {
    try {
      const given = argumentsOf(described.inputSchema, values);
      const warning = [h("p", `It can remove or overwrite work in ${hostName(host)}.`), code("the arguments", given)];
      if (isDestructive && !(await ask(`Run ${toolName(chosen.name)}?`, warning, { confirm: "Run", danger: true }))) return;
      latest = { slug, reply: await post("/v1/call", { tool_slug: slug, arguments: given }) };
    } catch (error) {
      latest = { slug, error };
    }
  };
  const submit = h(".row", h("button.primary", icon("play"), "Run"), h("span.muted", `in ${hostName(host)}`));
  const kind = chosen.read_only ? badge("Read-only", "good") : isDestructive ? badge("Destructive", "bad") : badge("Makes changes", "warn");
  const source = skills.find(({ name }) => name === chosen.skill)?.path;
  return h(
    "section.card",
    { key: slug, id: "runner", tabindex: -1 },
    h("header", h("h2", toolName(chosen.name)), kind),
    h(
      ".body",
      h("p.muted", inline(described.description)),
      form({ class: "stack", "aria-label": "Arguments" }, run, fields(described.inputSchema), submit),
      h(".stack", { role: "status" }, latest.slug === slug && outcome(latest)),
      instructions && fold("The skill's instructions", h("p.prose", inline(instructions))),
      fold("Slug, folder and schema", h(".stack.tight", code("the slug", slug), source && code("the folder", source), code("the schema", described.inputSchema))),
    ),
  );
}

function outcome({ reply, error }) {
  if (error) return notice("bad", error.message);
  const { output, stdout, request_id: id } = reply;
  if (output?.job_id) return notice("info", "It runs as a job. ", h("a", { href: link("jobs") }, "Follow it"));
  return [
    notice(output?.success === false ? "bad" : "good", output?.message ?? "Done.", " ", h("a", { href: link("calls", { id }) }, "See the call")),
    freshResult(output),
    stdout && fold("Printed output", code("the printed output", stdout), true),
  ];
}

function folders(paths) {
  const remove = (entry) => ifSure("Remove this folder?", `Agents lose the skills in ${entry.path}. The files stay.`, "Remove", () => send("DELETE", path`skill-paths/${entry.id}`));
  const columns = [
    ["Folder", (entry) => h("code", entry.path), "wrap"],
    ["Skills", (entry) => (entry.exists ? entry.skill_count : badge("missing", "bad")), "number"],
    ["From", (entry) => (entry.source === "admin" ? "This page" : "An application"), "optional muted"],
    ["Action", (entry) => entry.source === "admin" && button("Remove", remove(entry), { "aria-label": `Remove ${entry.path}` }), "number"],
  ];
  const input = { "aria-label": "A folder of skills", placeholder: "The full path of a folder of skills" };
  return card("Skill paths", [
    h("p.muted", "Skills are code that runs inside your applications, so add only folders that you trust."),
    adder("folder", input, (text) => post("skill-paths", { path: text })),
    paths.length > 0 && table("Skill paths", columns, paths, (entry) => ({ key: entry.id })),
  ]);
}

let opened;

/** The keyboard goes to a tool when it is chosen from the list. */
export function drawn({ chosen }) {
  if (chosen && chosen.slug !== opened && document.activeElement.closest(".tree")) document.getElementById("runner").focus();
  opened = chosen?.slug;
}
