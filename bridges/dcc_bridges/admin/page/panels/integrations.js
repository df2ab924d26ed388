import { get, post, send } from "../api.js";
import { h } from "../dom.js";
import { count, words } from "../format.js";
import { ask, badge, button, card, code, facts, field, fold, form, ifSure, notice, time } from "../ui.js";

export const about = "Send traces, errors and events to your studio's tools. Nothing leaves until you set it up.";
export const topics = [];

const PURPOSES = {
  otlp: "A trace of each call, for Jaeger, Tempo or any OpenTelemetry collector.",
  sentry: "The gateway's own errors, and applications that crash.",
  webhook: "Events as signed JSON, posted to an address of yours.",
  wecom: "Events as messages from a WeCom group robot.",
};
const TONES = { active: "good", failing: "bad", unavailable: "warn" };
const saves = new Map(); // A saved form is made anew, so that its secrets show masked again.

export const load = () => get("integrations");

export function view(data) {
  const { config } = data.integrations.find(({ kind }) => kind === "webhook");
  const addWebhook = async () => {
    const blank = { ...config, enabled: true, url: "", secret: "", headers: {} };
    const body = [field("Name", h("input", { name: "label", required: true })), inputs({ kind: "webhook", config: blank }, data)];
    const values = await ask("Add a webhook", body, { confirm: "Add" });
    if (!values) return;
    if (data.integrations.some(({ name }) => name === values.label)) throw new Error(`There is already one named ${values.label}.`);
    await send("PUT", "integrations", { kind: "webhook", name: values.label, config: configOf(blank, values) });
  };
  return [
    h(
      ".stack.measure",
      data.integrations.map((row) => integration(row, data)),
      card("Prometheus", [h("p.muted", "Counts of calls, queues and jobs, for your scraper to fetch."), code("the metrics address", `${location.origin}/metrics`)], badge("Always on", "good")),
    ),
    h(".row", button("Add another webhook", addWebhook)),
  ];
}

function integration(row, data) {
  const { kind, name, delivery } = row;
  const store = async (config) => {
    await send("PUT", "integrations", { kind, name, config });
    saves.set(name, Date.now());
    return config ? "Saved." : "Removed.";
  };
  const test = async (element) => {
    if (!element.form.reportValidity()) return null;
    const { ok, message } = await post("integrations/test", { kind, name, config: configOf(row.config, Object.fromEntries(new FormData(element.form))) });
    if (!ok) throw new Error(message);
    return message;
  };
  const remove = ifSure(`Remove ${row.label}?`, "Its address and secrets are forgotten.", "Remove", () => store(null));
  const buttons = h(".row", h("button.primary", "Save"), button("Send a test", test), row.config.url && button("Remove", remove, { class: "quiet" }));
  const settings = form({ class: "stack", "aria-label": row.label }, (values) => store(configOf(row.config, values)), h(".stack", { key: saves.get(name) }, inputs(row, data)), buttons);
  return h(
    "section.card",
    { key: name, "aria-label": row.label },
    h("header.top", h("div", h("h2", name === kind ? row.label : name), h("p.muted", PURPOSES[kind])), badge(row.status, TONES[row.status])),
    h(
      ".body",
      row.message && notice(TONES[row.status], row.message),
      row.variables_set.length > 0 && notice("", `Set by ${row.variables_set.join(", ")}, which wins again at the next start.`),
      row.status !== "off" && delivery && facts([["Sent", count(delivery.sent)], ["Failed or dropped", count(delivery.failed + delivery.dropped)], ["Last sent", time(delivery.last_sent_at)]]),
      fold("Settings", settings),
    ),
  );
}

function inputs({ kind, config }, { events, template_fields: placeholders }) {
  const text = (name, label, props, hint) => field(label, h("input", { name, value: config[name], autocomplete: "off", ...props }), hint);
  const area = (name, value, hint) => field(words(name), h("textarea", { name, value, rows: 2 }), hint);
  const special = {
    enabled: () => h("label.row", h("input", { type: "checkbox", name: "enabled", checked: config.enabled || !config.url }), "Enabled"),
    url: () => text("url", kind === "sentry" ? "DSN" : "URL", { required: true }, "Once saved it is masked. Leave the *** to keep it."),
    secret: () => text("secret", "Signing secret", { type: "password" }),
    events: () => text("events", "Events", { value: config.events.join(", ") }, `With commas between; * is any text. There are ${events.join(", ")}.`),
    headers: () => area("headers", Object.entries(config.headers).map((header) => header.join(": ")).join("\n"), "Name: value, one on each line."),
    template: () => area("template", config.template, `It can use ${placeholders.join(", ")}.`),
  };
  return Object.keys(config).map((name) => special[name]?.() ?? text(name, words(name)));
}

function configOf(shape, values) {
  const parts = (text, between) => text.split(between).map((part) => part.trim()).filter(Boolean);
  const header = (line) => {
    const [, name, value] = line.match(/^([^:]+?)\s*:\s*(.*)$/) ?? [];
    if (!name) throw new Error("Write each header as Name: value.");
    return [name, value];
  };
  const readers = { enabled: Boolean, events: (text) => parts(text, /[,\s]/), headers: (text) => Object.fromEntries(parts(text, "\n").map(header)) };
  return Object.fromEntries(Object.keys(shape).map((name) => [name, readers[name] ? readers[name](values[name]) : values[name].trim()]));
}
