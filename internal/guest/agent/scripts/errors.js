// Makes errors read as they would without our scripts in the way.
"use strict";

const { inspect } = require("node:util");

// The code that has no file, or whose file is not what runs, by the name in its frames.
const sources = new Map();
const remember = (name, source) => sources.set(name, source);

const isFrame = (line) => /^\s+at /.test(line);
// What rewriting adds is on line 0, which V8 prints as no line at all.
const isOwn = (line) => line.includes(__dirname) || /\bnode:(vm|internal\/(vm|timers|modules\/esm))|\.[jt]s(:0:\d+)?\)?$/.test(line);

function advice(error) {
  const name = /^Cannot find (?:module|package) '((?:@[\w.-]+\/)?\w[\w.-]*)/.exec(error.message)?.[1];
  if (!name || !String(error.code).endsWith("MODULE_NOT_FOUND")) return [];
  return [
    `To get ${name}, run \`npm install ${name}\` first, which needs the network to allow npm's registry: from bash in a session, or`,
    `with execSync() before require(). Or the operator can add it with \`cofferdam image build --npm ${name}\`.`,
  ];
}

// tidy edits the stack of an error that is about to be printed.
function tidy(error) {
  if (typeof error?.stack !== "string") return;
  const kept = error.stack.split("\n").filter((line) => !isFrame(line) || !(isOwn(line) || isClosing(line)));
  // Node puts brackets round an error that has no frame at all.
  if (!kept.some(isFrame)) kept.push("    at <anonymous>");
  const lines = advice(error);
  if (!kept.includes(lines[0])) kept.splice(kept.findIndex(isFrame), 0, ...lines);
  Reflect.set(error, "stack", kept.join("\n").replace(/^( +at (?:async )?)Object\.<anonymous> \((\/work\/(?:main|call-\d+)\.[jt]s:.*)\)$/gm, "$1$2"));
}

function place(frame) {
  const [, name, line, column] = /(?:file:\/\/)?(\/[^\s():]+):(\d+):(\d+)\)?$/.exec(frame) ?? [];
  return sources.has(name) ? { name, line, column, text: sources.get(name).split("\n")[line - 1] } : undefined;
}

// isClosing knows the call of a rewritten program, which comes after its last line.
function isClosing(frame) {
  const at = place(frame);
  return at !== undefined && at.text === undefined;
}

// print does what Node does with an uncaught error, quoting the code as it was written.
function print(error) {
  tidy(error);
  const stack = typeof error?.stack === "string" ? error.stack : "";
  const at = /^(file:)?\//.test(stack) ? undefined : stack.split("\n").filter(isFrame).map(place).find(Boolean);
  const quote = at ? `${at.name}:${at.line}\n${at.text}\n${at.text.slice(0, at.column - 1).replace(/[^\t]/g, " ")}^\n\n` : "";
  process.stderr.write(`${quote}${stack ? "" : "Uncaught "}${inspect(error)}\n`);
}

module.exports = { print, remember, tidy };
