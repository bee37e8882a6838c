// Times the Node client beside ioredis on Valkey and the lmdb package, on servers of its own.
//
//   NODE_PATH=build/node:tests/node/node_modules node bench/node_client.cjs [--help]
/* global __dirname */
"use strict";

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");
const { setTimeout: sleep, setImmediate: nextTurn } = require("node:timers/promises");
const { parseArgs } = require("node:util");
const { Redis } = require("ioredis");
const { Client } = require("larder");
const lmdb = require("lmdb");

/** @import { ChildProcess } from "node:child_process" */
/** @typedef {() => Promise<number>} Measure Gives the nanoseconds of one call. */
/** @typedef {{ name: string, sides: Record<string, Measure> }} Row */

// scripts/unpack-tools puts redis-server there.
process.env.PATH += `:${__dirname}/../build-tools`;

const USAGE = `usage: node_client.cjs [--larderd build/bin/larderd] [--valkey valkey-server]
  [--keys 10000] [--size 64] [--rounds 9] [--seconds 0.1] [--busy PROCESSES] [--row TEXT]`;
const { values: flags } = parseArgs({
  options: {
    larderd: { type: "string" },
    valkey: { type: "string" },
    keys: { type: "string" },
    size: { type: "string" },
    rounds: { type: "string" },
    seconds: { type: "string" },
    busy: { type: "string" },
    row: { type: "string" },
    help: { type: "boolean" },
  },
});
const SIZE = Number(flags.size ?? 64);
const ROUNDS = Number(flags.rounds ?? 9);
const ROUND_MS = Number(flags.seconds ?? 0.1) * 1000;
const TTL_MS = 3_600_000;
const TASKS = 50;
const TEXT = "v".repeat(SIZE);
const VALUE = Buffer.from(TEXT);
// Through a Buffer, so that each is a flat string, as a key that was parsed from a request is.
const KEYS = Array.from({ length: Number(flags.keys ?? 10_000) }, (_, index) =>
  Buffer.from(`key:${String(index).padStart(12, "0")}`).toString(),
);

/**
 * @template T
 * @param {T[]} items
 */
function shuffled(items) {
  const ranked = items.map((item) => ({ item, rank: Math.random() }));
  return ranked.sort((a, b) => a.rank - b.rank).map(({ item }) => item);
}

/** @param {number[]} numbers */
function median(numbers) {
  return [...numbers].sort((a, b) => a - b)[numbers.length >> 1];
}

const order = shuffled(KEYS);
let place = 0;
const nextKey = () => order[(place = place + 1 === order.length ? 0 : place + 1)];

/**
 * Repeats a batch for a round's time. The loop goes round after each, as it would in a server.
 * @param {number} calls
 * @param {() => unknown} batch
 * @returns {Measure}
 */
function repeated(calls, batch) {
  return async () => {
    const start = performance.now();
    let made = 0;
    do {
      await batch();
      await nextTurn();
      made += calls;
    } while (performance.now() - start < ROUND_MS);
    return ((performance.now() - start) * 1e6) / made;
  };
}

/** @typedef {{ length: number } | null | undefined} Value */

/** @param {(key: string) => Value} read */
function reads(read) {
  return repeated(2000, () => {
    for (let i = 0; i < 2000; ++i) if (read(nextKey())?.length !== SIZE) assert.fail("a miss");
  });
}

/** @param {(key: string) => Promise<Value>} read */
function awaitedReads(read, calls = 2000) {
  return repeated(calls, async () => {
    for (let i = 0; i < calls; ++i) {
      if ((await read(nextKey()))?.length !== SIZE) assert.fail("a miss");
    }
  });
}

/**
 * @param {(key: string) => Promise<unknown>} call
 * @param {number} tasks
 */
function concurrently(call, tasks) {
  const each = tasks === 1 ? 200 : 20;
  const task = async () => {
    for (let i = 0; i < each; ++i) assert.ok(await call(nextKey()));
  };
  return repeated(tasks * each, () => Promise.all(Array.from({ length: tasks }, task)));
}

/**
 * The median time of a call that comes after a millisecond's pause.
 * @param {(key: string) => Promise<unknown>} call
 * @returns {Measure}
 */
function paced(call) {
  return async () => {
    const times = [];
    for (let i = 0; i < ROUND_MS; ++i) {
      await sleep(1);
      const start = performance.now();
      await call(nextKey());
      times.push((performance.now() - start) * 1e6);
    }
    return median(times);
  };
}

/**
 * @param {Client} larder
 * @param {Redis} redis
 * @param {lmdb.Database<Buffer>} bytes
 * @param {lmdb.Database<string>} strings
 * @returns {Row[]}
 */
