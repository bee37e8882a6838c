// What the tests of the Node client share: private daemons, clients, and child programs.
//
// They need $LARDER_BIN_DIR, and the built package on $NODE_PATH. ctest sets both.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { test as unlimitedTest } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { URL, fileURLToPath } from "node:url";

export const require = createRequire(import.meta.url);
export const larder = require("larder");
export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
// Only a failure waits this long.
export const PATIENCE_MS = 30_000;

const BIN = process.env.LARDER_BIN_DIR;
// scripts/unpack-tools puts redis-server there.
process.env.PATH += `:${ROOT}/build-tools`;

/** A promise that never settles fails its test, which is then cleaned up. */
export function test(name, body, timeout = 2 * PATIENCE_MS) {
  unlimitedTest(name, { timeout }, body);
}

export function programPath(name) {
  return fileURLToPath(new URL(`programs/${name}`, import.meta.url));
}

export async function until(isDone, what) {
  for (const deadline = Date.now() + PATIENCE_MS; !(await isDone()); await sleep(5)) {
    assert(Date.now() < deadline, `timed out waiting for ${what}`);
  }
}

/** A promise with its own `resolve`. */
export function signal() {
  let resolve;
  return Object.assign(new Promise((given) => (resolve = given)), { resolve });
}

export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

const cleanUps = new WeakMap();

/** Runs it when the test ends, before those that were given earlier. */
function atEnd(t, cleanUp) {
  if (!cleanUps.has(t)) {
    cleanUps.set(t, []);
    t.after(async () => {
      for (const each of cleanUps.get(t)) await each();
    });
  }
  cleanUps.get(t).unshift(cleanUp);
}

export function scratch(t, parent = "/dev/shm") {
  const folder = fs.mkdtempSync(`${parent}/larder-scratch-`);
  atEnd(t, () => fs.rmSync(folder, { recursive: true, force: true }));
  return folder;
}

async function kill(child) {
  if (child.kill("SIGKILL")) await once(child, "exit");
}

/** The child is killed when the test ends, or by the kernel if this process dies. */
function start(t, command, stdio = "ignore") {
  const child = spawn("setpriv", ["--pdeathsig", "KILL", ...command], { stdio });
  atEnd(t, () => kill(child));
  return child;
}

/** Starts one of programs/. It fails if it has not ended by itself in good time. */
export function startProgram(t, name, ...words) {
  const command = [process.execPath, "--expose-gc", programPath(name), ...words];
  const child = start(t, command, ["ignore", "pipe", "inherit"]);
  const lines = [];
  createInterface(child.stdout).on("line", (line) => lines.push(line));
  let ending;
  child.on("close", (code, killer) => (ending = code ?? killer));
  const ended = async () => {
    await until(() => ending !== undefined, `${name} to end`);
    return { ending, lines };
  };
  return { lines, ended };
}

/** The lines of a program that must succeed. */
export async function runProgram(t, name, ...words) {
  const { ending, lines } = await startProgram(t, name, ...words).ended();
  assert.equal(ending, 0);
  return lines;
}

export class Daemon {
  #t;
  #flags;
  #clients = [];

  /** It has yet to be started. */
  constructor(t, ...flags) {
    this.#t = t;
    this.#flags = flags;
    this.folder = scratch(t);
    this.socket = `${this.folder}/larder.sock`;
    atEnd(t, () => this.#clients.forEach((client) => client.close()));
  }

  async start() {
    const { folder, socket } = this;
    const files = ["--socket", socket, "--segment", `${folder}/segment`, "--dir", `${folder}/dir`];
    const size = this.#flags.includes("--maxmemory") ? [] : ["--maxmemory", "16mb"];
    this.process = start(this.#t, [`${BIN}/larderd`, ...files, ...size, ...this.#flags]);
    await (await larder.Client.open({ socket, timeout: PATIENCE_MS })).close();
    return this;
  }

  kill() {
    return kill(this.process);
  }

  /** Starts it again with an empty cache in a new segment. */
  async replace() {
    await this.kill();
    fs.rmSync(`${this.folder}/segment`);
    await this.start();
  }

  async pause() {
    this.process.kill("SIGSTOP");
    const state = () => fs.readFileSync(`/proc/${this.process.pid}/stat`, "utf8");
    await until(() => state().includes(") T "), "the daemon to stop");
  }

  resume() {
    this.process.kill("SIGCONT");
  }

  /** A client that has not attached yet. It is closed when the test ends. */
  newClient(options) {
    const client = new larder.Client({ socket: this.socket, timeout: PATIENCE_MS, ...options });
    this.#clients.push(client);
    return client;
  }

  /** It tries again, so that a short timeout is safe on a busy machine. */
  async open(options) {
    const client = this.newClient(options);
    await until(() => client.ping().then(() => true, () => false), "a ping");
    return client;
  }

  cli(words, input = "") {
    const target = ["--socket", this.socket, "--timeout", String(PATIENCE_MS)];
    return execFileSync(`${BIN}/larder-cli`, [...target, ...words], { input });
  }
}

/** A running daemon, and a client of it. */
export async function setUp(t, ...flags) {
  const daemon = await new Daemon(t, ...flags).start();
  return { daemon, cache: await daemon.open() };
}

/** The same, with database 0 as a near cache of a redis-server, to which `upstream` talks. */
export async function setUpNearCache(t, mode) {
  const folder = scratch(t);
  const socket = `${folder}/redis.sock`;
  start(t, ["redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", folder]);
  const config = `[[upstream]]\ndatabase = 0\nurl = "unix://${socket}"\nmode = "${mode}"\n`;
  fs.writeFileSync(`${folder}/larder.toml`, `${config}max-stale = "30s"\n`, { mode: 0o600 });
  await until(() => fs.existsSync(socket), "redis-server to listen");
  const policy = ["--maxmemory-policy", "allkeys-lru"];
  const { daemon, cache } = await setUp(t, "--config", `${folder}/larder.toml`, ...policy);
  await until(async () => /link=up/.test((await cache.info()).upstream_db0), "the link");
  const upstream = (...words) => String(execFileSync("redis-cli", ["-s", socket, ...words])).trim();
  return { daemon, cache, upstream };
}
