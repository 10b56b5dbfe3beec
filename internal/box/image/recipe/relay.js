// Does what relay.py does, for an image that has no Python.
"use strict";

const { spawn } = require("child_process");
const net = require("net");

const [command, ...words] = process.argv.slice(2);

net.createServer((near) => {
  const far = net.connect("/run/downloads");
  near.on("error", () => far.destroy()).pipe(far);
  far.on("error", () => near.destroy()).pipe(near);
}).listen(3128, "127.0.0.1", () => {
  spawn(command, words, { stdio: "inherit" }).on("exit", (code) => process.exit(code === null ? 1 : code));
});
