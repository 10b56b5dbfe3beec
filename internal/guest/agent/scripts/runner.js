// Waits, with its modules loaded, and then runs the code as `node main.js` would.
//
// It differs in three ways: require, import and top-level await all work in one
// file; a last line that is a bare expression is shown; and a plain, successful
// end is reported to the agent without tearing Node down.
"use strict";

const EventEmitter = require("node:events");
const fs = require("node:fs");
const Module = require("node:module");
const vm = require("node:vm");

const CODE = "/run/code/main.js";
// The names that the code runs under, which imports are resolved from.
const SCRIPT = "/work/main.js";
const MODULE = "/work/.main.mjs";
const [JOBS, STATUS] = [3, 4];

// V8 seeded Math.random before the snapshot and offers no way to do it again.
// This is sfc32, seeded from the kernel when it is first used.
function makeRandom() {
  let a, b, c, count = 0;
  const next = () => {
    const result = (((a + b) | 0) + count) | 0;
    count = (count + 1) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + result) | 0;
    return result;
  };
  return function random() {
    if (a === undefined) {
      const seed = new Int32Array(3);
      const source = fs.openSync("/dev/urandom");
      fs.readSync(source, seed);
      fs.closeSync(source);
      [a, b, c] = seed;
    }
    return ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
  };
}

// A new context has a Math of its own, seeded from the same old state.
function replaceRandomInContexts() {
  const seeded = new WeakSet();
  const contextMath = new vm.Script("globalThis.Math");
  const { runInContext } = vm.Script.prototype;
  vm.Script.prototype.runInContext = function (context, options) {
    if (vm.isContext(context) && !seeded.has(context)) {
      seeded.add(context);
      Object.assign(runInContext.call(contextMath, context) ?? {}, { random: makeRandom() });
    }
    return runInContext.call(this, context, options);
  };
}

// awaitJob adds the job's variables.
const jobBuffer = Buffer.alloc(4096);
function awaitJob() {
  let job = Buffer.alloc(0);
  while (job.length < 2 || job.at(-1) !== 0 || job.at(-2) !== 0) {
    const length = fs.readSync(JOBS, jobBuffer);
    if (length === 0) process.reallyExit(1);
    job = Buffer.concat([job, jobBuffer.subarray(0, length)]);
  }
  const [, ...variables] = job.toString().slice(0, -2).split("\0");
  for (const variable of variables) {
    const at = variable.indexOf("=");
    process.env[variable.slice(0, at)] = variable.slice(at + 1);
  }
}

function compiles(source) {
  try {
    new vm.Script(source);
    return true;
  } catch {
    return false;
  }
}

// lastExpression returns where the last line starts, if it is a bare expression
// whose value is wanted: not an assignment, and not a call that writes.
function lastExpression(source) {
  const text = source.replace(/(\n[ \t]*\/\/.*|\s)+$/, "");
  const start = text.lastIndexOf("\n") + 1;
  const line = text.slice(start).replace(/;$/, "");
  const statement = /^(\s|[{}).]|(async\s+)?function\b|class\b|import\b|console\.|[\w$.[\]'"]+\s*([-+*/|&?]*=[^=>]|\+\+|--))|\.write\(/;
  return !statement.test(line) && compiles(`async () => (${line}\n)`) ? start : undefined;
}

function show(value) {
  const handle = typeof value?.then === "function" || typeof value?.unref === "function" || value instanceof EventEmitter;
  if (value !== undefined && !handle) console.log(value);
}

function runScript(script, source) {
  const value = script.runInThisContext({ displayErrors: false });
  if (value !== undefined && lastExpression(source) !== undefined) show(value);
}

// A module must be a real file for its imports to be found beside it.
function runModule(source) {
  const start = lastExpression(source);
  const before = source.slice(0, start).trimEnd();
  const shown = start !== undefined && !source.includes("export default") &&
    (before === "" || /[;}]$/.test(before) || /[\w'"`)\]]$/.test(before) && /^[\w'"]/.test(source[start]) && !/^\s*(if|for|while|else|do)\b.*$(?![^])/m.test(before));
  fs.writeFileSync(MODULE, shown ? `${source.slice(0, start)};export default ${source.slice(start)}` : source);
  // As in Node, waiting for what can never come is a failure.
  const unsettled = () => { process.exitCode ??= 13; };
  process.on("exit", unsettled);
  import(MODULE).finally(() => process.off("exit", unsettled)).then((exports) => shown && show(exports.default));
}

function run() {
  Math.random = makeRandom();
  const source = fs.readFileSync(CODE, "utf8");
  let script;
  try {
    script = new vm.Script(source, { filename: SCRIPT, importModuleDynamically: vm.constants?.USE_MAIN_CONTEXT_DEFAULT_LOADER });
  } catch (error) {
    if (!/\b(import|export|await)\b/.test(source)) throw error;
    return runModule(source);
  }
  runScript(script, source);
}

// hideOwnFrames edits the stack of an error that Node is about to print.
function hideOwnFrames(error) {
  if (typeof error?.stack !== "string") return;
  const own = (line) => /^\s+at /.test(line) && (line.includes(__filename) || /\bnode:(vm|internal\/(timers|modules\/esm))/.test(line));
  const kept = error.stack.split("\n").filter((line) => !own(line));
  // Node puts brackets round an error that has no frame at all.
  if (!kept.some((line) => /^\s+at /.test(line))) kept.push(`    at ${SCRIPT}`);
  Reflect.set(error, "stack", kept.join("\n"));
}

function outOfFiles() {
  try {
    fs.closeSync(fs.openSync("/dev/null"));
    return false;
  } catch (error) {
    return error.code === "EMFILE";
  }
}

function provideGlobals() {
  const main = new Module(".");
  Object.assign(main, { filename: SCRIPT, path: "/work", paths: Module._nodeModulePaths("/work") });
  const require = Object.assign(Module.createRequire(SCRIPT), { main });
  Object.assign(globalThis, { require, module: main, exports: main.exports, __filename: CODE, __dirname: "/work" });
  process.argv[1] = CODE;

  const { emitWarning } = process;
  process.emitWarning = (warning, ...rest) => String(warning).includes("USE_MAIN_CONTEXT_DEFAULT_LOADER") || emitWarning(warning, ...rest);
  // The origin was taken from the template's clock.
  Object.defineProperty(performance, "timeOrigin", { get: () => Date.now() - performance.now() });
}

async function main() {
  for (const name of ["assert", "child_process", "crypto", "fs/promises", "http", "https", "os", "path", "readline", "stream", "url", "util", "zlib"]) {
    await import(`node:${name}`);
  }
  void globalThis.Response; // loads what fetch is made of
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
  replaceRandomInContexts();
  provideGlobals();
  process.on("uncaughtExceptionMonitor", hideOwnFrames);
  await new Promise((idle) => process.once("beforeExit", idle));

  const exitListeners = process.listenerCount("exit");
  const next = (status) => {
    fs.writeSync(STATUS, status);
    // After a call no job comes, and this waits to be destroyed.
    awaitJob();
    setImmediate(run);
  };
  process.on("beforeExit", () => {
    const plain = !process.exitCode && process.listenerCount("beforeExit") === 1 && process.listenerCount("exit") === exitListeners;
    if (plain) next(outOfFiles() ? "0 files\n" : "0\n");
  });
  next("ready\n");
}

main();
