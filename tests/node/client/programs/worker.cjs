// A worker thread that does as its `workerData` says, and posts a message once it is under way.
"use strict";

const { once } = require("node:events");
const { parentPort, workerData } = require("node:worker_threads");
const { Client } = require("larder");

const TASKS = {
  async count(cache) {
    for (let i = 0; i < 200; ++i) await cache.increment("n");
    parentPort.postMessage(String(await cache.getOrCompute("shared", assertNotCalled)));
  },
  async hold(cache) {
    const compute = () => {
      parentPort.postMessage("holding");
      return once(parentPort, "message");
    };
    await cache.getOrCompute("k", compute, { lease: 3_600_000 });
  },
  async churn(cache) {
    parentPort.postMessage("churning");
    for (;;) {
      const replies = Array.from({ length: 20 }, () => cache.eval("return {1, {'a'}}"));
      await Promise.allSettled([...replies, cache.command("nonsense"), cache.set("k", "v")]);
      cache.get("k");
    }
  },
  async exit(cache) {
    parentPort.postMessage("exiting");
    cache.set("k", "v");
    cache.close();
    process.exit(0);
  },
};

function assertNotCalled() {
  throw new Error("the value was computed again");
}

Client.open({ socket: workerData.socket, timeout: 30_000 }).then(TASKS[workerData.task]);
