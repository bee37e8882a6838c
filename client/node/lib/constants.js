// The numbers of larder.h, which never change. The addon negates each status.
"use strict";

module.exports = /** @type {const} */ ({
  OK: 0,
  MISS: -1,
  UNAVAILABLE: -4,
  PENDING: -16,
  QUEUE_FULL: -17,

  NO_TTL: 2n ** 63n - 1n,

  POST: 1,
  DEADLINE: 2,
  KEEP_TTL: 4,
  IF_ABSENT: 8,
  IF_PRESENT: 16,
  IF_EQUAL: 32,
});
