// npm's install script: compiles the addon, with the client library inside it. It calls the
// compiler itself, because node-gyp would download Node's headers.
"use strict";

const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");

const PACKAGE = path.dirname(__dirname);
// A tarball carries the library's sources. In the checkout they are in their own place.
const PACKED = path.join(PACKAGE, "library");
const ROOT = fs.existsSync(PACKED) ? PACKED : path.join(PACKAGE, "..", "..");
const ADDON = path.join(PACKAGE, "build", "larder.node");

/** @param {string} variable */
function wordsOf(variable) {
  return (process.env[variable] ?? "").split(/\s+/).filter((word) => word !== "");
}

/** @param {string} output */
function compilerArguments(output) {
  const { version } = JSON.parse(fs.readFileSync(path.join(PACKAGE, "package.json"), "utf8"));
  const headers = path.join(path.dirname(require.resolve("node-api-headers")), "include");
  const library = path.join(ROOT, "client", "src");
  const sources = fs.readdirSync(library).filter((name) => name.endsWith(".cpp"));
  return [
    ...["-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-pthread", "-fno-plt"],
    ...["-fvisibility=hidden", "-fvisibility-inlines-hidden", "-DNAPI_VERSION=8"],
    ...[`-DLARDER_VERSION="${version}"`, '-DLARDER_TLS_MODEL="local-dynamic"'],
    ...["-I", ROOT, "-I", path.join(ROOT, "client", "include"), "-isystem", headers],
    // As one unit, like the CMake build, so that the headers are parsed once.
    ...sources.sort().flatMap((name) => ["-include", path.join(library, name)]),
    ...wordsOf("CXXFLAGS"),
    ...["src/addon.cpp", "-o", output],
    // Never unloaded, since a worker's thread calls into it as it exits.
    ...["-Wl,--version-script=src/exports.map", "-Wl,-z,nodelete"],
    ...wordsOf("LDFLAGS"),
  ];
}

const [compiler = "c++", ...ownFlags] = wordsOf("CXX");
// A process that has loaded the old file would crash if that were overwritten.
const unfinished = `${ADDON}.new`;
fs.mkdirSync(path.dirname(ADDON), { recursive: true });
const { status, error } = spawnSync(compiler, [...ownFlags, ...compilerArguments(unfinished)], {
  cwd: PACKAGE,
  stdio: "inherit",
});
if (status === 0) {
  fs.renameSync(unfinished, ADDON);
} else {
  console.error(
    `Larder's addon did not compile${error ? ` (${error.message})` : ""}. It needs a C++20 ` +
      "compiler and the headers of Boost and xxHash. On Debian, run: " +
      "apt install g++ libboost-dev libxxhash-dev",
  );
  process.exitCode = 1;
}
