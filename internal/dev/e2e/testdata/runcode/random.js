const crypto = require("crypto");
console.log("Math.random", Math.random());
console.log("context", require("vm").runInNewContext("Math.random()"));
console.log("randomBytes", crypto.randomBytes(8).toString("hex"));
console.log("randomUUID", crypto.randomUUID());
console.log("getRandomValues", globalThis.crypto.getRandomValues(new BigUint64Array(1))[0]);
