// Writes, commands, and the queue that they wait in.
import assert from "node:assert/strict";
import { Backlog } from "../../../client/node/lib/backlog.js";
import { collect, larder, setUp, test } from "./support.js";

const SESSION_REQUESTS = 65_536;
const MIB = 1024 * 1024;

test("set and delete keep to their conditions", async (t) => {
  const { cache } = await setUp(t);
  assert.equal(await cache.set("k", "0", { ifPresent: true }), false);
  assert.equal(await cache.set("k", "", { ifAbsent: true }), true);
  assert.equal(await cache.set("k", "2", { ifAbsent: true }), false);
  assert.equal(await cache.set("k", "3", { ifEqual: "" }), true);
  assert.equal(await cache.set("k", "4", { ifEqual: "" }), false);
  assert.equal(await cache.set("k", "5", { ifPresent: true }), true);
  assert.equal(await cache.delete("k", { ifEqual: "3" }), false);
  assert.equal(cache.getString("k"), "5");
  assert.equal(await cache.delete("k", { ifEqual: cache.get("k") }), true);
  assert.equal(await cache.delete("k"), false);
});

test("deleteMatching counts what it deletes, in order with the other writes", async (t) => {
  const { cache } = await setUp(t);
  const calls = [cache.setMany([["a:1", ""], ["a:2", ""], ["b", ""]]), cache.deleteMatching("a:*")];
  assert.deepEqual(await Promise.all([...calls, cache.set("a:3", "")]), [undefined, 2, true]);
  assert.deepEqual((await collect(cache.scan())).map(String).sort(), ["a:3", "b"]);
  await assert.rejects(cache.deleteMatching(), larder.InvalidArgumentError);
  await assert.rejects(cache.deleteMatching("*".repeat(1025)), larder.TooLargeError);
});

test("a TTL is milliseconds or a Date, and can be kept, changed and removed", async (t) => {
  const { cache } = await setUp(t);
  const hours = (key) => Math.round(cache.ttl(key) / 3_600_000);
  const inHours = (count) => new Date(Date.now() + count * 3_600_000);
  await cache.set("k", "v", { ttl: 3_600_000.5 });
  await cache.set("k", "w", { keepTtl: true });
  await cache.setMany(new Map([["many", "v"]]), { ttl: inHours(2) });
  await cache.increment("n", 1, { ttl: inHours(3) });
  await cache.increment("n", 1, { ttl: 1 });
  assert.deepEqual(["k", "many", "n"].map(hours), [1, 2, 3]);

  assert.equal(await cache.expire("k", inHours(4)), true);
  assert.equal(await cache.expire("many", Infinity), true);
  assert.deepEqual([await cache.persist("n"), await cache.persist("n")], [true, true]);
  assert.deepEqual(["k", "many", "n"].map(hours), [4, Infinity, Infinity]);
  assert.deepEqual([await cache.expire("no", 5), await cache.persist("no")], [false, false]);

  await cache.set("k", "v", { ttl: new Date(0) });
  await cache.set("brief", "v", { ttl: 0.1 });
  assert.equal(cache.has("k"), false);
  assert.notEqual(cache.ttl("brief"), Infinity);
});

test("a counter is exact, or says that it is not", async (t) => {
  const { cache } = await setUp(t);
  assert.equal(await cache.increment("n", -2), -2);
  assert.equal(await cache.increment("n", 2n), 0n);
  assert.equal(await cache.increment("n", Number.MAX_SAFE_INTEGER), Number.MAX_SAFE_INTEGER);
  await assert.rejects(cache.increment("n", 2), { code: "INEXACT", value: 2n ** 53n + 1n });
  assert.equal(await cache.increment("n", 2n ** 62n), 2n ** 62n + 2n ** 53n + 1n);
  await assert.rejects(cache.increment("n", 2n ** 62n), larder.NotIntegerError);
});

test("posts apply in order, and sync reports one that failed", async (t) => {
  const { cache } = await setUp(t);
  const post = { post: true };
  const results = await Promise.all([
    cache.set("cleared", "v", post),
    cache.clear(post),
    cache.setMany([["n", "1"], ["gone", "v"]], { ttl: 600_000, post: true }),
    cache.increment("n", 2, post),
    cache.persist("n", post),
    cache.delete("gone", post),
    cache.set("text", "v", post),
    cache.expire("text", 600_000, post),
  ]);
  assert.deepEqual(new Set(results), new Set([undefined]));
  await cache.sync();
  assert.deepEqual(cache.getMany(["cleared", "gone"]), [undefined, undefined]);
  assert.deepEqual([cache.getString("n"), cache.ttl("n")], ["3", Infinity]);
  assert(cache.ttl("text") <= 600_000);

  // A failed condition is no failure, and must not hide one.
  await cache.set("text", "other", { ifAbsent: true, post: true });
  await cache.increment("text", 1, post);
  await assert.rejects(cache.sync(), larder.NotIntegerError);
});

