// How a call is shown, wherever it appears: its row, its result, what it changed, its pictures and its timing.

import { request } from "./api.js";
import { h, isRecord } from "./dom.js";
import { application, duration, toolName, words } from "./format.js";
import { redraw } from "./route.js";
import { badge, code, fold, table, time, toneOf } from "./ui.js";

const MAX_KEPT_PICTURES = 64;
const RASTER = /^image\/(png|jpeg|webp|gif)$/;
const CHANGES = new Map([["added", "good"], ["removed", "bad"], ["renamed", "info"], ["changed", "warn"]]);
const pictures = new Map();

export const SPANS = { gateway: "Policy and validation", queue: "Waiting for its turn", bus: "To the application and back", host: "In the tool" };

export const caller = (call) => call.agent_id ?? call.via;
export const outcome = (call) => badge(call.undone ? "undone" : (call.error_kind ?? call.status), call.undone ? "" : toneOf(call.status));

function gist(call) {
  if (call.message) return call.message;
  const entries = isRecord(call.arguments) ? Object.entries(call.arguments) : [];
  return entries.map(([name, value]) => `${name}: ${JSON.stringify(value)}`).join(", ").slice(0, 200) || "No arguments";
}

export function callTable(calls, hrefOf, chosen) {
  const tool = (call) => [
    h("a.pick", { href: hrefOf(call), "aria-current": call.call_id === chosen, title: call.tool }, toolName(call.tool)),
    h("small", gist(call)),
  ];
  const columns = [
    ["Time", (call) => h("span.muted", time(call.at))],
    ["Tool", tool, "wide"],
    ["Caller", caller, "brief optional caller"],
    ["Application", (call) => application(call.dcc_type), "brief optional spare"],
    ["Outcome", outcome],
    ["Took", (call) => duration(call.duration_ms), "number optional"],
  ];
  return table("Calls", columns, calls, (call) => ({ key: call.id }), true);
}

/** A skill can put anything under `changes`, so only what has the documented shape is listed. */
export function changes(changed) {
  const lines = Object.entries(isRecord(changed) ? changed : {}).flatMap(([verb, kinds]) =>
    Object.entries(isRecord(kinds) ? kinds : {}).map(([kind, names]) =>
      h("li", badge(verb, CHANGES.get(verb)), h("span", [names].flat().map((name, index) => [index > 0 && ", ", name])), h("small", kind)),
    ),
  );
  return lines.length > 0 && h("section.stack.tight", h("h3", "What changed"), h("ul.changes", lines));
}

const shown = (source) => h("img.picture", { src: source, alt: "The picture that the tool returned" });

/** An <img> cannot send the token, so the picture is fetched, and drawn when it comes. */
export function storedPicture({ path, mime_type: type }) {
  if (!RASTER.test(type)) return h("p.muted", `A picture of type ${type} is not shown.`);
  if (!pictures.has(path)) fetchPicture(path, type);
  const { url, error } = pictures.get(path);
  return url ? shown(url) : h("p.muted", error ?? "Loading the picture…");
}

async function fetchPicture(path, type) {
  const entry = {};
  pictures.set(path, entry);
  if (pictures.size > MAX_KEPT_PICTURES) {
    const [[oldest, { url }]] = pictures;
    URL.revokeObjectURL(url);
    pictures.delete(oldest);
  }
  try {
    entry.url = URL.createObjectURL(new Blob([await (await request("GET", path)).blob()], { type }));
  } catch (error) {
    entry.error = error.message;
    setTimeout(() => pictures.delete(path), 5000);
  }
  redraw();
}

/** A tool's output as it has just come, with its pictures inside it. */
export function freshResult(output) {
  const images = [output?.context?.images ?? []].flat().filter((image) => RASTER.test(image?.mime_type) && image.data);
  const brief = images.length ? { ...output, context: { ...output.context, images: "(shown above)" } } : output;
  return [
    images.map((image) => shown(`data:${image.mime_type};base64,${image.data}`)),
    changes(output?.context?.changes),
    fold("Result", code("the result", brief), !output?.message),
  ];
}

const percent = (part, whole) => `${whole ? (100 * part) / whole : 0}%`;
const bar = (span, total) =>
  h("i.span", { class: span.name, title: `${words(span.name)}: ${duration(span.duration_ms)}`, style: { left: percent(span.start_ms, total), width: percent(span.duration_ms, total) } });

export const timeline = (spans, total) =>
  h(".track", { role: "img", "aria-label": spans.map((span) => `${span.name} ${duration(span.duration_ms)}`).join(", ") }, spans.map((span) => bar(span, total)));

export function waterfall({ spans, total_ms: total }) {
  const line = (span) => h("li", h("span", { title: SPANS[span.name] }, words(span.name)), h(".track", bar(span, total)), h("span.number", duration(span.duration_ms)));
  return h("ol.waterfall", { "aria-label": "Where the time went" }, spans.map(line));
}
