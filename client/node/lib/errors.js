// The errors. index.d.ts says what each means.
"use strict";

class LarderError extends Error {
  code = "UNKNOWN";

  /** @param {string} message */
  constructor(message) {
    super(message);
    Object.defineProperty(this, "name", { value: new.target.name, writable: true });
  }
}

class OutOfMemoryError extends LarderError {
  code = /** @type {const} */ ("OUT_OF_MEMORY");
}
class UnavailableError extends LarderError {
  code = /** @type {const} */ ("UNAVAILABLE");
}
class OutcomeUnknownError extends LarderError {
  code = /** @type {const} */ ("OUTCOME_UNKNOWN");
}
class InvalidArgumentError extends LarderError {
  code = /** @type {const} */ ("INVALID_ARGUMENT");
}
class NotIntegerError extends LarderError {
  code = /** @type {const} */ ("NOT_INTEGER");
}
class TooLargeError extends LarderError {
  code = /** @type {const} */ ("TOO_LARGE");
}
class PermissionDeniedError extends LarderError {
  code = /** @type {const} */ ("PERMISSION_DENIED");
}
class IncompatibleError extends LarderError {
  code = /** @type {const} */ ("INCOMPATIBLE");
}
class CommandFailedError extends LarderError {
  code = /** @type {const} */ ("COMMAND_FAILED");
}
class WrongTypeError extends LarderError {
  code = /** @type {const} */ ("WRONG_TYPE");
}
class QueueFullError extends LarderError {
  code = /** @type {const} */ ("QUEUE_FULL");
}
class WouldWaitError extends LarderError {
  code = /** @type {const} */ ("WOULD_WAIT");
}
class ClosedError extends LarderError {
  code = /** @type {const} */ ("CLOSED");
}
class UnsupportedError extends LarderError {
  code = /** @type {const} */ ("UNSUPPORTED");
}
class InexactError extends LarderError {
  code = /** @type {const} */ ("INEXACT");

  /** @param {bigint} value */
  constructor(value) {
    super(`the counter is now ${value}, which a number cannot hold; increment it by a bigint`);
    this.value = value;
  }
}

/** @type {Record<number, new (message: string) => LarderError>} */
const BY_STATUS = {
  3: OutOfMemoryError,
  4: UnavailableError,
  5: OutcomeUnknownError,
  7: InvalidArgumentError,
  8: NotIntegerError,
  9: TooLargeError,
  10: PermissionDeniedError,
  11: IncompatibleError,
  13: CommandFailedError,
  14: WrongTypeError,
};

/**
 * @param {number} status One of larder.h's, negated.
 * @param {string} message
 */
function errorFor(status, message) {
  return new (BY_STATUS[-status] ?? LarderError)(message);
}

module.exports = {
  errorFor,
  LarderError,
  OutOfMemoryError,
  UnavailableError,
  OutcomeUnknownError,
  InvalidArgumentError,
  NotIntegerError,
  TooLargeError,
  PermissionDeniedError,
  IncompatibleError,
  CommandFailedError,
  WrongTypeError,
  QueueFullError,
  WouldWaitError,
  ClosedError,
  UnsupportedError,
  InexactError,
};
