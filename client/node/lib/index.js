// The package. Its exports are named one by one, so that index.mjs can see them.
"use strict";

const { addon } = require("./addon.js");
const { Client } = require("./client.js");
const errors = require("./errors.js");

exports.version = addon.version();
exports.Client = Client;
exports.LarderError = errors.LarderError;
exports.OutOfMemoryError = errors.OutOfMemoryError;
exports.UnavailableError = errors.UnavailableError;
exports.OutcomeUnknownError = errors.OutcomeUnknownError;
exports.InvalidArgumentError = errors.InvalidArgumentError;
exports.NotIntegerError = errors.NotIntegerError;
exports.TooLargeError = errors.TooLargeError;
exports.PermissionDeniedError = errors.PermissionDeniedError;
exports.IncompatibleError = errors.IncompatibleError;
exports.CommandFailedError = errors.CommandFailedError;
exports.WrongTypeError = errors.WrongTypeError;
exports.QueueFullError = errors.QueueFullError;
exports.WouldWaitError = errors.WouldWaitError;
exports.ClosedError = errors.ClosedError;
exports.UnsupportedError = errors.UnsupportedError;
exports.InexactError = errors.InexactError;
