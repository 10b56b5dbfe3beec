// Reads the agent's jobs, whose form is in job.go.
"use strict";

const fs = require("node:fs");

const CODE = "/run/code/main.js";
const [JOBS, STATUS] = [3, 4];

const isWhole = (bytes) => bytes.length >= 2 && bytes.at(-1) === 0 && bytes.at(-2) === 0;

// take returns a job with its code, once its variables are in the environment.
function take(bytes) {
  const [line, ...variables] = bytes.toString().slice(0, -2).split("\0");
  for (const variable of variables) {
    const at = variable.indexOf("=");
    if (at < 0) delete process.env[variable];
    else process.env[variable.slice(0, at)] = variable.slice(at + 1);
  }
  const [mode, call, ...flags] = line.split(" ");
  return { mode, call, flags, source: fs.readFileSync(CODE, "utf8") };
}

const buffer = Buffer.alloc(4096);
function awaitJob() {
  let bytes = Buffer.alloc(0);
  while (!isWhole(bytes)) {
    const length = fs.readSync(JOBS, buffer);
    if (length === 0) process.reallyExit(1);
    bytes = Buffer.concat([bytes, buffer.subarray(0, length)]);
  }
  return take(bytes);
}

// listen has the event loop wait for jobs, so that a session's servers go on meanwhile.
function listen(run) {
  let bytes = Buffer.alloc(0);
  const callback = (length) => {
    bytes = Buffer.concat([bytes, buffer.subarray(0, length)]);
    if (!isWhole(bytes)) return;
    setImmediate(run, take(bytes));
    bytes = Buffer.alloc(0);
  };
  const jobs = new (require("node:net").Socket)({ fd: JOBS, readable: true, writable: false, onread: { buffer, callback } });
  return jobs.on("end", () => process.reallyExit(1));
}

const say = (line) => fs.writeSync(STATUS, `${line}\n`);

function outOfFiles() {
  try {
    fs.closeSync(fs.openSync("/dev/null"));
    return false;
  } catch (error) {
    return error.code === "EMFILE";
  }
}

const sayDone = (exitCode) => say(outOfFiles() ? `${exitCode} files` : exitCode);

module.exports = { CODE, awaitJob, listen, outOfFiles, say, sayDone };
