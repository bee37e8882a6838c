// Ways for a client, a thread or a process to end: lifetime.cjs SCENARIO SOCKET
"use strict";

const assert = require("node:assert/strict");
const { once } = require("node:events");
const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { Worker } = require("node:worker_threads");

const [scenario, socket] = process.argv.slice(2);
const options = { socket, timeout: 3_600_000 };
// Only on demand, so that a worker can be the first and the last to have the addon loaded.
const larder = () => require("larder");

function resources() {
  const maps = fs.readFileSync("/proc/self/maps", "utf8").split("\n");
  return {
    descriptors: fs.readdirSync("/proc/self/fd").length,
    mappings: maps.filter((line) => /memfd:|\/segment/.test(line)).length,
  };
}

async function untilFreed(before) {
  for (let tries = 0; tries < 1000; ++tries, await sleep(10)) {
    globalThis.gc();
    if (JSON.stringify(resources()) === JSON.stringify(before)) return;
  }
  assert.deepEqual(resources(), before);
}

async function endWorker(task, afterMs) {
  const worker = new Worker(require.resolve("./worker.cjs"), { workerData: { socket, task } });
  const exited = once(worker, "exit");
  await once(worker, "message");
  await sleep(afterMs);
  await Promise.all([worker.terminate(), exited]);
}

const SCENARIOS = {
  async idle() {
    globalThis.kept = await larder().Client.open(options);
    await globalThis.kept.set("k", "posted", { post: true });
  },
  async unattached() {
    globalThis.kept = new (larder().Client)(options);
  },
  // Nothing but the request itself keeps the client, or the process, alive.
  async pending() {
    new (larder().Client)(options).increment("n").then(console.log);
    for (let i = 0; i < 3; ++i, await sleep(5)) globalThis.gc();
    console.log("collected");
  },
  async exit() {
    const cache = await larder().Client.open(options);
    for (let i = 0; i < 100; ++i) cache.increment("n");
    process.exit(7);
  },
  async warned() {
    process.removeAllListeners("warning").on("warning", (warning) => console.log(warning.name));
    const cache = await larder().Client.open(options);
    await cache.set("text", "v");
    await cache.increment("text", 1, { post: true });
    await cache.close();
    process.exit(0);
  },
  async uncaught() {
    process.on("uncaughtException", (error) => console.log(error.message));
    const cache = await larder().Client.open(options);
    // Two at once are collected by the loop, and not by a spin.
    await Promise.all([cache.ping(), cache.ping()]);
    process.nextTick(() => assert.fail("thrown"));
    await Promise.all([cache.ping(), cache.ping()]);
    console.log("went on");
  },
  async dropped() {
    await (await larder().Client.open(options)).close();
    const before = resources();
    const use = async (closes) => {
      const cache = await larder().Client.open(options);
      await cache.set("k", "v");
      cache.get("k");
      assert.notDeepEqual(resources(), before);
      if (closes) await (globalThis.kept = cache).close();
    };
    for (let i = 0; i < 20; ++i) await use(i % 2 === 1);
    await untilFreed(before);
  },
  async terminated() {
    await endWorker("churn", 0);
    const before = resources();
    for (let i = 0; i < 8; ++i) await endWorker(i % 4 === 3 ? "exit" : "churn", i);
    await untilFreed(before);
  },
};

SCENARIOS[scenario]().then(() => console.log("done"));
