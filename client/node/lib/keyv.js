// A store for Keyv. keyv.d.ts says what each call does.
"use strict";

const { EventEmitter } = require("node:events");
const { Client } = require("./client.js");
const { CommandFailedError, InvalidArgumentError, UnsupportedError } = require("./errors.js");

/** @import * as api from "./keyv.js" */
/** @import { ClientOptions, Client as PublicClient } from "./index.js" */

/**
 * Without a colon in it, no namespace's prefix can be the start of another's.
 * @param {string | undefined} namespace
 */
function prefixOf(namespace) {
  return `keyv:${(namespace ?? "").replace(/[%:]/g, encodeURIComponent)}:`;
}

/** @param {string} prefix */
function patternUnder(prefix) {
  return `${prefix.replace(/[\\*?[\]]/g, "\\$&")}*`;
}

/** @implements {api.KeyvLarder} */
class KeyvLarder extends EventEmitter {
  // Keyv 5 offers iterator() only for a store that names one of the dialects that it knows.
  opts = { dialect: "redis" };
  /** @type {string | undefined} */
  #namespace;
  #prefix = prefixOf(undefined);
  #client;
  #ownsClient;

  /** @param {PublicClient | ClientOptions} [client] */
  constructor(client = {}) {
    super();
    this.#ownsClient = !(client instanceof Client);
    this.#client = client instanceof Client ? client : new Client(client);
  }

  /** @returns {PublicClient} */
  get client() {
    return this.#client;
  }

  get namespace() {
    return this.#namespace;
  }

  set namespace(namespace) {
    this.#prefix = prefixOf(namespace);
    this.#namespace = namespace;
  }

  /**
   * @param {string} key
   * @returns {Promise<any>}
   */
  get(key) {
    return this.#client.getStringAsync(this.#prefix + key);
  }

  /** @param {string[]} keys */
  getMany(keys) {
    return Promise.all(keys.map((key) => this.get(key)));
  }

  /** @param {string} key */
  has(key) {
    return this.#client.hasAsync(this.#prefix + key);
  }

  /** @param {string[]} keys */
  hasMany(keys) {
    return Promise.all(keys.map((key) => this.has(key)));
  }

  /**
   * @param {string} key
   * @param {string} value
   * @param {number} [ttl]
   * @returns {Promise<boolean>}
   */
  async set(key, value, ttl) {
    // Bytes would come back as text, and so be changed.
    if (typeof value !== "string") {
      throw new InvalidArgumentError("the store holds strings; give Keyv a serializer of strings");
    }
    // To Keyv a TTL of zero is none, and one below zero has passed already.
    if (typeof ttl === "number" && ttl < 0) return this.delete(key).then(() => true);
    return this.#client.set(this.#prefix + key, value, { ttl: ttl === 0 ? Infinity : ttl });
  }

  /**
   * @param {{ key: string, value: string, ttl?: number }[]} entries
   * @returns {Promise<any>}
   */
  setMany(entries) {
    return Promise.all(entries.map(({ key, value, ttl }) => this.set(key, value, ttl)));
  }

  /**
   * @param {string} key
   * @returns {Promise<boolean>}
   */
  delete(key) {
    return this.#client.delete(this.#prefix + key);
  }

  /** @param {string[]} keys */
  async deleteMany(keys) {
    return (await Promise.all(keys.map((key) => this.delete(key)))).includes(true);
  }

  async clear() {
    try {
      await this.#client.deleteMatching(patternUnder(this.#prefix));
    } catch (error) {
      // The mode is not asked for first, or a write made after this call could overtake it.
      if (error instanceof CommandFailedError) await this.#refuseCopies("clear");
      throw error;
    }
  }

  /**
   * @param {string} [namespace]
   * @returns {AsyncGenerator<[string, any], void, undefined>}
   */
  async *iterator(namespace = this.#namespace) {
    const prefix = prefixOf(namespace);
    await this.#refuseCopies("iterator");
    for await (const key of this.#client.scan(patternUnder(prefix))) {
      const value = await this.#client.getStringAsync(key);
      if (value !== undefined) yield [key.toString().slice(prefix.length), value];
    }
  }

  async disconnect() {
    if (this.#ownsClient) await this.#client.close();
  }

  /** @param {string} method */
  async #refuseCopies(method) {
    if ((await this.#client.upstreamMode()) === "copies") {
      throw new UnsupportedError(
        `${method}() would see only this host's copies of the upstream's keys; set the ` +
          'upstream\'s mode to "transparent", or use a client of the upstream itself',
      );
    }
  }
}

exports.KeyvLarder = KeyvLarder;
