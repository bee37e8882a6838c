// The calls that wait, in order, for room in the session's queue.
"use strict";

const { isUint8Array } = require("node:util").types;
const { QueueFullError } = require("./errors.js");

/** @import { Request } from "./session.js" */
/** @typedef {{ call: Request, size: number, next: Link | undefined }} Link */

const MOST_CALLS = 524_288;
const MOST_BYTES = 256 * 1024 * 1024;

/**
 * A string counts for its length, since measuring its UTF-8 would take as long as sending it.
 * @param {unknown} value
 * @returns {number}
 */
function sizeOf(value) {
  return typeof value === "string" || isUint8Array(value) ? value.length : 0;
}

/** @param {unknown} value */
function copyOf(value) {
  return isUint8Array(value) ? new Uint8Array(value) : value;
}

class Backlog {
  /** @type {Link | undefined} */
  #first;
  /** @type {Link | undefined} */
  #last;
  #calls = 0;
  #bytes = 0;

  get first() {
    return this.#first?.call;
  }

  /** @param {Request} call */
  add(call) {
    let size = 0;
    for (const arg of call.args) {
      size += Array.isArray(arg) ? arg.reduce((sum, each) => sum + sizeOf(each), 0) : sizeOf(arg);
    }
    if (this.#calls === MOST_CALLS || this.#bytes + size > MOST_BYTES) {
      throw new QueueFullError(
        "524,288 calls or 256 MiB are waiting to be sent; await some before making more",
      );
    }
    // The caller may reuse its buffers as soon as the call returns, as it may when there is room.
    call.args = call.args.map((arg) => (Array.isArray(arg) ? arg.map(copyOf) : copyOf(arg)));
    const link = { call, size, next: undefined };
    if (this.#last === undefined) this.#first = link;
    else this.#last.next = link;
    this.#last = link;
    this.#calls += 1;
    this.#bytes += size;
  }

  removeFirst() {
    if (this.#first === undefined) return;
    this.#calls -= 1;
    this.#bytes -= this.#first.size;
    this.#first = this.#first.next;
    if (this.#first === undefined) this.#last = undefined;
  }
}

module.exports = { Backlog };
