// Runs a session's calls in one Node, which neither an error nor process.exit() ends.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const tls = require("node:tls");

const errors = require("./errors.js");
const { listen, say, sayDone } = require("./job.js");
const pending = require("./pending.js");
const program = require("./program.js");

// In milliseconds: how often the call's handles are looked at, and how long
// intervals and unheeded children hold it up once its code has run.
const [POLL, LINGER] = [20, 1000];

class Session {
  // call is the one under way, if any.
  call;
  hasBackground = false;
  // required holds when each of the working directory's modules was last changed.
  required = new Map();
  jobs = listen((job) => this.run(job));
  onSignal = () => {
    if (this.call) say("heard");
    this.stop(130);
  };

  constructor() {
    process.on("beforeExit", () => this.idle());
    process.on("uncaughtException", (error) => process.listenerCount("uncaughtException") > 1 || this.fail(error));
    process.exit = (code) => this.exit(code);
    findLaterPackages();
  }

  run(job) {
    this.jobs.unref();
    this.hasBackground = pending.releaseAll() || this.hasBackground;
    const call = { poll: setInterval(() => this.poll(), POLL).unref(), polls: 0 };
    this.call = call;
    this.hearInterrupts();
    renewStdin();
    if (job.flags.includes("new-ca")) trustNewAuthority();
    if (/\b(require|import)\b/.test(job.source)) this.forgetIfEdited();
    try {
      this.start(job, call);
    } catch (error) {
      if (error?.code === "ERR_SCRIPT_EXECUTION_INTERRUPTED") this.onSignal();
      else this.fail(error);
    }
  }

  start(job, call) {
    const typescript = job.flags.includes("typescript");
    const name = `/work/call-${job.call}.${typescript ? "ts" : "js"}`;
    const made = typescript ? require("./typescript.js").unpack(job.source, name) : { code: program.bracketLastObject(job.source), source: job.source };
    const source = made.code;
    errors.remember(name, made.source);
    const settle = () => { call.settledAt = performance.now(); };
    // A promise at the end, such as main()'s, is the code still running.
    const follow = (value) => (value instanceof Promise ? value.then(settle) : settle());
    const conclude = (returned) => {
      const value = program.lastValue(returned);
      call.awaits = false;
      if (this.call === call && call.exitCode === undefined) program.show(value);
      return follow(value);
    };
    if (!program.needsRewriting(source)) {
      const value = program.start(program.compile(source, name), { breakOnSigint: true });
      program.showIfWanted(value, source);
      follow(value);
      return;
    }
    const ended = program.start(program.rewritten(source, name, { typescript }), { breakOnSigint: true });
    call.awaits = ended instanceof Promise;
    if (call.awaits) ended.then(conclude);
    else conclude(ended);
  }

  // Running with breakOnSigint takes the listener away, and may not get to put it back.
  hearInterrupts() {
    if (!process.listeners("SIGINT").includes(this.onSignal)) process.on("SIGINT", this.onSignal);
  }

  poll() {
    const { call } = this;
    if (call.exitCode !== undefined) return pending.abandon(++call.polls > 10);
    if (call.settledAt === undefined) return;
    call.poll.unref();
    const endless = performance.now() - call.settledAt > LINGER && pending.releaseEndless();
    this.hasBackground = pending.releaseServers() || endless || this.hasBackground;
  }

  // idle is called when nothing keeps the event loop alive.
  idle() {
    const { call } = this;
    if (!call) return;
    const waiting = call.settledAt === undefined && call.exitCode === undefined;
    if (waiting && this.hasBackground) return void call.poll.ref(); // that may yet settle it
    clearInterval(call.poll);
    // As in Node, waiting for what can never come is a failure.
    const exitCode = call.exitCode ?? process.exitCode ?? (waiting && call.awaits ? 13 : 0);
    [this.call, process.exitCode] = [undefined, undefined];
    // An inspector that the agent opened stays open: closing it as a client leaves can crash Node.
    if (call.exitCode !== undefined) say("ending");
    this.hearInterrupts();
    this.noteRequired();
    this.jobs.ref();
    sayDone(Number(exitCode) & 0xff);
  }

  stop(exitCode) {
    if (!this.call) return;
    this.call.exitCode ??= exitCode;
    this.call.poll.unref();
    this.hasBackground = pending.releaseServers() || this.hasBackground;
    pending.abandon(false);
  }

  fail(error) {
    // What is being abandoned fails in many ways, none of them news.
    if (this.call?.exitCode === undefined) errors.print(error);
    this.stop(1);
  }

  // exit leaves the code in a way that no `catch` can see.
  exit(code) {
    const { call } = this;
    if (call) call.exitCode ??= code ?? process.exitCode ?? 0;
    setImmediate(() => call && this.stop(call.exitCode));
    const inspector = new (require("node:inspector").Session)();
    inspector.connect();
    setImmediate(() => inspector.disconnect());
    inspector.post("Runtime.terminateExecution");
    for (;;);
  }

  noteRequired() {
    for (const file in Module._cache) {
      if (file.startsWith("/work/") && !file.includes("/node_modules/") && !this.required.has(file)) this.required.set(file, changedAt(file));
    }
  }

  // All go if one has changed, since the others may hold on to its old contents.
  forgetIfEdited() {
    if (![...this.required].some(([file, then]) => changedAt(file) !== then)) return;
    for (const file of this.required.keys()) delete Module._cache[file];
    this.required.clear();
  }
}

const changedAt = (file) => fs.statSync(file, { throwIfNoEntry: false })?.mtimeMs;

function renewStdin() {
  let stdin;
  Object.defineProperty(process, "stdin", { configurable: true, get: () => (stdin ??= fs.createReadStream(null, { fd: 0, autoClose: false })) });
}

// Node remembers for good that a package.json was missing, so it must not look for
// one where there is no package yet.
function findLaterPackages() {
  const find = Module._findPath;
  Module._findPath = function (request, paths, ...rest) {
    const name = /^(?:@[^/]+\/)?[^./][^/]*/.exec(request)?.[0];
    const has = (folder) => ["", ".js", ".json", ".node"].some((ending) => fs.existsSync(`${folder}/${name}${ending}`));
    return find.call(this, request, name && paths ? paths.filter(has) : paths, ...rest);
  };
}

// Node reads the certificates once, at its first connection.
function trustNewAuthority() {
  const create = (trustNewAuthority.original ??= tls.createSecureContext);
  const ca = fs.readFileSync("/run/cofferdam/ca.pem");
  tls.createSecureContext = (options) => create({ ...options, ca: options?.ca ?? ca });
}

module.exports = { serve: (job) => new Session().run(job) };
