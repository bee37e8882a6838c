// getOrCompute: the session's three steps around the program's own function.
"use strict";

const { isUint8Array } = require("node:util").types;
const { addon } = require("./addon.js");
const { checkOptions, durationOf } = require("./arguments.js");
const { PENDING } = require("./constants.js");
const { InvalidArgumentError } = require("./errors.js");
const pool = require("./pool.js");
const results = require("./results.js");
const { closedError } = require("./session.js");

/** @import { Bytes, ComputeOptions } from "./index.js" */
/** @import { Handle } from "./native.js" */
/** @import { Session } from "./session.js" */
/** @typedef {{ staleFor: number, length: number, maxWait: number, number: number }} Lease */

const OPTIONS = ["ttl", "staleFor", "lease", "maxWait"];
const DEFAULT_LEASE_MS = 30_000;

class Computations {
  #session;
  /** @type {Set<number>} The leases that are held or waited for. */
  #leases = new Set();
  #hasWarned = false;

  /** @param {Session} session */
  constructor(session) {
    this.#session = session;
  }

  /**
   * @param {Bytes} key
   * @param {() => Bytes | PromiseLike<Bytes>} compute
   * @param {ComputeOptions} options
   */
  async run(key, compute, options) {
    if (typeof compute !== "function") {
      throw new InvalidArgumentError("getOrCompute takes a key, a function, and then its options");
    }
    checkOptions(options, OPTIONS);
    const { ttl = Infinity, staleFor = 0, lease = DEFAULT_LEASE_MS, maxWait = Infinity } = options;
    const life = durationOf(ttl, "ttl");
    const own = {
      staleFor: durationOf(staleFor, "staleFor", { mayBeZero: true }),
      length: durationOf(lease, "lease"),
      maxWait: durationOf(maxWait, "maxWait", { mayBeZero: true }),
      number: 0,
    };
    try {
      const found = await this.#getOrLease(key, own);
      return found ?? (await this.#store(own, await compute(), life));
    } finally {
      if (this.#leases.delete(own.number)) addon.release(this.#session.handle, own.number);
    }
  }

  /** For closing, which must not wait for as long as another process computes. */
  releaseAll() {
    for (const number of this.#leases) addon.release(this.#session.handle, number);
    this.#leases.clear();
  }

  /**
   * @param {Bytes} key
   * @param {Lease} lease
   */
  async #getOrLease(key, lease) {
    const session = this.#session;
    try {
      const found = await session.request(this.#start, [key, lease], results.value, true);
      if (found !== undefined || session.isOpen) return found;
    } catch (error) {
      if (session.isOpen) throw error;
    }
    throw closedError();
  }

  /** @type {(handle: Handle, tag: number, key: Bytes, lease: Lease) => Buffer | number} */
  #start = (handle, tag, key, lease) => {
    if (!this.#session.isOpen) throw closedError();
    const { staleFor, length, maxWait } = lease;
    const read = addon.getOrLease(handle, tag, key, pool.prepare(), staleFor, length, maxWait);
    if (read === PENDING) this.#leases.add((lease.number = addon.lastLease(handle)));
    return pool.take(read);
  };

  /**
   * The caller gets its value even if that cannot be stored.
   * @param {Lease} lease
   * @param {Bytes} value
   * @param {number} ttl
   */
  async #store(lease, value, ttl) {
    if (typeof value !== "string" && !isUint8Array(value)) {
      throw new InvalidArgumentError("the function must give a string, a Buffer or a Uint8Array");
    }
    const bytes = Buffer.from(value);
    const session = this.#session;
    try {
      await session.request(addon.fulfil, [lease.number, value, ttl], results.nothing, true);
      this.#hasWarned = false;
    } catch (error) {
      if (error instanceof InvalidArgumentError) throw error;
      if (session.isOpen && !this.#hasWarned) {
        this.#hasWarned = true;
        process.emitWarning(`a computed value was not stored: ${error}`, "LarderWarning");
      }
    }
    return bytes;
  }
}

module.exports = { Computations };
