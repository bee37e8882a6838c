// Around `npm pack`: "copy" puts the client library's sources into the package, and "remove"
// takes them out again.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

const PACKAGE = path.dirname(__dirname);
const ROOT = path.join(PACKAGE, "..", "..");
const PACKED = path.join(PACKAGE, "library");

function checkVersion() {
  const project = fs.readFileSync(path.join(ROOT, "CMakeLists.txt"), "utf8");
  const wanted = /project\(larder VERSION (\S+)/.exec(project)?.[1];
  const { version } = JSON.parse(fs.readFileSync(path.join(PACKAGE, "package.json"), "utf8"));
  if (version !== wanted) {
    throw new Error(`package.json has version ${version}; make it CMakeLists.txt's ${wanted}`);
  }
}

fs.rmSync(PACKED, { recursive: true, force: true });
if (process.argv[2] === "copy") {
  checkVersion();
  for (const folder of ["client/include", "client/src", "shm"]) {
    fs.cpSync(path.join(ROOT, folder), path.join(PACKED, folder), { recursive: true });
  }
}
