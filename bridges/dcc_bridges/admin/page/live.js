// Follows the gateway's event stream while the tab is visible, and finds it again after a restart.

import { request } from "./api.js";

const RETRY_MS = [250, 500, 1000, 2000, 4000];
const SILENCE_MS = 40_000; // The gateway writes at least every 15 s.

/** `onChange` gets the topics that changed, which at first are all. `onState` gets true while connected. */
export function follow(onChange, onState) {
  let stream, retry;

  async function listen(failures) {
    const mine = (stream = new AbortController());
    let silence;
    try {
      const response = await request("GET", "events", { signal: mine.signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      failures = 0;
      onState(true);
      for (let unread = ""; ; ) {
        clearTimeout(silence);
        silence = setTimeout(() => reader.cancel(), SILENCE_MS);
        const { value, done } = await reader.read();
        if (done) break;
        const lines = (unread + value).split("\n");
        unread = lines.pop();
        for (const line of lines) if (line.startsWith("data:")) onChange(JSON.parse(line.slice(5)).topics);
      }
    } catch {
      // A stream that breaks and one that ends are both opened again.
    }
    clearTimeout(silence);
    if (mine.signal.aborted) return;
    if (failures) onState(false);
    retry = setTimeout(listen, RETRY_MS[failures] ?? RETRY_MS.at(-1), failures + 1);
  }

  function followVisibility() {
    clearTimeout(retry);
    stream?.abort();
    if (!document.hidden) listen(0);
  }

  document.addEventListener("visibilitychange", followVisibility);
  followVisibility();
}
