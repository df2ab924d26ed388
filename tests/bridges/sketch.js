// A plug-in made with the shipped client. Arguments: the client's path, and the bridge's port.
const [client, port] = process.argv.slice(2);
const layers = [];
const plugin = require(client).connect({
  port,
  retryMs: 50,
  client: "Sketch",
  version: "0.3",
  dcc_version: "26.1",
  tools: {
    "layers.add": { run: ({ name }) => ({ count: layers.push(name) }) },
    open: { run: ({ path }) => plugin.setScene(path) },
    close: {
      run() {
        throw Object.assign(new Error("Nothing is open"), { code: -32001 });
      },
    },
    blur: {
      async run(_, call) {
        call.progress(1, 4, "blurring");
        while (!call.cancelled) await new Promise((wake) => setTimeout(wake, 10));
        throw new Error("Stopped");
      },
    },
    bake: { run: () => new Promise((wake) => setTimeout(wake, 3000)).then(() => layers.push("baked")) },
    crash: { run: () => process.exit(1) },
  },
});
