// Compiles the code, keeps its top-level names, and shows its last value.
"use strict";

const EventEmitter = require("node:events");
const fs = require("node:fs");
const vm = require("node:vm");

const importModuleDynamically = vm.constants?.USE_MAIN_CONTEXT_DEFAULT_LOADER;

const compile = (source, filename, lineOffset = 0) => new vm.Script(source, { filename, lineOffset, importModuleDynamically });

function compiles(source) {
  try {
    new vm.Script(`(function () {\n${source}\n})`);
    return true;
  } catch {
    return false;
  }
}

// bracketLastObject has `{ total, mean }` at the end taken for a value, not a block.
function bracketLastObject(source) {
  const start = source.lastIndexOf("\n{") + 1;
  if (source[start] !== "{") return source;
  const [before, object] = [source.slice(0, start), source.slice(start).replace(/;?\s*$/, "")];
  const alone = object.endsWith("}") && !/^\{\s*\}$/.test(object) && compiles(`(${object})`) &&
    // After `if (x)` or `class A` a brace opens the body.
    !/(\belse|\bdo|\btry|\bfinally|=>|[=,([?:]|\b(if|for|while|switch|catch|with|function)\b.*\)|\bclass\b[^{}\n]*)\s*$/.test(before);
  return alone ? `${before};(${object})` : source;
}

// mayShow spares most code the parser.
const mayShow = (source) => !/(^|\n)console\.\w+\([^\n;]*\);?\s*$/.test(source);

const isHandle = (value) => typeof value?.then === "function" || typeof value?.unref === "function" || value instanceof EventEmitter;

function show(value) {
  if (value !== undefined && !isHandle(value)) console.log(value);
}

// showIfWanted takes a script's completion value, which may be that of any statement.
function showIfWanted(value, source) {
  if (value === undefined || isHandle(value)) return;
  if (/(^|;\s*\n)[\w$.]+\s*$/.test(source) || require("./rewrite.js").lastExpression(source) !== undefined) show(value);
}

// These are Node's, and its own modules use them. `const URL = "…"` must not hide one from them.
const builtIn = new Set(Object.getOwnPropertyNames(globalThis));

function hidesGlobal(source) {
  for (const [, names] of source.matchAll(/\b(?:const|let|var|class|function\*?)\s*([\w$]+|[{[][^=;]*)/g)) {
    if (names.split(/[^\w$]+/).some((name) => builtIn.has(name))) return true;
  }
  return false;
}

// A top-level name is a property of the global object, unless it has to be a
// local of each call that uses it: a function, which is hoisted; a `var` in a
// block; or one that hides a global. Those are linked, so that the newest is
// what later calls read, and what earlier calls' functions see.
const links = new Map();

const scope = {
  declare(names) {
    for (const name of names) if (!(name in globalThis)) globalThis[name] = undefined;
  },
  recall: (name) => (links.has(name) ? links.get(name).at(-1).get() : globalThis[name]),
  link(name, get, set) {
    const all = links.get(name) ?? [];
    for (const older of all) older.set(get());
    links.set(name, all);
    all.push({ get, set });
    if (builtIn.has(name)) return;
    Object.defineProperty(globalThis, name, {
      configurable: true, enumerable: true, get, set: (value) => all.forEach((each) => each.set(value)),
    });
  },
  meta: { url: "file:///work/main.js", dirname: "/work", filename: "/work/main.js" },
  // load gets `import` from the code, so that a name is resolved from there.
  async load(importer, specifier, names, typescript) {
    const file = /^\.{0,2}\//.test(specifier) && require("node:path").resolve("/work", specifier);
    if (file && typescript) return require("./typescript.js").load(file);
    // Node never reads a module twice under one name, even if it was edited.
    const edition = file && fs.existsSync(file) ? `?${fs.statSync(file).mtimeMs}` : "";
    const exports = await importer(specifier + edition, specifier.endsWith(".json") ? { with: { type: "json" } } : undefined);
    // In TypeScript it may be a type's name.
    const missing = typescript ? undefined : names.find((name) => !(name in exports));
    if (missing) throw new SyntaxError(`The requested module '${specifier}' does not provide an export named '${missing}'`);
    return exports;
  },
};

const SCOPE = Symbol.for("cofferdam.scope");

// rewritten compiles code that cannot run as it stands. Running it gives what
// lastValue takes, or a promise of that. Plain code keeps its declarations.
function rewritten(source, name, options) {
  Object.defineProperty(globalThis, SCOPE, { value: scope });
  const isLocal = (word) => builtIn.has(word);
  const hiding = [...links.keys()].filter((word) => builtIn.has(word) && source.includes(word));
  const body = require("./rewrite.js").rewrite(source, { ...options, name, isLocal, hiding });
  return compile(`(${body}).call(exports, globalThis[Symbol.for("${SCOPE.description}")])`, name, -1);
}

const lastValue = (returned) => returned?.$last;

const start = (script, options) => script.runInThisContext({ displayErrors: false, ...options });

// needsRewriting says whether a session's code declares anything, or uses a name that hides a global.
const needsRewriting = (source) =>
  /\b(var|let|const|class|function|import|export|await|return)\b/.test(source) ||
  [...links.keys()].some((word) => builtIn.has(word) && source.includes(word));

module.exports = { bracketLastObject, compile, compiles, hidesGlobal, lastValue, mayShow, needsRewriting, rewritten, show, showIfWanted, start };
