// Three workers ask for one value. The one that gets the lease first is killed while it computes.
"use strict";

const cluster = require("node:cluster");
const { once } = require("node:events");
const { Client } = require("larder");

const options = { socket: process.argv[2], timeout: 30_000 };

async function work() {
  const cache = await Client.open(options);
  const compute = async () => {
    const run = await cache.increment("runs");
    if (run > 1) return `run ${run}`;
    process.send("holding");
    return once(process, "message");
  };
  const value = cache.getOrCompute("k", compute, { lease: 3_600_000 });
  await cache.increment("asking");
  console.log(String(await value));
  cluster.worker.disconnect();
}

async function lead() {
  const cache = await Client.open(options);
  for (let i = 0; i < 3; ++i) cluster.fork();
  const [holder] = await once(cluster, "message");
  while (cache.getString("asking") !== "3") await cache.ping();
  holder.process.kill("SIGKILL");
}

(cluster.isPrimary ? lead : work)();
