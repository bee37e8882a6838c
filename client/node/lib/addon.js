// Loads the compiled addon.
"use strict";

const { errorFor } = require("./errors.js");

/** @returns {import("./native.js").Addon} */
function load() {
  try {
    // @ts-expect-error The file is made when the package is installed.
    return require("../build/larder.node");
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