test("clear and scan keep to their database", async (t) => {
  const { daemon, cache } = await setUp(t);
  const other = await daemon.open({ database: 15 });
  const keys = Array.from({ length: 3000 }, (_, index) => `k${index}`);
  await cache.setMany([...keys, "unmatched"].map((key) => [key, "v"]));
  await other.set(Buffer.from([255]), "v");
  const found = await collect(cache.scan("k*", { count: 100 }));
  assert.deepEqual(new Set(found.map(String)), new Set(keys));
  await cache.clear();
  assert.deepEqual(await collect(cache.scan()), []);
  assert.deepEqual(await collect(other.scan()), [Buffer.from([255])]);
});

test("commands and scripts give each type of reply", async (t) => {
  const { cache } = await setUp(t);
  assert.equal(await cache.command("set", "n", 2n ** 60n), "OK");
  assert.equal(await cache.command("incr", "n"), 2n ** 60n + 1n);
  assert.equal(await cache.command("zadd", "z", -Infinity, "a", 1.5, Buffer.from("b")), 2);
  assert.deepEqual(await cache.command("zscore", "z", "b"), Buffer.from("1.5"));
  const script = "return {KEYS[1], {ARGV[1], {}, false}, redis.error_reply('MINE no')}";
  const [key, nested, error] = await cache.eval(script, ["k"], [7]);
  assert.deepEqual([key, nested], [Buffer.from("k"), [Buffer.from("7"), [], null]]);
  assert(error instanceof larder.CommandFailedError && error.message === "MINE no");
  await assert.rejects(cache.command("nonsense"), { code: "COMMAND_FAILED", message: /^ERR / });

  let depth = 0;
  const deep = await cache.eval("local t = 1 for i = 1, 900 do t = {t} end return t");
  for (let reply = deep; Array.isArray(reply); reply = reply[0]) depth += 1;
  assert.equal(depth, 900);
});

test("info, the client's name and its socket are there to see", async (t) => {
  const { daemon, cache } = await setUp(t);
  await daemon.open({ name: "named-client" });
  assert.equal((await cache.info("memory")).maxmemory, String(16 * MIB));
  const clients = JSON.stringify(await cache.info("clientstats"));
  assert(clients.includes("named-client") && clients.includes("writes.test.js"), clients);
  assert.deepEqual([cache.socket, await cache.upstreamMode()], [daemon.socket, "none"]);
});

test("a full cache rejects with the library's message", async (t) => {
  const { cache } = await setUp(t, "--maxmemory", "2mb", "--maxmemory-policy", "noeviction");
  const error = await cache.set("k", Buffer.alloc(3 * MIB)).catch((caught) => caught);
  assert(error instanceof larder.OutOfMemoryError && error instanceof Error);
  assert.deepEqual([error.name, error.code], ["OutOfMemoryError", "OUT_OF_MEMORY"]);
  assert.match(error.message, /maxmemory/);
});

test("calls past the session's queue keep their order and their bytes", async (t) => {
  const { cache } = await setUp(t);
  const sums = Array.from({ length: SESSION_REQUESTS + 1000 }, () => cache.increment("n"));
  const reused = Buffer.from("first");
  const writes = [cache.set("one", reused), cache.setMany([["many", reused]])];
  const computed = cache.getOrCompute("computed", () => "v");
  reused.fill("x");
  // The session knows of no post yet, so it would let this sync end at once.
  cache.increment("one", 1, { post: true });
  const synced = assert.rejects(cache.sync(), larder.NotIntegerError);
  // This one is made while there may be room, but must still come last.
  const last = sums[0].then(() => cache.increment("n"));
  assert((await Promise.all([...sums, last])).every((sum, index) => sum === index + 1));
  await Promise.all([...writes, synced]);
  assert.deepEqual(cache.getMany(["one", "many"]).map(String), ["first", "first"]);
  assert.equal(String(await computed), "v");
});

test("no more than 256 MiB wait for room, and local reads do not wait", async (t) => {
  const { daemon, cache } = await setUp(t, "--maxmemory", "128mb");
  await cache.set("hit", "v");
  await daemon.pause();
  const value = Buffer.alloc(32 * MIB - 1);
  // With its key each is 32 MiB, so the session itself takes two.
  const accepted = Array.from({ length: 2 + 8 }, () => cache.set("k", value));
  const refused = cache.set("refused", "v").catch((error) => error);
  assert.equal(await cache.getStringAsync("hit"), "v");
  assert.equal(String(await cache.getOrCompute("hit", assert.fail)), "v");
  daemon.resume();
  assert((await refused) instanceof larder.QueueFullError);
  assert.deepEqual(new Set(await Promise.all(accepted)), new Set([true]));
  assert.deepEqual([cache.has("refused"), await cache.set("later", "v")], [false, true]);
});

test("no more than 524,288 calls wait for room", () => {
  const backlog = new Backlog();
  const call = { args: [] };
  for (let i = 0; i < 524_288; ++i) backlog.add(call);
  assert.throws(() => backlog.add(call), { code: "QUEUE_FULL" });
  backlog.removeFirst();
  backlog.add(call);
});
