// Has errors point into TypeScript, whose types the agent has taken out, and loads
// the .ts files that it imports.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");

const errors = require("./errors.js");

// Source maps by file, as text until an error needs one.
const maps = new Map();

function locate(whole, file, line, column) {
  if (!maps.has(file)) return whole;
  if (typeof maps.get(file) === "string") maps.set(file, new Module.SourceMap(JSON.parse(maps.get(file))));
  const { originalLine, originalColumn, generatedLine } = maps.get(file).findEntry(line - 1, column - 1);
  // Line 0 marks a frame that is none of the code's.
  return generatedLine === line - 1 ? `${file}:${originalLine + 1}:${originalColumn + 1}` : `${file}:0:0`;
}

function takeOver() {
  const plain = Error.prepareStackTrace ?? ((error, frames) => [error, ...frames].join("\n    at "));
  Error.prepareStackTrace = (error, frames) => plain(error, frames).replace(/(\/[^\s():]+\.[cm]?tsx?):(\d+):(\d+)(?=\)?$)/gm, locate);

  for (const ending of [".ts", ".tsx", ".mts", ".cts"]) Module._extensions[ending] = compileFile;
  // TypeScript imports "./a.js" to mean a.ts.
  const resolve = Module._resolveFilename;
  Module._resolveFilename = function (request, ...rest) {
    try {
      return resolve.call(this, request, ...rest);
    } catch (error) {
      const source = request.replace(/^([./].*\.[cm]?)js$/, "$1ts");
      if (source === request || !Module._findPath(source, [rest[0]?.path ?? "/work"])) throw error;
      return resolve.call(this, source, ...rest);
    }
  };
}

function compileFile(module, file) {
  const flags = ["--format=cjs", "--platform=node", `--target=node${process.versions.node}`, "--sourcemap=inline", "--sources-content=false", "--log-level=error"];
  const made = require("node:child_process").spawnSync("esbuild", [file, ...flags], { encoding: "utf8", maxBuffer: Infinity });
  if (made.error?.code === "ENOENT") throw new Error("this image has no esbuild, which importing a .ts file needs; run `cofferdam image build --force`");
  if (made.status !== 0) throw made.error ?? new SyntaxError(made.stderr);
  const [code, map] = made.stdout.split(/\/\/# sourceMappingURL=data:application\/json;base64,(?=\S+\s*$)/);
  maps.set(file, Buffer.from(map ?? "", "base64").toString());
  errors.remember(file, fs.readFileSync(file, "utf8"));
  module._compile(code, file);
}

// unpack returns the JavaScript that the agent made of the code, and the source as it was written.
function unpack(made, name) {
  if (Module._extensions[".ts"] !== compileFile) takeOver();
  const { code, map, source } = JSON.parse(made);
  maps.set(name, map);
  return { code, source };
}

// load returns a file's exports as `import` would.
function load(file) {
  const exports = globalThis.require(file);
  return exports?.__esModule || exports?.[Symbol.toStringTag] === "Module" ? exports : { ...exports, default: exports };
}

module.exports = { load, unpack };
