// Checks of the arguments that JavaScript would otherwise bend into something else. Keys and values
// are checked by the addon.
"use strict";

const { isDate } = require("node:util").types;
const { DEADLINE, IF_ABSENT, IF_EQUAL, IF_PRESENT, KEEP_TTL, POST } = require("./constants.js");
const { InvalidArgumentError } = require("./errors.js");

/** @import { Bytes, SetOptions, Word } from "./index.js" */

/**
 * A misspelt option, or a TTL, a Map or a Promise in the place of the options, must not pass for
 * the defaults.
 * @param {unknown} options
 * @param {readonly string[]} known
 */
function checkOptions(options, known) {
  if (Object.prototype.toString.call(options) !== "[object Object]") {
    throw new InvalidArgumentError(`the options must be an object with any of ${known.join(", ")}`);
  }
  for (const name in /** @type {object} */ (options)) {
    if (!known.includes(name)) {
      throw new InvalidArgumentError(`there is no option ${name}; use ${known.join(", ")}`);
    }
  }
}

/**
 * @param {unknown} value
 * @param {string} name
 */
function booleanOf(value, name) {
  if (value === undefined || typeof value === "boolean") return value === true;
  throw new InvalidArgumentError(`${name} must be true or false`);
}

/**
 * @param {unknown} value
 * @param {string} name
 * @param {number} least
 * @param {number} most
 */
function integerOf(value, name, least, most) {
  if (typeof value === "number" && Number.isInteger(value) && value >= least && value <= most) {
    return value;
  }
  throw new InvalidArgumentError(`${name} must be an integer from ${least} to ${most}`);
}

/**
 * For a string that the library takes up to its first NUL.
 * @param {unknown} value
 * @param {string} name
 */
function textOf(value, name) {
  if (value === undefined) return "";
  if (typeof value === "string" && value !== "" && !value.includes("\0")) return value;
  throw new InvalidArgumentError(`${name} must be a string that is not empty and has no NUL`);
}

/**
 * Whole milliseconds, rounded up, or Infinity.
 * @param {unknown} value
 * @param {string} name
 */
function durationOf(value, name, { mayBeZero = false } = {}) {
  if (typeof value === "number" && (value > 0 || (mayBeZero && value === 0))) {
    if (value <= Number.MAX_SAFE_INTEGER || value === Infinity) return Math.ceil(value);
  }
  const least = mayBeZero ? "zero or more" : "above zero";
  throw new InvalidArgumentError(`${name} must be a number of milliseconds, ${least}, under 2^53`);
}

/**
 * Goes with the flags of the same options, which say whether it is a deadline.
 * @param {unknown} ttl
 */
function timeOf(ttl) {
  if (ttl === undefined) return Infinity;
  if (!isDate(ttl)) return durationOf(ttl, "ttl");
  const time = Date.prototype.getTime.call(ttl);
  if (Number.isNaN(time)) throw new InvalidArgumentError("ttl is an invalid Date");
  return time;
}

/**
 * @param {SetOptions & { post?: boolean }} options
 * @param {readonly string[]} known
 */
function flagsOf(options, known) {
  checkOptions(options, known);
  // A get that missed gives undefined, and passing that on must not drop the condition.
  const conditions =
    (booleanOf(options.ifAbsent, "ifAbsent") ? IF_ABSENT : 0) |
    (booleanOf(options.ifPresent, "ifPresent") ? IF_PRESENT : 0) |
    ("ifEqual" in options ? IF_EQUAL : 0);
  if ((conditions & (conditions - 1)) !== 0) {
    throw new InvalidArgumentError("give at most one of ifAbsent, ifPresent and ifEqual");
  }
  return (
    conditions |
    (booleanOf(options.post, "post") ? POST : 0) |
    (booleanOf(options.keepTtl, "keepTtl") ? KEEP_TTL : 0) |
    (typeof options.ttl === "object" ? DEADLINE : 0)
  );
}

/** @param {unknown} by */
function amountOf(by) {
  if (typeof by === "number" && Number.isSafeInteger(by)) return by;
  if (typeof by === "bigint" && BigInt.asIntN(64, by) === by) return by;
  throw new InvalidArgumentError("by must be a safe integer, or a bigint that fits 64 bits");
}

/**
 * A string or a Buffer is iterable too, but is never meant as a list.
 * @template T
 * @param {Iterable<T>} list
 * @param {string} name
 */
function arrayOf(list, name) {
  const isIterable = typeof list === "object" && list !== null && Symbol.iterator in list;
  if (isIterable && !ArrayBuffer.isView(list)) return [...list];
  throw new InvalidArgumentError(`${name} must be an array, or another iterable object`);
}

/**
 * @param {Word} word
 * @returns {Bytes}
 */
function wordOf(word) {
  if (typeof word === "bigint") return String(word);
  if (typeof word !== "number") return word;
  if (Math.abs(word) === Infinity) return word > 0 ? "inf" : "-inf";
  if (Math.abs(word) <= Number.MAX_SAFE_INTEGER) return String(word);
  throw new InvalidArgumentError(`${word} is not an exact number; pass a bigint or a string`);
}

/**
 * @param {Iterable<readonly [Bytes, Bytes]>} entries
 * @returns {[Bytes[], Bytes[]]}
 */
function keysAndValuesOf(entries) {
  const pairs = arrayOf(entries, "the entries");
  if (!pairs.every((pair) => Array.isArray(pair) && pair.length === 2)) {
    throw new InvalidArgumentError("each entry must be an array of a key and a value");
  }
  return [pairs.map((pair) => pair[0]), pairs.map((pair) => pair[1])];
}

module.exports = {
  amountOf,
  arrayOf,
  booleanOf,
  checkOptions,
  durationOf,
  flagsOf,
  integerOf,
  keysAndValuesOf,
  textOf,
  timeOf,
  wordOf,
};
