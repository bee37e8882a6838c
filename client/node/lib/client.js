// The client. index.d.ts says what each call does.
"use strict";

const { basename } = require("node:path");
const { setImmediate: nextTurn } = require("node:timers/promises");
const { addon } = require("./addon.js");
const check = require("./arguments.js");
const { Computations } = require("./computations.js");
const { IF_EQUAL, MISS, POST } = require("./constants.js");
const { InvalidArgumentError, WouldWaitError, WrongTypeError } = require("./errors.js");
const pool = require("./pool.js");
const results = require("./results.js");
const { Session } = require("./session.js");

/** @import * as api from "./index.js" */
/** @import { Bytes } from "./index.js" */
/** @import { Read, Start } from "./native.js" */
/** @import { Finish } from "./session.js" */
/** @typedef {{ post?: boolean }} Post */

const CLIENT_OPTIONS = ["socket", "database", "timeout", "name", "failFast"];
const SET_OPTIONS = ["ttl", "keepTtl", "ifAbsent", "ifPresent", "ifEqual", "post"];
const DELETE_OPTIONS = ["ifEqual", "post"];
const TTL_OPTIONS = ["ttl", "post"];
const POST_OPTIONS = ["post"];

/** @type {Start<[key: Bytes], Read>} */
const startGet = (handle, tag, key) => pool.take(addon.startGet(handle, tag, key, pool.prepare()));

/**
 * Among many keys, one that holds a collection is a miss, as in Redis's MGET.
 * @param {unknown} error
 */
function missIfWrongType(error) {
  if (error instanceof WrongTypeError) return undefined;
  throw error;
}

/**
 * @param {{ ifEqual?: Bytes }} options
 * @param {number} flags
 */
function expectedOf(options, flags) {
  return (flags & IF_EQUAL) !== 0 ? /** @type {Bytes} */ (options.ifEqual) : "";
}

/** @implements {api.Client} */
class Client {
  #session;
  #computations;
  #socket;
  /** @type {Promise<void> | undefined} */
  #closed;

