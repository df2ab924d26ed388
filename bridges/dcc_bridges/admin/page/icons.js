import { h } from "./dom.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  home: "M3 9l7-6 7 6v8h-5v-5H8v5H3z",
  instances: "M10 2.5l7 3.8v7.4l-7 3.8-7-3.8V6.3zM3 6.3l7 3.7 7-3.7M10 10v7.5",
  skills: "M11 2.5L4 11.5h5.5L9 17.5l7-9h-5.5z",
  marketplace: "M4 7h12l.8 10H3.2zM7 9V6a3 3 0 0 1 6 0v3",
  calls: "M3 6.5h13M13 3.5l3 3-3 3M17 13.5H4M7 10.5l-3 3 3 3",
  traces: "M3 4.5h7M6 10h9M12 15.5h5",
  jobs: `${circle(10, 10, 7.2)}M10 6v4l2.8 1.8`,
  logs: "M5 2.5h7l3.5 3.5v11.5H5zM8 9.5h4.5M8 13h4.5",
  analytics: "M4 17v-6M10 17V3M16 17V8",
  integrations: "M7 2.5V6M13 2.5V6M4.5 6h11v3a5.5 5.5 0 0 1-11 0zM10 14.5v3",
  health: "M2 10.5h3.5L8 4l4 12 2.5-5.5H18",
  copy: "M7 7h10v10H7zM13 4V3H3v10h1",
  close: "M5 5l10 10M15 5L5 15",
  undo: "M7 4L3.5 7.5 7 11M3.5 7.5H12a4.25 4.25 0 0 1 0 8.5H8",
  download: "M10 3v10M6 9l4 4 4-4M4 17h12",
  play: "M6 4l10 6-10 6z",
};

export const icon = (name) => h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": true }, h("path", { d: PATHS[name] }));
