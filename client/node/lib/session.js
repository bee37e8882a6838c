// Turns the session's requests into promises: starts them in order, collects their completions, and
// keeps the process running while there are any.
"use strict";

// These are Node's own even if a test has put fake timers in the place of the global ones.
const { setImmediate } = require("node:timers");
const { hrtime } = process;

const { addon } = require("./addon.js");
const { Backlog } = require("./backlog.js");
const { PENDING, QUEUE_FULL } = require("./constants.js");
const { ClosedError } = require("./errors.js");

/** @import { Handle, Read, Start } from "./native.js" */

/**
 * Makes a call's result from a completion's status, or from what starting it gave at once.
 * @template Result
 * @typedef {(outcome: Read, handle: Handle, hasCompletion: boolean) => Result} Finish
 */

/**
 * @typedef {object} Request
 * @property {Start<any[], Read>} start
 * @property {unknown[]} args
 * @property {Finish<any>} finish
 * @property {(result: any) => void} resolve
 * @property {(error: unknown) => void} reject
 */

// A task that awaits one request after another lets the loop go round at least this often.
const TURN_NS = 1_000_000n;
const SETTLED = Promise.resolve();

/** When spinning must stop, for all of this thread's sessions. 0 once the loop has gone round. */
let turnEnds = 0n;

function maySpin() {
  const now = hrtime.bigint();
  if (turnEnds === 0n) {
    turnEnds = now + TURN_NS;
    setImmediate(() => (turnEnds = 0n));
  }
  return now < turnEnds;
}

function closedError() {
  return new ClosedError("the client is closed; make another");
}

class Session {
  #handle;
  /** @type {Map<number, Request>} */
  #started = new Map();
  #backlog = new Backlog();
  #lastTag = 0;
  /** The tag of the ping that nobody waits for, or 0. */
  #attaching = 0;
  #isBusy = false;
  #willSpin = false;
  /** @type {Promise<void> | undefined} */
  #closed;
  /** @type {(() => void) | undefined} */
  #onClosed;

  /** @param {[string, string, number, number, boolean]} options As addon.open() takes them. */
  constructor(...options) {
    this.#handle = addon.open(...options, this.#collect);
  }

  /** Throws once closing has begun. */
  get handle() {
    if (this.#closed !== undefined) throw closedError();
    return this.#handle;
  }

  get isOpen() {
    return this.#closed === undefined;
  }

  /**
   * Starts a request after all those that were made before it.
   * @template {unknown[]} Arguments
   * @template Result
   * @param {Start<Arguments, Read>} start
   * @param {NoInfer<Arguments>} args
   * @param {Finish<Result>} finish
   * @param {boolean} [mayOvertake] For one that needs no room in the queue, or may need none.
   * @returns {Promise<Result>}
   */
  request(start, args, finish, mayOvertake = false) {
    return new Promise((resolve, reject) => {
      if (!this.isOpen) throw closedError();
      const request = /** @type {Request} */ ({ start, args, finish, resolve, reject });
      const mayStart = mayOvertake || this.#backlog.first === undefined;
      if (!mayStart || !this.#tryToStart(request)) this.#backlog.add(request);
      this.#noteWhetherBusy();
    });
  }

  /** Any request attaches to the daemon's present segment. This one does not hold the process. */
  attachInBackground() {
    if (this.#attaching !== 0) return;
    const tag = ++this.#lastTag;
    try {
      if (addon.ping(this.#handle, tag) === PENDING) this.#attaching = tag;
    } catch {
      // With failFast a silent daemon is not asked. The next read that needs it tries again.
    }
  }

  /** Lets the requests under way finish first, each within its timeout. */
  close() {
    this.#closed ??= new Promise((resolve) => (this.#onClosed = resolve));
    this.#noteWhetherBusy();
    return this.#closed;
  }

  /**
   * False if the session's queue is full.
   * @param {Request} request
   */
  #tryToStart(request) {
    try {
      const tag = ++this.#lastTag;
      const outcome = request.start(this.#handle, tag, ...request.args);
      if (outcome === QUEUE_FULL) return false;
      if (outcome === PENDING) {
        request.args = [];
        this.#started.set(tag, request);
        this.#spinSoon();
      } else {
        request.resolve(request.finish(outcome, this.#handle, false));
      }
    } catch (error) {
      request.reject(error);
    }
    return true;
  }

  /** Not at once, since the caller may be about to start more, which are better sent together. */
  #spinSoon() {
    if (this.#willSpin || this.#started.size !== 1) return;
    this.#willSpin = true;
    SETTLED.then(this.#spin);
  }

  /** A lone request is often answered in less time than it takes the loop to sleep and wake. */
  #spin = () => {
    this.#willSpin = false;
    if (this.#started.size === 1 && maySpin() && addon.spin(this.#handle)) this.#collect();
  };

  #collect = () => {
    const handle = this.#handle;
    for (let tag; (tag = addon.next(handle)) !== undefined; ) {
      if (tag === this.#attaching) this.#attaching = 0;
      const request = this.#started.get(tag);
      if (request === undefined) continue;
      this.#started.delete(tag);
      try {
        request.resolve(request.finish(addon.completedStatus(handle), handle, true));
      } catch (error) {
        request.reject(error);
      }
    }
    const backlog = this.#backlog;
    while (backlog.first !== undefined && this.#tryToStart(backlog.first)) backlog.removeFirst();
    this.#noteWhetherBusy();
  };

  #noteWhetherBusy() {
    const isBusy = this.#started.size !== 0 || this.#backlog.first !== undefined;
    if (isBusy !== this.#isBusy) addon.setBusy(this.#handle, (this.#isBusy = isBusy));
    if (!isBusy && this.#onClosed !== undefined) {
      addon.close(this.#handle);
      this.#onClosed();
    }
  }
}

exports.Session = Session;
exports.closedError = closedError;
