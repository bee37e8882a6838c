// Packs the package, installs it outside the checkout, and uses it there.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { Daemon, ROOT, larder, programPath, scratch, test } from "./support.js";

const MODULES = `${ROOT}/tests/node/node_modules`;
const VERSION = /project\(larder VERSION (\S+)/.exec(fs.readFileSync(`${ROOT}/CMakeLists.txt`))[1];

test("the package has the project's version", () => {
  const { version } = JSON.parse(fs.readFileSync(`${ROOT}/client/node/package.json`));
  assert.deepEqual([version, larder.version], [VERSION, VERSION]);
});

test("a tarball installs, and works as ESM, CommonJS and TypeScript", async (t) => {
  const daemon = await new Daemon(t).start();
  const [source, app] = [scratch(t, "/tmp"), scratch(t, "/tmp")];
  const env = { ...process.env, NODE_PATH: "", LARDER_SOCKET: daemon.socket, CXXFLAGS: "-O0" };
  const run = (cwd, program, ...words) => {
    const done = spawnSync(program, words, { cwd, env, encoding: "utf8", timeout: 300_000 });
    assert.equal(done.status, 0, done.stdout + done.stderr);
    return done.stdout;
  };

  // Packing writes beside the sources, so it is done in a copy, which is gone before the install.
  for (const part of ["CMakeLists.txt", "shm", "client/include", "client/src", "client/node"]) {
    fs.cpSync(`${ROOT}/${part}`, `${source}/${part}`, { recursive: true });
  }
  run(`${source}/client/node`, "npm", "pack", "--pack-destination", app);
  assert(!fs.existsSync(`${source}/client/node/library`));
  fs.rmSync(source, { recursive: true });
  fs.writeFileSync(`${app}/package.json`, "{}");
  const quietly = ["--prefer-offline", "--no-audit", "--no-fund"];
  run(app, "npm", "install", ...quietly, `./larder-${VERSION}.tgz`);

  const addon = `${app}/node_modules/larder/build/larder.node`;
  const symbols = run(app, "nm", "--dynamic", "--defined-only", "--just-symbols", addon);
  assert.deepEqual(symbols.trim().split("\n").sort(), [
    "napi_register_module_v1",
    "node_api_module_get_api_version_v1",
  ]);

  for (const name of ["keyv", "@types"]) {
    fs.symlinkSync(`${MODULES}/${name}`, `${app}/node_modules/${name}`);
  }
  const programs = ["typed.mts", "typed.cts"];
  for (const name of programs) fs.copyFileSync(programPath(name), `${app}/${name}`);
  const strictly = ["--strict", "--module", "node16", "--target", "es2022", "--types", "node"];
  run(app, `${MODULES}/.bin/tsc`, ...strictly, ...programs);
  assert.equal(run(app, process.execPath, "typed.mjs"), `${VERSION}\n`);
  assert.equal(run(app, process.execPath, "typed.cjs"), "v\n");

  const manual = ["README.md", "docs/guide.md", "docs/node.md"]
    .map((name) => fs.readFileSync(`${ROOT}/${name}`, "utf8"))
    .join("");
  const examples = [...manual.matchAll(/^```js\n(import .*?)^```/gms)];
  assert(examples.length > 0);
  for (const [, example] of examples) {
    fs.writeFileSync(`${app}/example.mjs`, example);
    run(app, process.execPath, "example.mjs");
  }
}, 500_000);
