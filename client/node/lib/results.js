// What each kind of request resolves to. Each of these is a Finish of session.js.
"use strict";

const { addon } = require("./addon.js");
const { MISS, NO_TTL, OK } = require("./constants.js");
const { InexactError } = require("./errors.js");

/** @import { Reply, UpstreamMode } from "./index.js" */
/** @import { Finish } from "./session.js" */

/** @type {Finish<undefined>} */
const nothing = () => undefined;

/** @type {Finish<boolean>} */
const wasApplied = (status) => status === OK;

/** @type {Finish<boolean>} */
const wasPresent = (status) => status !== MISS;

/** @type {Finish<Buffer | undefined>} */
const value = (outcome, handle) => {
  if (typeof outcome !== "number") return outcome;
  return outcome === OK ? addon.completedValue(handle) : undefined;
};

/** @type {Finish<number | undefined>} */
const ttl = (outcome, handle, hasCompletion) => {
  if (outcome === MISS) return undefined;
  const left = hasCompletion ? addon.completedInteger(handle) : outcome;
  return left === NO_TTL ? Infinity : Number(left);
};

/** @type {Finish<number>} */
const numberSum = (_, handle) => {
  const sum = addon.completedInteger(handle);
  if (typeof sum === "bigint") throw new InexactError(sum);
  return sum;
};

/** @type {Finish<number>} */
const count = (_, handle) => Number(addon.completedInteger(handle));

/** @type {Finish<bigint>} */
const bigintSum = (_, handle) => BigInt(addon.completedInteger(handle));

/** @type {Finish<Reply>} */
const reply = (_, handle) => addon.completedReply(handle);

/** @type {Finish<{ cursor: number | bigint, keys: Buffer[] }>} */
const scanStep = (_, handle) => ({
  cursor: addon.completedInteger(handle),
  keys: /** @type {Buffer[]} */ (addon.completedReply(handle)),
});

/** @type {Finish<Record<string, string>>} */
const info = (_, handle) => {
  const lines = String(addon.completedValue(handle)).matchAll(/^([^#:\r\n]+):(.*)$/gm);
  return Object.fromEntries(Array.from(lines, ([, name, text]) => [name, text]));
};

/** @type {UpstreamMode[]} */
const UPSTREAM_MODES = ["none", "copies", "transparent"];

/** @type {Finish<UpstreamMode>} */
const upstreamMode = (_, handle) => UPSTREAM_MODES[Number(addon.completedInteger(handle))];

module.exports = {
  bigintSum,
  count,
  info,
  nothing,
  numberSum,
  reply,
  scanStep,
  ttl,
  upstreamMode,
  value,
  wasApplied,
  wasPresent,
};
