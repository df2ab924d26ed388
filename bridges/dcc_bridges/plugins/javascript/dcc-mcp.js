// Offers a plug-in's functions to agents through `dcc-mcp-server bridge`. It needs a global WebSocket.
"use strict";

function readKeyFile(port) {
  const chosen = (typeof process === "object" && process.env && process.env.DCC_MCP_HOME) || "~/.dcc-mcp";
  const home = chosen.replace(/^~/, () => require("os").homedir());
  return require("fs").readFileSync(`${home}/daemon/plugins-${port}.json`, { encoding: "utf-8" });
}

// `tools` maps each name to {run(params, call), description, input_schema, ...}, with the keys of tools.yaml.
function connect({ client, version, dcc_version, tools, port = 9001, readKey = readKeyFile, retryMs = 1000 }) {
  const hello = { client, version, dcc_version };
  const announced = Object.entries(tools).map(([name, { run, ...about }]) => ({ ...about, name }));
  let socket, proven, retry, complaint, scene = {}, closed = false;
  const running = new Map(); // Each call that has started, on any link, and the promise of its result.

  function complain(message) {
    if (message !== complaint) console.error(`dcc-mcp: ${(complaint = message)}`);
  }

  async function open() {
    try {
      const key = JSON.parse(await readKey(port));
      if (!closed) dial(key);
    } catch (error) {
      complain(`Waiting for the bridge: ${error.message}`);
      if (!closed) retry = setTimeout(open, retryMs);
    }
  }

  function dial({ token, proof }) {
    const link = (socket = new WebSocket(`ws://127.0.0.1:${port}/?token=${token}`));
    const calls = new Map(); // An answer belongs to the link on which its request came.
    link.onopen = () => send(link, { ...hello, type: "hello", capabilities: { tools: announced, cancel: true } });
    link.onmessage = ({ data }) => {
      if (link !== proven) return verify(data);
      const message = JSON.parse(data);
      if (message.type === "request") serve(link, calls, message);
      else if (message.type === "cancel" && calls.has(message.id)) calls.get(message.id).cancelled = true;
      else if (message.type === "parse_error") complain(message.message);
    };
    link.onclose = link.onerror = drop;

    // Anyone might hold the port, and only the user's own bridge knows the proof.
    function verify(data) {
      let first = {};
      try {
        first = JSON.parse(data) || {};
      } catch (_) {}
      if (proof && first.proof === proof) {
        proven = link;
        if (scene.documents) send(link, { type: "event", event: "scene", data: scene });
      } else {
        complain(first.type === "parse_error" ? JSON.stringify(first.message) : `Port ${port} is not your bridge's.`);
        drop();
      }
    }

    function drop() {
      link.onclose = link.onerror = link.onmessage = () => {};
      link.close();
      calls.forEach((call) => (call.cancelled = true));
      if (!closed) retry = setTimeout(open, retryMs);
    }
  }

  async function serve(link, calls, { id, method, params }) {
    const progress = (current, total, message) =>
      send(link, { type: "event", event: "progress", data: { id, current, total, message } });
    const call = { cancelled: false, progress };
    const fail = (code, message) => send(link, { type: "response", id, error: { code, message } });
    if (!Object.keys(tools).includes(method)) return fail(-32601, `No method ${method}`);
    calls.set(id, call);
    try {
      // The bridge has given up on a cancelled call, but its tool may still be editing.
      for (const [other, result] of running) {
        if (other.cancelled && !tools[method].read_only) await result.catch(() => {});
      }
      if (call.cancelled) throw new Error("Cancelled before it started");
      running.set(call, (async () => tools[method].run(params, call))());
      send(link, { type: "response", id, result: await running.get(call) });
    } catch (error) {
      const code = error && Number.isInteger(error.code) && error.code >= -32099 && error.code <= -32000;
      fail(call.cancelled ? -32800 : code ? error.code : -32000, String((error && error.message) || error));
    } finally {
      calls.delete(id);
      running.delete(call);
    }
  }

  function send(link, message) {
    if (link && link.readyState === 1) link.send(JSON.stringify(message));
  }

  open();
  return {
    setScene(path, documents = []) {
      scene = { scene: path, documents };
      send(proven, { type: "event", event: "scene", data: scene });
    },
    close(reason) {
      closed = true;
      clearTimeout(retry);
      send(proven, { type: "disconnect", reason });
      if (socket) socket.close();
    },
  };
}

module.exports = { connect };
