// Gives each clone of the snapshot a Math.random of its own.
"use strict";

const fs = require("node:fs");
const vm = require("node:vm");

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

module.exports = { makeRandom, replaceRandomInContexts };
