// The memory that short values are read into. As with Node's own pool, several Buffers share one
// ArrayBuffer. No part of it is ever given out twice: when it is used up, a new one is made.
"use strict";

const { markAsUntransferable } = require("node:worker_threads");
const { addon } = require("./addon.js");

const SIZE = 32 * 1024;
const LEAST_ROOM = 4 * 1024;

let pool = Buffer.alloc(0);
let memory = pool.buffer;
let used = 0;

/** Makes room for a read, and says where that starts. */
function prepare() {
  // A pool that the program has managed to detach has no length, so it is replaced too.
  if (pool.length - used < LEAST_ROOM) {
    pool = Buffer.allocUnsafeSlow(SIZE);
    memory = pool.buffer;
    used = 0;
    // Transferring one value to a worker would empty all the others.
    markAsUntransferable(memory);
    addon.usePool(pool);
  }
  return used;
}

/**
 * The value that the addon has just read, or else its status.
 * @param {import("./native.js").Read} read
 * @returns {Buffer | number}
 */
function take(read) {
  if (typeof read !== "number" || read < 0) return read;
  const value = Buffer.from(memory, used, read);
  // Aligned, so that a Float64Array can be laid over a value.
  used += (read + 7) & ~7;
  return value;
}

module.exports = { prepare, take };
