// Sorts what keeps Node's event loop alive. A session's call ends when the loop
// would, so what is to go on in the background must stop counting.
"use strict";

const { ChildProcess } = require("node:child_process");
const net = require("node:net");
const internal = require("internal/timers");

function timers() {
  const found = [];
  for (const list of Object.values(internal.timerListMap)) {
    for (let timer = list._idleNext; timer && timer !== list; timer = timer._idleNext) if (timer.hasRef()) found.push(timer);
  }
  return found;
}

const handles = () => process._getActiveHandles().filter((handle) => handle !== process.stdout && handle !== process.stderr);

const isServing = (handle) => handle instanceof net.Server || handle.server instanceof net.Server;

// release sends things to the background, and returns whether there were any.
function release(things) {
  for (const thing of things) thing.unref?.();
  return things.length > 0;
}

const releaseServers = () => release(handles().filter(isServing));

// releaseEndless is for what has no end that the code waits for: intervals,
// watchers, and children whose exit nobody listens to.
function releaseEndless() {
  const endless = timers().filter((timer) => timer._repeat);
  for (const handle of handles()) {
    if (handle instanceof ChildProcess) {
      if (handle.listenerCount("exit") + handle.listenerCount("close") === 0) endless.push(handle, ...handle.stdio.filter(Boolean));
    } else if (/Watcher|^Socket$/.test(handle.constructor?.name) && !(handle instanceof net.Socket)) {
      endless.push(handle);
    }
  }
  return release(endless);
}

const releaseAll = () => release([...timers(), ...handles()]);

// abandon drops what the call was waiting for, so that its code never goes on.
function abandon(immediatesToo) {
  releaseServers();
  for (const timer of timers()) clearTimeout(timer);
  for (const handle of handles()) {
    if (handle instanceof net.Socket && handle.remotePort) handle.destroy();
    else handle.unref?.();
  }
  for (let next = internal.immediateQueue.head; immediatesToo && next; next = internal.immediateQueue.head) clearImmediate(next);
  // A timer that was stopped in mid-callback is in no list, and still counted.
  for (const kind of process.getActiveResourcesInfo()) if (kind === "Timeout") internal.decRefCount();
}

module.exports = { abandon, releaseAll, releaseEndless, releaseServers };
