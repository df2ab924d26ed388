import { get } from "../api.js";
import { h } from "../dom.js";
import { hostName } from "../format.js";
import { badge, card, empty } from "../ui.js";

export const about = "The applications that agents can reach.";

export const load = () => get("/v1/instances");

export function view({ instances }) {
  if (!instances.length) return card(null, empty("instances", "No application is connected", "Open one."));
  return h(".grid", instances.map((host) => card(hostName(host), badge(host.status))));
}
