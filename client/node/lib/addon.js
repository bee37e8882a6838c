// Loads the compiled addon.
"use strict";

const { join } = require("node:path");
const { errorFor } = require("./errors.js");

/** @returns {import("./native.js").Addon} */
function load() {
  try {
    // Not require(), whose cache can outlast these modules in a hot reloader or a test runner. Two
    // copies of pool.js must not share one instance of the addon, which has one pool.
    const loaded = { exports: /** @type {import("./native.js").Addon} */ ({}) };
    process.dlopen(loaded, join(__dirname, "../build/larder.node"));
    return loaded.exports;
  } catch (cause) {
    throw new Error(
      "Larder's addon is not built, or not for this machine; allow the package's install script, " +
        "and run: npm rebuild larder",
      { cause },
    );
  }
}

const addon = load();
addon.useErrors(errorFor);

module.exports = { addon };
