import { get, hosts } from "../api.js";
import { h } from "../dom.js";
import { callTable } from "../evidence.js";
import { fileName, hostTitle, plural } from "../format.js";
import { link } from "../route.js";
import { badge, card, code, empty, notice, stat, table, tabs } from "../ui.js";
import { totals } from "./analytics.js";
import { doing, noHosts } from "./instances.js";

export const about = "What agents have done in the last 24 hours, and how to connect another.";
export const pace = 5000;

const PROMPT = `Use the dcc-mcp tools to work in my open application.
1. Search for what you need.
2. Describe a tool if its hit says too little.
3. Call it, and check what it changed.
If a step goes wrong, call undo. Ask before you discard unsaved work or overwrite a file.`;
const RECIPES = [
  ["See what is open", "dcc-mcp-cli list"],
  ["Find a tool", "dcc-mcp-cli search create a sphere"],
  ["Take back your last edit", "dcc-mcp-cli call undo"],
  ["Find out why something does not connect", "dcc-mcp-cli doctor"],
];
let clients;

export async function load() {
  const [instances, stats, { calls }, { runs }] = await Promise.all([hosts(), get("stats", { range: "24h" }), get("calls", { limit: 7 }), get("workflows")]);
  clients ??= (await get("clients").catch(() => ({}))).clients; // Without them, the gateway's URL still serves.
  return { instances, stats, calls, running: runs.filter((run) => !run.terminal).length };
}

export function view({ instances, stats, calls, running }, params) {
  const ready = instances.filter((host) => host.status === "available").length;
  const name = (host) => [h("a.pick", { href: link("instances") }, hostTitle(host)), h("small", host.scene ? fileName(host.scene) : "No saved scene")];
  const columns = [["Application", name, "wide"], ["Doing", doing, "brief optional muted"], ["State", (host) => badge(host.status)]];
  const noCalls = empty("calls", "No calls yet", "Connect an agent, or ", h("a", { href: link("skills") }, "try a tool"), " yourself.");
  const activity = [
    card("Latest calls", calls.length ? h(".compact", callTable(calls, (call) => link("calls", { id: call.call_id }))) : noCalls, h("a", { href: link("calls") }, "All calls")),
    h(
      ".stack",
      card("Applications", instances.length ? table("Applications", columns, instances, (host) => ({ key: host.instance_id })) : noHosts()),
      card("Tell your agent", code("the prompt", PROMPT)),
    ),
  ];
  const start = [
    card("Connect an agent", connect(params.client)),
    card("From a terminal", RECIPES.map(([label, command]) => h(".field", h("small", label), code(command, command)))),
  ];
  const rows = [h(".columns", { key: "activity" }, activity), h(".columns", { key: "start" }, start)];
  return [
    running > 0 && notice("info", `${plural(running, "workflow")} under way. `, h("a", { href: link("jobs") }, "Follow or approve")),
    h(".stats", stat("Applications", instances.length, `${ready} available`), totals(stats)),
    calls.length ? rows : rows.reverse(),
  ];
}

function connect(chosen = clients?.[0].name ?? "url") {
  const client = clients?.find(({ name }) => name === chosen);
  const choices = [...(clients ?? []).map(({ name, title }) => [name, title]), ["url", "By URL"]];
  const byUrl = [h("p.muted", "Any MCP client that speaks streamable HTTP takes this address. From another machine it also needs a token."), code("the MCP address", `${location.origin}/mcp`)];
  const byFile = () => [
    h("p.muted", "On the gateway's machine, run ", h("code", `dcc-mcp-cli setup --client ${client.name}`), ", or add this to ", h("code", { title: client.file }, fileName(client.file)), ":"),
    code(`the entry for ${client.title}`, client.snippet.trim()),
  ];
  return [tabs("client", "Client", choices, chosen), client ? byFile() : byUrl];
}
