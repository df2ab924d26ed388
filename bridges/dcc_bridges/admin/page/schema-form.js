// A form made from a tool's JSON Schema. A field left empty is left out, so that the tool's own default applies.

import { h, isRecord } from "./dom.js";
import { field, inline, select } from "./ui.js";

const CODE_NAMES = /^(code|script|source)$/;
const isNumber = (schema) => ["number", "integer"].includes(schema?.type);
const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function properties(schema) {
  const entries = Object.entries(isRecord(schema?.properties) ? schema.properties : {});
  return entries.map(([name, part]) => [name, isRecord(part) ? part : {}]);
}

function kindOf(schema) {
  if (Array.isArray(schema.enum) || schema.type === "boolean") return "choice";
  if (isNumber(schema)) return "number";
  if (schema.type === "string") return "text";
  if (schema.type === "array" && isNumber(schema.items)) return "numbers";
  return schema.type === "array" && schema.items?.type === "string" ? "lines" : "json";
}

// Names have a prefix, since a field named like a property of its form would hide that property.
function control(name, schema, required) {
  const preset = schema.default == null ? null : text(schema.default);
  const props = { name: `argument.${name}`, required: required && preset === null, placeholder: preset, autocomplete: "off", spellcheck: "false" };
  switch (kindOf(schema)) {
    case "choice": {
      const options = (schema.enum ?? [true, false]).map((value) => [JSON.stringify(value), text(value)]);
      return select({ name: props.name, required: props.required }, [["", preset === null ? "Not set" : `Default (${preset})`], ...options]);
    }
    case "number":
      return h("input", { ...props, type: "number", step: schema.type === "integer" ? 1 : "any", min: schema.minimum, max: schema.maximum });
    case "text":
      return CODE_NAMES.test(name) ? h("textarea", { ...props, rows: 8 }) : h("input", props);
    case "numbers":
      return h("input", { ...props, placeholder: preset?.replace(/[[\]]/g, "").replaceAll(",", ", ") ?? "Numbers: 1, 2, 3" });
    default:
      return h("textarea", { ...props, rows: 2, placeholder: preset ?? (kindOf(schema) === "lines" ? "One on each line" : "JSON") });
  }
}

export function fields(schema) {
  const each = ([name, part]) => {
    const required = Array.isArray(schema.required) && schema.required.includes(name);
    return field([name, required && h("small", " required")], control(name, part, required), inline(part.description));
  };
  if (properties(schema).length) return h(".fields", properties(schema).map(each));
  if (schema?.additionalProperties === false) return h("p.muted", "It takes no arguments.");
  return field("Arguments", h("textarea", { name: "whole", rows: 2, placeholder: "{}" }), "It declares none. Give any as a JSON object.");
}

/** Turn the form's values into arguments. The gateway validates them. */
export function argumentsOf(schema, values) {
  if (values.whole?.trim()) return valueOf("Arguments", {}, values.whole);
  const given = properties(schema).filter(([name]) => values[`argument.${name}`]);
  return Object.fromEntries(given.map(([name, part]) => [name, valueOf(name, part, values[`argument.${name}`])]));
}

function valueOf(name, schema, typed) {
  const kind = kindOf(schema);
  if (kind === "text") return typed;
  if (kind === "number") return Number(typed);
  if (kind === "lines") return typed.split(/\r?\n/).filter((line) => line.trim());
  if (kind === "numbers") {
    const numbers = typed.split(/[\s,[\]]+/).filter(Boolean).map(Number);
    if (!numbers.every(Number.isFinite)) throw new Error(`${name} takes numbers, such as 1, 0.5, 2.`);
    return numbers;
  }
  try {
    return JSON.parse(typed);
  } catch (error) {
    const types = [schema, ...(schema.anyOf ?? schema.oneOf ?? [])].flatMap((option) => option.type);
    if (types.includes("string") && !/^\s*[[{]/.test(typed)) return typed;
    throw new Error(`${name} is not valid JSON. Text needs double quotes. ${error.message}`);
  }
}
