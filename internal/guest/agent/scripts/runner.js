// Waits, with its modules loaded, and then runs the code as `node main.js` would.
//
// It differs in three ways: require, import and top-level await all work in one
// file; a last statement that is a bare expression is shown; and a plain,
// successful end is reported to the agent without tearing Node down.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");

const errors = require("./errors.js");
const { CODE, awaitJob, outOfFiles, say, sayDone } = require("./job.js");
const program = require("./program.js");
const { makeRandom, replaceRandomInContexts } = require("./random.js");

// The names that the code runs under, which imports are resolved from.
const SCRIPT = "/work/main.js";
const TYPESCRIPT = "/work/main.ts";
const MODULE = "/work/.main.mjs";

// As in Node, waiting for what can never come is a failure.
function failIfUnsettled(promise) {
  const unsettled = () => { process.exitCode ??= 13; };
  process.on("exit", unsettled);
  return promise.finally(() => process.off("exit", unsettled));
}

// A module must be a real file for its imports to be found beside it.
function runModule(source) {
  const start = program.mayShow(source) && !source.includes("export default") ? require("./rewrite.js").lastExpression(source) : undefined;
  fs.writeFileSync(MODULE, start === undefined ? source : `${source.slice(0, start)};export default ${source.slice(start)}`);
  if (start !== undefined) quoteAsWritten(MODULE, source);
  failIfUnsettled(import(MODULE)).then((exports) => start === undefined || program.show(exports.default));
}

// Node would quote the rewritten line of an error.
function quoteAsWritten(name, source) {
  errors.remember(name, source);
  process.on("uncaughtException", (error) => {
    if (process.listenerCount("uncaughtException") > 1) return;
    errors.print(error);
    process.stderr.write(`\nNode.js ${process.version}\n`);
    process.exit(1);
  });
}

function runRewritten(source, name, options) {
  const ended = program.start(program.rewritten(source, name, options));
  const show = (returned) => program.show(program.lastValue(returned));
  if (ended instanceof Promise) failIfUnsettled(ended).then(show);
  else show(ended);
}

function run(job) {
  Math.random = makeRandom();
  if (job.mode === "session") return require("./session.js").serve(job);
  if (job.flags.includes("typescript")) {
    const { code, source } = require("./typescript.js").unpack(job.source, TYPESCRIPT);
    quoteAsWritten(TYPESCRIPT, source);
    return runRewritten(code, TYPESCRIPT, { typescript: true });
  }
  const source = program.bracketLastObject(job.source);
  let script;
  try {
    script = program.compile(source, SCRIPT);
  } catch (error) {
    if (/\breturn\b/.test(source) && program.compiles(source)) return runPlain(source);
    if (/\b(import|export|await)\b/.test(source)) return runModule(source);
    throw error;
  }
  if (program.hidesGlobal(source)) return runPlain(source);
  program.showIfWanted(script.runInThisContext({ displayErrors: false }), source);
}

function runPlain(source) {
  quoteAsWritten(SCRIPT, source);
  runRewritten(source, SCRIPT, { plain: true });
}

function provideGlobals() {
  const main = new Module(".");
  Object.assign(main, { filename: SCRIPT, path: "/work", paths: Module._nodeModulePaths("/work") });
  const require = Object.assign(Module.createRequire(SCRIPT), { main });
  Object.assign(globalThis, { require, module: main, exports: main.exports, __filename: CODE, __dirname: "/work" });
  process.argv.splice(1, Infinity, CODE);
  // A child that inherited these would fight over the inspector's port.
  process.execArgv = process.execArgv.filter((flag) => flag.startsWith("--max-old"));

  const { emitWarning } = process;
  process.emitWarning = (warning, ...rest) => String(warning).includes("USE_MAIN_CONTEXT_DEFAULT_LOADER") || emitWarning(warning, ...rest);
  // The origin was taken from the template's clock.
  Object.defineProperty(performance, "timeOrigin", { get: () => Date.now() - performance.now() });
}

// What is loaded and compiled in a template costs its clones nothing.
function prepareTemplate() {
  for (const name of ["./session.js", "./typescript.js", "node:inspector"]) require(name);
  const { rewrite } = require("./rewrite.js");
  for (const name of ["errors.js", "rewrite.js"]) rewrite(fs.readFileSync(`${__dirname}/${name}`, "utf8"), { isLocal: () => false });
}

async function main() {
  for (const name of ["assert", "child_process", "crypto", "fs/promises", "http", "https", "os", "path", "readline", "stream", "url", "util", "zlib"]) {
    await import(`node:${name}`);
  }
  void globalThis.Response; // loads what fetch is made of
  if (process.argv[2] === "template") prepareTemplate();
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
  replaceRandomInContexts();
  provideGlobals();
  process.on("uncaughtExceptionMonitor", errors.tidy);
  await new Promise((idle) => process.once("beforeExit", idle));

  const exitListeners = process.listenerCount("exit");
  const next = () => {
    // After a call no job comes, and this waits to be destroyed.
    const job = awaitJob();
    if (job.mode === "session") process.off("beforeExit", end).off("uncaughtExceptionMonitor", noteRefusal);
    process.removeAllListeners("uncaughtException"); // a rehearsal's
    setImmediate(run, job);
  };
  const end = () => {
    if (process.exitCode || process.listenerCount("beforeExit") > 1 || process.listenerCount("exit") !== exitListeners) return;
    sayDone(0);
    next();
  };
  const noteRefusal = () => outOfFiles() && say("refused files");
  process.on("beforeExit", end).on("uncaughtExceptionMonitor", noteRefusal);
  say("ready");
  next();
}

main();