  /** @param {api.ClientOptions} [options] */
  constructor(options = {}) {
    check.checkOptions(options, CLIENT_OPTIONS);
    const { database = 0, timeout = 1000 } = options;
    this.#session = new Session(
      check.textOf(options.socket, "socket"),
      check.textOf(options.name, "name") || basename(process.argv[1] ?? ""),
      check.integerOf(database, "database", 0, 15),
      check.durationOf(timeout, "timeout"),
      check.booleanOf(options.failFast, "failFast"),
    );
    this.#computations = new Computations(this.#session);
    this.#socket = addon.socket(this.#session.handle);
    this.#session.attachInBackground();
  }

  /** @param {api.ClientOptions} [options] */
  static async open(options) {
    const client = new this(options);
    try {
      await client.ping();
    } catch (error) {
      await client.close();
      throw error;
    }
    return client;
  }

  get socket() {
    return this.#socket;
  }

  /** So that a client from another copy of the package is not taken for a client's options. */
  get [Symbol.toStringTag]() {
    return "LarderClient";
  }

  close() {
    return (this.#closed ??= this.#close());
  }

  async #close() {
    this.#computations.releaseAll();
    // Only an open session can send a post again, if the daemon has died without applying it.
    const synced = this.sync().catch((error) => {
      process.emitWarning(`a post failed: ${error}`, "LarderWarning");
      // Node prints the warning a moment later, and the caller may be about to exit.
      return nextTurn();
    });
    await Promise.all([synced, this.#session.close()]);
  }

  // ---- Synchronous reads ----

  /** @param {Bytes} key */
  get(key) {
    return this.#get(key, "get");
  }

  /** @param {Bytes} key */
  getString(key) {
    const read = addon.getString(this.#session.handle, key);
    return typeof read === "string" ? read : this.#miss(read, "getString");
  }

  /** @param {Iterable<Bytes>} keys */
  getMany(keys) {
    return check.arrayOf(keys, "the keys").map((key) => {
      try {
        return this.#get(key, "getMany");
      } catch (error) {
        return missIfWrongType(error);
      }
    });
  }

  /** @param {Bytes} key */
  has(key) {
    return this.#ttl(key, "has") !== undefined;
  }

  /** @param {Bytes} key */
  ttl(key) {
    return this.#ttl(key, "ttl");
  }

  /**
   * @param {Bytes} key
   * @param {string} method
   */
  #get(key, method) {
    const read = pool.take(addon.get(this.#session.handle, key, pool.prepare()));
    return typeof read !== "number" ? read : this.#miss(read, method);
  }

  /**
   * @param {Bytes} key
   * @param {string} method
   */
  #ttl(key, method) {
    const read = addon.ttl(this.#session.handle, key);
    return read >= 0 ? read : this.#miss(read, method);
  }

  /**
   * A read that only the daemon can answer must not pass for a miss.
   * @param {number} status
   * @param {string} method
   */
  #miss(status, method) {
    if (status === MISS) return undefined;
    this.#session.attachInBackground();
    throw new WouldWaitError(
      `${method}() would have to wait for the daemon: the client is not attached yet, the ` +
        "cache was replaced, a near cache has no fresh copy, or the key keeps changing; " +
        `use await ${method}Async(), and make the client with await Client.open()`,
    );
  }

  // ---- Reads that may wait ----

  /** @param {Bytes} key */
  getAsync(key) {
    return this.#session.request(startGet, [key], results.value, true);
  }

  /** @param {Bytes} key */
  async getStringAsync(key) {
    const read = addon.getString(this.#session.handle, key);
    if (typeof read === "string") return read;
    return read === MISS ? undefined : (await this.getAsync(key))?.toString();
  }

  /** @param {Iterable<Bytes>} keys */
  async getManyAsync(keys) {
    const reads = check.arrayOf(keys, "the keys").map((key) => this.getAsync(key));
    return Promise.all(reads.map((read) => read.catch(missIfWrongType)));
  }

  /** @param {Bytes} key */
  async hasAsync(key) {
    return (await this.ttlAsync(key)) !== undefined;
  }

  /** @param {Bytes} key */
  ttlAsync(key) {
    return this.#session.request(addon.startTtl, [key], results.ttl, true);
  }

  /**
   * @param {Bytes} key
   * @param {() => Bytes | PromiseLike<Bytes>} compute
   * @param {api.ComputeOptions} [options]
   */
  getOrCompute(key, compute, options = {}) {
    return this.#computations.run(key, compute, options);
  }

  // ---- Writes. They are async so that a bad argument rejects, and is not thrown. ----

  /**
   * @param {Bytes} key
   * @param {Bytes} value
   * @param {api.SetOptions & Post} [options]
   */
  async set(key, value, options = {}) {
    const flags = check.flagsOf(options, SET_OPTIONS);
    const time = check.timeOf(options.ttl);
    const expected = expectedOf(options, flags);
    return this.#write(addon.set, [key, value, time, flags, expected], flags, results.wasApplied);
  }

  /**
   * @param {Iterable<readonly [Bytes, Bytes]>} entries
   * @param {api.TtlOptions & Post} [options]
   */
  async setMany(entries, options = {}) {
    const flags = check.flagsOf(options, TTL_OPTIONS);
    const time = check.timeOf(options.ttl);
    const [keys, values] = check.keysAndValuesOf(entries);
    return this.#write(addon.setMany, [keys, values, time, flags], flags, results.nothing);
  }

  /**
   * @param {Bytes} key
   * @param {api.DeleteOptions & Post} [options]
   */
  async delete(key, options = {}) {
    const flags = check.flagsOf(options, DELETE_OPTIONS);
    const expected = expectedOf(options, flags);
    return this.#write(addon.remove, [key, flags, expected], flags, results.wasApplied);
  }

  /** @param {Bytes} pattern */
  deleteMatching(pattern) {
    return this.#session.request(addon.removeMatching, [pattern], results.count);
  }

  /**
   * @param {Bytes} key
   * @param {number | bigint} [by]
   * @param {api.TtlOptions & Post} [options]
   */
  async increment(key, by = 1, options = {}) {
    const flags = check.flagsOf(options, TTL_OPTIONS);
    const time = check.timeOf(options.ttl);
    const sum = typeof by === "bigint" ? results.bigintSum : results.numberSum;
    return this.#write(addon.increment, [key, check.amountOf(by), time, flags], flags, sum);
  }

  /**
   * @param {Bytes} key
   * @param {api.Ttl} ttl
   * @param {Post} [options]
   */
  async expire(key, ttl, options = {}) {
    if (ttl === undefined) throw new InvalidArgumentError("give a ttl, or use persist()");
    check.checkOptions(options, POST_OPTIONS);
    if (ttl === Infinity) return this.persist(key, options);
    const flags = check.flagsOf({ ...options, ttl }, TTL_OPTIONS);
    return this.#write(addon.expire, [key, check.timeOf(ttl), flags], flags, results.wasPresent);
  }

  /**
   * @param {Bytes} key
   * @param {Post} [options]
   */
  async persist(key, options = {}) {
    const flags = check.flagsOf(options, POST_OPTIONS);
    return this.#write(addon.persist, [key, flags], flags, results.wasPresent);
  }

  /** @param {Post} [options] */
  async clear(options = {}) {
    const flags = check.flagsOf(options, POST_OPTIONS);
    return this.#write(addon.clear, [flags], flags, results.nothing);
  }

  sync() {
    return this.#session.request(addon.sync, [], results.nothing);
  }

  /**
   * @template {unknown[]} Arguments
   * @param {Start<Arguments>} start
   * @param {NoInfer<Arguments>} args
   * @param {number} flags
   * @param {Finish<unknown>} finish
   * @returns {Promise<any>} The overloads of index.d.ts say what, since a post gives nothing.
   */
  #write(start, args, flags, finish) {
    return this.#session.request(start, args, (flags & POST) !== 0 ? results.nothing : finish);
  }

  // ---- Commands and questions ----

  /** @param {api.Word[]} words */
  async command(...words) {
    return this.#session.request(addon.command, [words.map(check.wordOf)], results.reply);
  }

  /**
   * @param {Bytes} script
   * @param {Iterable<Bytes>} [keys]
   * @param {Iterable<api.Word>} [args]
   */
  async eval(script, keys = [], args = []) {
    const names = check.arrayOf(keys, "the keys");
    const words = check.arrayOf(args, "the arguments").map(check.wordOf);
    return this.#session.request(addon.evaluate, [script, names, words], results.reply);
  }

  /**
   * @param {Bytes} [pattern]
   * @param {api.ScanOptions} [options]
   */
  async *scan(pattern = "*", options = {}) {
    check.checkOptions(options, ["count"]);
    const count = check.integerOf(options.count ?? 1000, "count", 1, 10_000);
    /** @type {{ cursor: number | bigint, keys: Buffer[] }} */
    let step = { cursor: 0, keys: [] };
    do {
      const { cursor } = step;
      step = await this.#session.request(addon.scan, [cursor, pattern, count], results.scanStep);
      yield* step.keys;
    } while (step.cursor !== 0);
  }

  ping() {
    return this.#session.request(addon.ping, [], results.nothing);
  }

  /** @param {string} [section] */
  async info(section) {
    return this.#session.request(addon.info, [check.textOf(section, "a section")], results.info);
  }

  upstreamMode() {
    return this.#session.request(addon.upstreamMode, [], results.upstreamMode);
  }
}

module.exports = { Client };