function rowsFor(larder, redis, bytes, strings) {
  /** @type {(name: string, measure: typeof paced) => Row} */
  const writes = (name, measure) => ({
    name,
    sides: {
      larder: measure((key) => larder.set(key, VALUE, { ttl: TTL_MS })),
      ioredis: measure((key) => redis.set(key, VALUE, "PX", TTL_MS)),
    },
  });
  const redisBytes = awaitedReads((key) => redis.getBuffer(key), 100);
  return [
    {
      name: "get",
      sides: {
        larder: reads((key) => larder.get(key)),
        ioredis: redisBytes,
        lmdb: reads((key) => bytes.getBinary(key)),
        // Its result is overwritten by the next call, so it is not the same kind.
        "lmdb getBinaryFast": reads((key) => bytes.getBinaryFast(key)),
        [`ioredis, ${TASKS} tasks`]: concurrently((key) => redis.getBuffer(key), TASKS),
      },
    },
    {
      name: "getString",
      sides: {
        larder: reads((key) => larder.getString(key)),
        ioredis: awaitedReads((key) => redis.get(key), 100),
        lmdb: reads((key) => strings.get(key)),
      },
    },
    {
      name: "await getAsync",
      sides: { larder: awaitedReads((key) => larder.getAsync(key)), ioredis: redisBytes },
    },
    writes("await set, one task", (call) => concurrently(call, 1)),
    writes(`await set, ${TASKS} tasks`, (call) => concurrently(call, TASKS)),
    writes("await set, paced", paced),
  ];
}

/** @param {Row} row */
async function run({ name, sides }) {
  const results = Object.entries(sides).map(([side, measure]) => {
    return { side, measure, times: /** @type {number[]} */ ([]) };
  });
  // The first round lets V8 optimise, and is not counted.
  for (let round = 0; round <= ROUNDS; ++round) {
    for (const { measure, times } of shuffled(results)) {
      const time = await measure();
      if (round > 0) times.push(time);
    }
  }
  const own = median(results[0].times);
  console.log(name);
  for (const { side, times } of results) {
    const time = median(times);
    const figures = `${time.toFixed(0).padStart(9)} ns ${(time / own).toFixed(2).padStart(8)}x`;
    console.log(`  ${side.padEnd(20)}${figures}`);
  }
}

/** @type {ChildProcess[]} */
const children = [];

/** @param {string[]} command The kernel kills it if this process dies. */
function start(...command) {
  const child = spawn("setpriv", ["--pdeathsig", "KILL", ...command], { stdio: "ignore" });
  children.push(child);
  return child;
}

/**
 * @param {string} socket
 * @param {ChildProcess} server
 */
async function untilListening(socket, server) {
  for (const deadline = Date.now() + 30_000; ; await sleep(10)) {
    assert(server.exitCode === null && Date.now() < deadline, "cannot start --valkey's program");
    const probe = net.connect(socket);
    if (await once(probe, "connect").catch(() => false)) return probe.destroy();
  }
}

/** @param {string} folder */
async function measureIn(folder) {
  const [socket, redisSocket] = [`${folder}/larder.sock`, `${folder}/valkey.sock`];
  const megabytes = 64 + Math.ceil((KEYS.length * (SIZE + 100) * 2) / 2 ** 20);
  start(
    ...[flags.larderd ?? "build/bin/larderd", "--socket", socket, "--dir", `${folder}/state`],
    ...["--segment", `${folder}/segment`, "--maxmemory", `${megabytes}mb`],
    ...["--maxmemory-policy", "allkeys-lru"],
  );
  const valkey = start(
    ...[flags.valkey ?? "valkey-server", "--port", "0", "--unixsocket", redisSocket],
    ...["--save", "", "--dir", folder],
  );
  await untilListening(redisSocket, valkey);
  const larder = await Client.open({ socket, timeout: 30_000 });
  const redis = new Redis(redisSocket);
  const bytes = lmdb.open({ path: `${folder}/bytes`, encoding: "binary", noSync: true });
  const strings = lmdb.open({ path: `${folder}/strings`, encoding: "string", noSync: true });
  try {
    for (let i = 0; i < KEYS.length; i += 1000) {
      const writes = KEYS.slice(i, i + 1000).flatMap((key) => [
        larder.set(key, VALUE, { ttl: TTL_MS }),
        redis.set(key, VALUE, "PX", TTL_MS),
        bytes.put(key, VALUE),
        strings.put(key, TEXT),
      ]);
      await Promise.all(writes);
    }
    for (let i = 0; i < Number(flags.busy ?? 0); ++i) start("sh", "-c", "while :; do :; done");
    for (const row of rowsFor(larder, redis, bytes, strings)) {
      if (row.name.includes(flags.row ?? "")) await run(row);
    }
  } finally {
    redis.disconnect();
    await Promise.all([larder.close(), bytes.close(), strings.close()]);
  }
}

async function main() {
  if (flags.help) return console.log(USAGE);
  const folder = fs.mkdtempSync("/dev/shm/larder-bench-");
  const remove = () => fs.rmSync(folder, { recursive: true, force: true });
  process.once("SIGINT", () => {
    remove();
    process.exit(130);
  });
  try {
    await measureIn(folder);
  } finally {
    const running = children.filter((child) => child.kill("SIGKILL"));
    await Promise.all(running.map((child) => once(child, "exit")));
    remove();
  }
}

main();
