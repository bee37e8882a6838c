// A bad argument is refused, and changes nothing.
import assert from "node:assert/strict";
import { Daemon, collect, larder, setUp, test } from "./support.js";

const INVALID = larder.InvalidArgumentError;
const NOT_BYTES = [undefined, null, 1, true, {}, ["k"], new Uint16Array(1), new ArrayBuffer(1)];
const LONE_SURROGATES = ["\uD800", "\uDC00", "a\uD800b", "\uDC00\uD800", "😀\uD83D"];
const BAD_BYTES = [...NOT_BYTES, ...LONE_SURROGATES, `${"k".repeat(200)}\uFFFD\uD800`];
const BAD_TIMES = [0, -1, NaN, -Infinity, 2 ** 53, "60", null, 60n, {}, new Date(NaN)];

/** A call that throws where it should reject fails this too. */
async function assertAllRefused(cache, calls) {
  for (const call of calls) await assert.rejects(call(), INVALID, String(call));
  assert.deepEqual(await collect(cache.scan()), []);
}

test("a key or a value must be bytes, or a string that UTF-8 can hold", async (t) => {
  const { cache } = await setUp(t);
  for (const bad of BAD_BYTES) {
    for (const name of ["get", "getString", "has", "ttl"]) {
      assert.throws(() => cache[name](bad), INVALID);
      await assert.rejects(cache[`${name}Async`](bad), INVALID);
    }
    assert.throws(() => cache.getMany([bad]), INVALID);
    await assertAllRefused(cache, [
      () => cache.getManyAsync([bad]),
      () => cache.set(bad, "v"),
      () => cache.set("k", bad),
      () => cache.set("k", "v", { ifEqual: bad }),
      () => cache.delete("k", { ifEqual: bad }),
      () => cache.setMany([["k", "v"], [bad, "v"]]),
      () => cache.increment(bad),
      () => cache.eval("return 1", [bad]),
      () => cache.getOrCompute(bad, () => "v"),
      () => cache.getOrCompute("k", () => bad),
    ]);
  }
  assert.throws(() => cache.get("k".repeat(65_537)), larder.TooLargeError);
  await assert.rejects(cache.set("k", Buffer.alloc(2 ** 26 + 1)), larder.TooLargeError);
});

test("a bad time is never taken for no TTL", async (t) => {
  const { cache } = await setUp(t);
  for (const bad of BAD_TIMES) {
    await assertAllRefused(cache, [
      () => cache.set("k", "v", { ttl: bad }),
      () => cache.setMany([["k", "v"]], { ttl: bad }),
      () => cache.increment("k", 1, { ttl: bad }),
      () => cache.expire("k", bad),
      () => cache.getOrCompute("k", assert.fail, { ttl: bad }),
      () => cache.getOrCompute("k", assert.fail, { lease: bad }),
    ]);
  }
});

test("options, numbers and lists are checked", async (t) => {
  const { cache } = await setUp(t);
  await assertAllRefused(cache, [
    () => cache.set("k", "v", 60),
    () => cache.set("k", "v", new Date()),
    () => cache.set("k", "v", { EX: 60 }),
    () => cache.set("k", "v", { ifAbsent: "false" }),
    () => cache.set("k", "v", { ifAbsent: true, ifPresent: true }),
    () => cache.expire("k"),
    () => cache.getOrCompute("k", 60, () => "v"),
    () => cache.getOrCompute("k", assert.fail, { staleFor: Infinity }),
    () => cache.getOrCompute("k", assert.fail, { maxWait: NaN }),
    ...[0.5, NaN, 2 ** 53, 2n ** 63n, "1", null].map((by) => () => cache.increment("k", by)),
    ...[NaN, 2 ** 53, null, true].map((word) => () => cache.command("set", "k", word)),
    () => cache.command(),
    () => cache.setMany({ k: "v" }),
    () => cache.setMany(["kv"]),
    () => cache.getManyAsync("key"),
    () => cache.eval("return 1", "key"),
    () => cache.scan("*", { count: 0 }).next(),
    () => cache.info("a\0b"),
  ]);
});

test("a client's options are checked", async (t) => {
  const { socket } = new Daemon(t);
  const bad = [
    ...[16, -1, 0.5, "1", 2 ** 32].map((database) => ({ database })),
    ...[0, NaN, Infinity, 86_400_001].map((timeout) => ({ timeout })),
    ...["", `${socket}\0`, 1].map((path) => ({ socket: path })),
    { failFast: 1 },
    { db: 1 },
  ];
  for (const options of bad) {
    assert.throws(() => new larder.Client({ socket, ...options }), INVALID);
    await assert.rejects(larder.Client.open({ socket, ...options }), INVALID);
  }
});

test("bytes that were transferred are not taken for none", async (t) => {
  const { cache } = await setUp(t);
  const gone = new Uint8Array(4);
  globalThis.structuredClone(gone.buffer, { transfer: [gone.buffer] });
  await cache.set("k", new Uint8Array(0));
  await assert.rejects(cache.set("k", gone), /transferred/);
  assert.throws(() => cache.get(gone), /transferred/);
});

test("only a plain object passes for options, and no Buffer for a list", async (t) => {
  const { cache } = await setUp(t);
  for (const options of [new Map([["ttl", 5]]), Promise.resolve({ ttl: 5 }), cache]) {
    await assert.rejects(cache.set("k", "v", options), larder.InvalidArgumentError);
  }
  await assert.rejects(cache.eval("return 1", [], Buffer.from("hi")), larder.InvalidArgumentError);
});
