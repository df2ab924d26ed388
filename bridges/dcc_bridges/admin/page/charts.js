// Charts made of plain elements, so that they fit any width and take the theme's colours.

import { h } from "./dom.js";
import { count, plural, short } from "./format.js";

const KEPT_DAYS = 30;
const LEVELS = 4;
const LEAST_MS = 0.1;

export const legend = (entries) => h("ul.legend", entries.map(([kind, label]) => h("li", h("i", { class: kind }), label)));

/** The next round number up, whose half is round too. */
function ceiling(value) {
  const step = 10 ** Math.floor(Math.log10(value || 1));
  return [1, 2, 4, 6, 8, 10].map((factor) => factor * step).find((top) => top >= value);
}

function linear(peak) {
  const top = ceiling(Math.max(peak, 2));
  return { marks: [top, top / 2, 0], share: (value) => value / top };
}

function logarithmic(peak) {
  const decades = 2 * Math.ceil(Math.log10(Math.max(peak / LEAST_MS, 10)) / 2);
  return { marks: [decades, decades / 2, 0].map((power) => LEAST_MS * 10 ** power), share: (value) => Math.max(0, Math.log10(value / LEAST_MS) / decades) };
}

/**
 * Each series is {kind, label, of: point => number}. Amounts are stacked. Times stand one in front of another, on a
 * logarithmic scale, since one render would flatten every other call.
 */
export function bars(title, points, series, { format, when, stacked = true }) {
  const values = (point) => series.map((each) => each.of(point) ?? 0);
  const heightOf = (point) => (stacked ? values(point).reduce((sum, value) => sum + value) : Math.max(...values(point)));
  const peak = Math.max(0, ...points.map(heightOf));
  const { marks, share } = (stacked ? linear : logarithmic)(peak);
  const column = (point) => {
    const amounts = values(point);
    const tip = [when(point), ...series.map(({ label }, index) => `${label}: ${format(amounts[index])}`)].join("\n");
    return h("div", { title: tip }, series.map(({ kind }, index) => amounts[index] > 0 && h("i", { class: kind, style: { height: `${100 * share(amounts[index])}%` } })));
  };
  const ticks = [...new Set([0, 0.5, 1].map((part) => points[Math.round(part * (points.length - 1))]))].filter(Boolean);
  return h(
    "figure.chart",
    { role: "img", "aria-label": `${title}. The highest is ${format(peak)}.` },
    h(".scale", marks.map((value) => h("span", format(value)))),
    h(".plot", { class: stacked ? "stacked" : "layered" }, points.map(column)),
    h(".ticks", ticks.map((point) => h("span", when(point)))),
  );
}

/** The days that the audit keeps, a week to a row, shaded by tokens. */
export function calendar(days) {
  const byDate = new Map(days.map((day) => [day.date, day]));
  const today = new Date();
  const dateAt = (offset) => new Date(Date.UTC(today.getFullYear(), today.getMonth(), today.getDate() - KEPT_DAYS + 1 + offset));
  const named = (date, options) => date.toLocaleDateString(undefined, { timeZone: "UTC", ...options });
  const cells = Array.from({ length: KEPT_DAYS }, (_, offset) => dateAt(offset)).map((date) => ({ calls: 0, tokens: 0, ...byDate.get(date.toISOString().slice(0, 10)), date }));
  const most = Math.max(1, ...cells.map((cell) => cell.tokens));
  const sinceMonday = (dateAt(0).getUTCDay() + 6) % 7;
  const square = ({ date, calls, tokens }, index) => {
    const level = calls && Math.max(1, Math.ceil((LEVELS * tokens) / most));
    const title = `${named(date, { dateStyle: "medium" })}: ${plural(tokens, "token")}, ${plural(calls, "call")}`;
    const day = named(date, { day: "numeric", month: index && date.getUTCDate() > 1 ? undefined : "short" });
    return h("li", { class: `level${level}`, title, style: index ? null : { "grid-column": sinceMonday + 1 } }, h("span", day), " ", calls > 0 && h("strong", short(tokens)));
  };
  const weekdays = Array.from({ length: 7 }, (_, day) => h("span", named(dateAt(day - sinceMonday), { weekday: "short" })));
  const summary = `${plural(cells.reduce((sum, cell) => sum + cell.tokens, 0), "token")} in the last ${KEPT_DAYS} days`;
  return [
    h(".stack.tight", h(".calendar.muted", { "aria-hidden": true }, weekdays), h("ol.calendar", { "aria-label": "Tokens by day" }, cells.map(square))),
    h(".row.apart", h("small", summary), h("small.shades", { "aria-hidden": true }, "Less", [0, 1, 2, 3, 4].map((level) => h("i", { class: `level${level}` })), "More")),
  ];
}

/** Each entry is {name, count}. */
export function ranking(entries, labelOf, hrefOf) {
  const line = (entry) =>
    h("li", { key: entry.name, style: { "--share": `${(100 * entry.count) / entries[0].count}%` } }, h("a.clip", { href: hrefOf(entry.name), title: entry.name }, labelOf(entry.name)), h("span.number", count(entry.count)));
  return entries.length ? h("ol.ranking", entries.map(line)) : h("p.muted", "None in this period.");
}
