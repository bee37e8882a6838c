// Attaching, closing, and a daemon that is absent, stopped or replaced.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { Daemon, larder, require, setUp, test, until } from "./support.js";

/** Makes only synchronous reads, so nothing but they can have started the attaching. */
async function untilReadable(cache, key) {
  await until(() => {
    try {
      return cache.has(key);
    } catch (error) {
      assert(error instanceof larder.WouldWaitError);
      return false;
    }
  }, "the client to attach");
}

test("a new client throws until it has attached, while its promises work", async (t) => {
  const { daemon, cache } = await setUp(t);
  await cache.set("k", "v", { ttl: 600_000 });
  const fresh = daemon.newClient();
  assert.throws(() => fresh.get("k"), { code: "WOULD_WAIT", message: /Client\.open/ });
  const reads = [fresh.getStringAsync("k"), fresh.getAsync("absent"), fresh.hasAsync("k")];
  assert.deepEqual(await Promise.all(reads), ["v", undefined, true]);
  assert.equal(fresh.getString("k"), "v");
});

test("open() rejects without a daemon, and a plain client waits for one", async (t) => {
  const daemon = new Daemon(t);
  const { socket } = daemon;
  const expected = { code: "UNAVAILABLE", message: /no daemon is listening.*start larderd/ };
  await assert.rejects(larder.Client.open({ socket, timeout: 20 }), expected);
  await assert.rejects(larder.Client.open({ socket, timeout: 8e7, failFast: true }), expected);

  const written = daemon.newClient().set("k", "v");
  await daemon.start();
  assert.equal(await written, true);
  const opened = await larder.Client.open({ socket, timeout: 30_000 });
  assert.equal(opened.getString("k"), "v");
  await opened.close();
});

test("reads go on while the daemon is dead, and a write waits for its successor", async (t) => {
  const { daemon, cache } = await setUp(t);
  await cache.increment("n");
  await daemon.kill();
  assert.equal(cache.getString("n"), "1");
  const sum = cache.increment("n");
  await daemon.start();
  assert.deepEqual([await sum, cache.getString("n")], [2, "2"]);
});

test("after each new segment, a read throws and the client heals by itself", async (t) => {
  const { daemon, cache } = await setUp(t);
  for (const value of ["first", "second"]) {
    await daemon.replace();
    daemon.cli(["set", "k", value]);
    assert.throws(() => cache.get("k"), larder.WouldWaitError);
    await untilReadable(cache, "k");
    assert.equal(cache.getString("k"), value);
    // The ping that attached may be unanswered yet, and would then attach to the next segment too.
    await cache.ping();
  }
});

test("the loop goes round while the daemon is stopped", async (t) => {
  const { daemon, cache } = await setUp(t);
  await cache.set("k", "v");
  await daemon.pause();
  let settled = 0;
  const calls = [
    cache.set("large", Buffer.alloc(4_000_000)),
    cache.increment("n"),
    cache.getOrCompute("computed", () => "v"),
    daemon.newClient().getAsync("k"),
  ].map((call) => call.finally(() => (settled += 1)));
  for (let i = 0; i < 20; ++i) await sleep(1);
  assert.deepEqual([settled, cache.getString("k")], [0, "v"]);
  daemon.resume();
  assert.deepEqual((await Promise.all(calls)).map(String), ["true", "1", "v", "v"]);
});

test("a timeout says whether the write may apply, and failFast waits only once", async (t) => {
  const { daemon } = await setUp(t);
  const cache = await daemon.open({ timeout: 100, failFast: true });
  await daemon.pause();
  await assert.rejects(cache.set("sent", "v"), larder.OutcomeUnknownError);
  await assert.rejects(cache.set("not sent", "v"), larder.UnavailableError);
  daemon.resume();
  await until(() => cache.has("sent"), "the write");
  await until(() => cache.ping().then(() => true, () => false), "a ping");
  assert.equal(cache.has("not sent"), false);
});

test("no call needs a thread of libuv's pool", async (t) => {
  const { daemon } = await setUp(t);
  const fifo = `${daemon.folder}/fifo`;
  execFileSync("mkfifo", [fifo]);
  // Each of these holds a thread until the pipe has a writer.
  const threads = Number(process.env.UV_THREADPOOL_SIZE ?? 4);
  const readers = Array.from({ length: threads }, () => fs.promises.open(fifo, "r"));
  let isPoolFree = false;
  const probe = fs.promises.stat(fifo).then(() => (isPoolFree = true));
  try {
    const cache = await daemon.open();
    assert.equal(await cache.increment("n"), 1);
    assert.equal(String(await cache.getOrCompute("k", async () => "v")), "v");
    await cache.close();
    assert.equal(isPoolFree, false);
  } finally {
    const writer = fs.openSync(fifo, "r+");
    for (const reader of await Promise.all(readers)) await reader.close();
    fs.closeSync(writer);
    await probe;
  }
});

test("a task that awaits write after write lets the loop go round", async (t) => {
  const { daemon, cache } = await setUp(t);
  // On an idle host every spin can succeed. This one does so on any host.
  const { addon } = require(require.resolve("larder").replace(/index\.js$/, "addon.js"));
  const { spin } = addon;
  t.after(() => (addon.spin = spin));
  let spins = 0;
  addon.spin = () => {
    spins += 1;
    daemon.cli(["ping"]);
    return true;
  };
  let hasGoneRound = false;
  await nextTurn();
  nextTurn().then(() => (hasGoneRound = true));
  for (let i = 0; i < 100 && !hasGoneRound; ++i) await cache.increment("n");
  assert(hasGoneRound && spins > 0);
});

test("close() lets the calls under way finish, and refuses later ones", async (t) => {
  const { daemon, cache } = await setUp(t);
  await daemon.pause();
  const sums = [cache.increment("n"), cache.increment("n")];
  const closed = cache.close();
  assert.throws(() => cache.get("n"), larder.ClosedError);
  await assert.rejects(cache.increment("n"), larder.ClosedError);
  daemon.resume();
  assert.deepEqual(await Promise.all([...sums, closed]), [1, 2, undefined]);
  await cache.close();
  await assert.rejects(cache.getAsync("n"), larder.ClosedError);
  await assert.rejects(cache.getOrCompute("k", assert.fail), larder.ClosedError);
});

test("close() sees a post through to the daemon's successor", async (t) => {
  const { daemon, cache } = await setUp(t);
  await cache.set("k", "old");
  await daemon.pause();
  await cache.delete("k", { post: true });
  await daemon.kill();
  const closed = cache.close();
  await daemon.start();
  await closed;
  assert.equal((await daemon.open()).has("k"), false);
});
