// Every request goes through here, pictures and the event stream too, so the token travels only in a header.

import { h, parse } from "./dom.js";
import { ask, field, inline } from "./ui.js";

const API = new URL("../api/", import.meta.url);
const TOKEN = "dcc-mcp-token";
let signingIn = null;

/** A path is under the admin API unless it starts with a slash. A refusal throws, with the gateway's message. */
export async function request(method, path, { query = {}, body, signal } = {}) {
  const url = new URL(path, API);
  if (url.origin !== API.origin) throw new Error("That address is not on this gateway.");
  for (const [name, value] of Object.entries(query)) if (value != null && value !== "") url.searchParams.set(name, value);
  for (;;) {
    await signingIn;
    const token = sessionStorage.getItem(TOKEN);
    const headers = { Accept: "application/json", "Content-Type": "application/json", "x-dcc-mcp-agent-id": "admin-page" };
    if (token) headers.Authorization = `Bearer ${token}`;
    const options = { method, headers, signal, body: JSON.stringify(body), cache: "no-store" };
    const response = await fetch(url, options).catch((error) => {
      const doubt = method === "GET" ? "" : " It may have acted all the same, so look before you repeat this.";
      throw signal?.aborted ? error : new Error(`The gateway did not answer.${doubt}`);
    });
    if (response.ok) return response;
    const { error } = await response.json().catch(() => ({}));
    if (response.status !== 401) {
      const message = error?.message ?? `The gateway answered with status ${response.status}.`;
      throw Object.assign(new Error(message), { status: response.status, details: error });
    }
    if (token === sessionStorage.getItem(TOKEN)) signingIn ??= signIn(token, error?.message);
  }
}

export const get = async (path, query) => parse(await (await request("GET", path, { query })).text());
export const send = async (method, path, body) => parse(await (await request(method, path, { body })).text());
export const post = (path, body = {}) => send("POST", path, body);

/** The hosts, in an order that a restart does not change. */
export const hosts = async () => (await get("instances")).instances.sort((a, b) => a.display_id.localeCompare(b.display_id));

/** A tag for paths with values in them: path`calls/${id}`. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export async function download(from, query, name) {
  const href = URL.createObjectURL(await (await request("GET", from, { query })).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

export function signOut() {
  sessionStorage.removeItem(TOKEN);
  location.reload();
}

async function signIn(refused, advice) {
  sessionStorage.removeItem(TOKEN);
  const input = { name: "token", type: "password", required: true, autocomplete: "off", pattern: "\\s*[!-~]+\\s*" };
  const body = [
    refused && h("p.notice.bad", { role: "alert" }, "That token was not accepted."),
    h("p.muted", inline(advice)),
    field("Token", h("input", input), "It is kept in this tab until you close it."),
  ];
  const { token } = await ask("Sign in", body, { confirm: "Sign in", required: true });
  sessionStorage.setItem(TOKEN, token.trim());
  signingIn = null;
}
