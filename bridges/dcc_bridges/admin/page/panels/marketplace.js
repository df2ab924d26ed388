import { get, post } from "../api.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { linkWith } from "../route.js";
import { adder, ask, badge, button, card, empty, facts, field, filter, ifSure, notice, select, table, tabs, toast } from "../ui.js";

export const about = "Find, install and update packages of skills.";
export const pace = 60_000;

// Not in the address, so that neither a link nor a reload makes the gateway contact the public catalog.
let withPublic = false;

export async function load({ tab, q }) {
  const [{ sources }, { packages }] = await Promise.all([get("marketplace/sources"), get("marketplace/installed")]);
  if (tab === "sources") return { sources, packages };
  const found = await get(`marketplace/${tab === "installed" ? "outdated" : "catalog"}`, { q, public: withPublic });
  return { sources, packages, [tab === "installed" ? "updates" : "catalog"]: found };
}

export function view(data, params) {
  const choices = [["", "Browse"], ["installed", `Installed (${data.packages.length})`], ["sources", "Sources"]];
  const offersPublic = !withPublic && params.tab !== "sources" && data.sources.some((source) => source.public);
  const readPublic = () => void (withPublic = true);
  return [
    h(".row.apart", tabs("tab", "View", choices), offersPublic && button("Include the public catalog", readPublic, { title: "The gateway fetches it from GitHub." })),
    (data.catalog ?? data.updates)?.problems.map((problem) => notice("warn", problem)),
    data.catalog ? browse(data, params) : data.updates ? installed(data) : sourceList(data.sources),
  ];
}

const hosts = (names) => (names.length && !names.includes("any") ? names.join(", ") : "All");
const canonical = (name) => name.toLowerCase().replace(/[-_.]+/g, "-");

function browse({ catalog, sources, packages }, { q }) {
  if (!sources.some((source) => withPublic || !source.public)) {
    const add = h("a", { href: linkWith({ tab: "sources" }) }, "Add your studio's catalog");
    return card(null, empty("marketplace", "No catalog yet", add, " to see its packages here."));
  }
  const state = (entry) => {
    const here = packages.find(({ name }) => name === canonical(entry.name));
    if (here && here.version !== entry.version) return h("a", { href: linkWith({ tab: "installed" }) }, `You have ${here.version}`);
    return here ? badge("installed", "good") : button("Install", () => install(entry), { "aria-label": `Install ${entry.name}` });
  };
  const columns = [
    ["Package", (entry) => [h("strong", entry.name), h("p.small.muted", entry.description)], "wrap"],
    ["Version", (entry) => entry.version, "optional"],
    ["For", (entry) => hosts(entry.dcc), "optional"],
    ["Action", state, "number"],
  ];
  const { entries, total } = catalog;
  return card(null, [
    filter("q", "Search packages"),
    entries.length ? table("Packages", columns, entries, ({ name }) => ({ key: name })) : h("p.muted", q ? "No package has those words." : "The catalogs offer nothing."),
    total > entries.length && h("p.small.muted", `The first ${entries.length} of ${total}. Search to narrow them down.`),
  ]);
}

async function install({ name, version, dcc, source }) {
  const body = [
    h("p", "Its code, and that of any package that it needs, will run in your applications with your rights."),
    facts([["Version", version], ["Catalog", source]]),
    dcc.length > 1 && field("Application", select({ name: "dcc" }, [["any", "All"], ...dcc])),
  ];
  const values = await ask(`Install ${name}?`, body, { confirm: "Install" });
  if (values) return change("install", { name, source, ...values }, "Installed");
}

/** Local edits are given up only after a second question, which lists them. */
async function change(action, body, verb) {
  try {
    const answer = await post(`marketplace/${action}`, { ...body, public: withPublic });
    const error = answer.failed?.[0]?.error ?? (answer.problems?.length && { message: answer.problems[0] });
    if (error) throw Object.assign(new Error(error.message), { details: error });
    for (const warning of (answer.updated?.[0] ?? answer).warnings ?? []) toast(warning, "warn");
    return answer.updated?.length === 0 ? "There is no update." : `${verb} ${body.name}.`;
  } catch (error) {
    if (body.force || error.details?.kind !== "local-edits") throw error;
    const { files } = error.details;
    const lost = files ? [h("p", `${body.name} differs from what was installed in ${plural(files.length, "file")}:`), files.slice(0, 10).map((file) => h("code", file.replace(/.*pack-[0-9a-f]{8}./, "")))] : h("p", error.message);
    if (await ask("Lose local edits?", lost, { confirm: "Lose them", danger: true })) return change(action, { ...body, force: true }, verb);
  }
}

function installed({ packages, updates }) {
  if (!packages.length) return card(null, empty("marketplace", "Nothing is installed", h("a", { href: linkWith({ tab: "" }) }, "Browse the catalogs")));
  const among = (rows, { name, dcc }) => rows.find((row) => row.name === name && row.dcc === dcc);
  const actions = (each) => {
    const { name, dcc } = each;
    const newer = among(updates.packages, each);
    const confirmed = (title, text, action, verb, more) =>
      ifSure(`${title} ${name}?`, text, title, () => change(action, { name, dcc, ...more }, verb), action === "uninstall");
    const update = newer && confirmed("Update", `The code of version ${newer.latest_version} will run in your applications.`, "update", "Updated");
    const reinstall = confirmed("Reinstall", "It is fetched again, and any local edits are lost.", "install", "Reinstalled", { source: each.source_url, force: true });
    return h(
      "span",
      newer && button(`Update to ${newer.latest_version}`, update, { class: "primary" }),
      !newer && each.source_url && !among(updates.skipped, each) && button("Reinstall", reinstall, { "aria-label": `Reinstall ${name}` }),
      " ",
      button("Uninstall", confirmed("Uninstall", "Agents lose its skills.", "uninstall", "Removed"), { "aria-label": `Uninstall ${name}` }),
    );
  };
  const columns = [
    ["Package", (each) => [h("strong", each.name), h("p.small.muted", each.skills.slice(0, 6).join(", "), each.skills.length > 6 && ` and ${each.skills.length - 6} more`)], "wrap"],
    ["Version", (each) => [each.version, among(updates.skipped, each) && h("p.small.muted", { title: among(updates.skipped, each).reason }, "Not checked")]],
    ["For", (each) => hosts([each.dcc]), "optional"],
    ["Commit or SHA-256", (each) => h("code", (each.sha256 || each.resolved_commit || "").slice(0, 12)), "optional"],
    ["Actions", actions, "number"],
  ];
  return card(null, table("Installed packages", columns, packages, ({ name, dcc }) => ({ key: `${dcc}/${name}` })));
}

function sourceList(sources) {
  const remove = ({ url }) => ifSure("Remove this source?", "What was installed from it stays, but gets no updates.", "Remove", () => post("marketplace/sources", { source: url, remove: true }));
  const columns = [
    ["Catalog", ({ url }) => h("code", url), "wrap"],
    ["From", ({ origin }) => origin, "optional muted"],
    ["Action", (source) => source.origin === "configured" && button("Remove", remove(source), { "aria-label": `Remove ${source.url}` }), "number"],
  ];
  const input = { "aria-label": "A catalog", placeholder: "A catalog's URL or full path, or a GitHub owner/repo" };
  return card("Sources", [
    h("p.muted", "Of two packages with one name, that of the higher source wins. Add only catalogs that you trust."),
    adder("source", input, (source) => post("marketplace/sources", { source })),
    sources.length > 0 && table("Sources", columns, sources, ({ url }) => ({ key: url })),
  ]);
}
