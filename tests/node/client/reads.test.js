// Reads, and the memory that they give.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { MessageChannel } from "node:worker_threads";
import { PATIENCE_MS, larder, require, setUp, setUpNearCache, test, until } from "./support.js";

const SIZES = [0, 1, 7, 64, 4095, 4096, 4097, 8192, 8193, 32_768, 32_769, 70_000, 3_000_000];

test("each read tells a hit, an empty value and a miss apart", async (t) => {
  const { cache } = await setUp(t);
  await cache.set("full", "héllo", { ttl: 600_000 });
  await cache.set("empty", "");
  const keys = ["full", "empty", "absent"];
  const values = [Buffer.from("héllo"), Buffer.alloc(0), undefined];
  for (const form of ["", "Async"]) {
    const each = (name) => Promise.all(keys.map((key) => cache[name + form](key)));
    assert.deepEqual(await each("get"), values);
    assert.deepEqual(await each("getString"), ["héllo", "", undefined]);
    assert.deepEqual(await each("has"), [true, true, false]);
    assert.deepEqual(await cache[`getMany${form}`](new Set(keys)), values);
    const [left, ...others] = await each("ttl");
    assert(left > 500_000 && left <= 600_000);
    assert.deepEqual(others, [Infinity, undefined]);
  }
});

test("values of every size come whole, and no later read changes them", async (t) => {
  const { cache } = await setUp(t);
  const values = SIZES.map((size) => Buffer.from(randomBytes(size).toString("hex").slice(size)));
  await cache.setMany(values.map((value, index) => [`k${index}`, value]));
  const kept = [];
  for (let round = 0; round < 5; ++round) {
    for (const [index, value] of values.entries()) {
      const key = `k${index}`;
      kept.push([value, cache.get(key)], [value, await cache.getAsync(key)]);
      kept.push([value, await cache.getOrCompute(key, assert.fail)]);
      assert.equal(cache.getString(key), String(value));
    }
  }
  for (const [value, read] of kept) assert(value.equals(read), `${value.length} bytes changed`);
});

test("a value that is changed or sent to another thread leaves the others whole", async (t) => {
  const { cache } = await setUp(t);
  await cache.set("k", "value");
  const [changed, sent, other] = [cache.get("k"), cache.get("k"), cache.get("k")];
  changed.fill(0);
  const { port1 } = new MessageChannel();
  try {
    port1.postMessage(sent, [sent.buffer]);
  } catch (error) {
    // Later versions of Node refuse, where earlier ones copy.
    assert.equal(error.name, "DataCloneError");
  }
  port1.close();
  assert.deepEqual([String(other), String(cache.get("k"))], ["value", "value"]);
});

test("a key is its UTF-8, wherever its last character falls", async (t) => {
  const { cache } = await setUp(t);
  const lengths = [0, ...Array.from({ length: 16 }, (_, index) => 117 + index), 65_532];
  const keys = lengths.flatMap((length) =>
    ["", "é", "\uFFFD", "😀", "\0"].map((last) => "k".repeat(length) + last),
  );
  await cache.setMany(keys.map((key, index) => [Buffer.from(key), `${index}`]));
  assert.deepEqual(keys.map((key) => cache.getString(key)), keys.map((_, index) => `${index}`));
  await cache.set(new Uint8Array([1, 255, 0, 2]).subarray(1, 3), "part");
  assert.equal(cache.getString(Buffer.from([255, 0])), "part");
});

test("a collection is WRONG_TYPE alone, and a miss among many", async (t) => {
  const { cache } = await setUp(t);
  await cache.command("sadd", "set", "member");
  assert.throws(() => cache.get("set"), larder.WrongTypeError);
  assert.throws(() => cache.getString("set"), larder.WrongTypeError);
  await assert.rejects(cache.getAsync("set"), larder.WrongTypeError);
  assert.deepEqual(cache.getMany(["set"]), [undefined]);
  assert.deepEqual(await cache.getManyAsync(["set"]), [undefined]);
  assert.equal(cache.has("set"), true);
});

test("other languages' bytes are read as they were written, and the reverse", async (t) => {
  const { daemon, cache } = await setUp(t);
  const bytes = Buffer.from(Array.from({ length: 256 }, (_, index) => index));
  daemon.cli(["set", "from cli", "héllo"]);
  await cache.set("from node é", bytes);
  const script = `
import larder, sys
cache = larder.Client(sys.argv[1], timeout=30)
cache.set("from python é", cache.get("from node é")[::-1])
cache.incr("count", 41)`;
  execFileSync(process.env.LARDER_PYTHON, ["-B", "-c", script, daemon.socket]);
  assert.equal(cache.getString("from cli"), "héllo");
  assert.deepEqual(cache.get("from python é"), bytes.reverse());
  assert.equal(await cache.increment("count"), 42);
});

for (const mode of ["copies", "transparent"]) {
  test(`a near cache's miss is never reported as a miss, in ${mode} mode`, async (t) => {
    const { cache, upstream } = await setUpNearCache(t, mode);
    const long = "x".repeat(100_000);
    upstream("mset", "a", "1", "b", "2", "c", "3", "long", long, "empty", "");
    upstream("set", "brief", "4", "px", "600000");
    assert.equal(await cache.upstreamMode(), mode);
    for (const name of ["get", "getString", "has", "ttl", "getMany"]) {
      const expected = { code: "WOULD_WAIT", message: new RegExp(`await ${name}Async\\(`) };
      assert.throws(() => cache[name](name === "getMany" ? ["a"] : "a"), expected);
    }
    assert.equal(await cache.getStringAsync("a"), "1");
    assert.equal(cache.getString("a"), "1");
    const many = await cache.getManyAsync(["a", "b", "absent", "long", "empty"]);
    assert.deepEqual(many.map((value) => value?.toString()), ["1", "2", undefined, long, ""]);
    assert.equal(await cache.ttlAsync("c"), Infinity);
    assert((await cache.ttlAsync("brief")) > 500_000);
    assert.equal(await cache.hasAsync("also absent"), false);

    upstream("set", "a", "changed");
    await until(async () => (await cache.getStringAsync("a")) === "changed", "the new value");
    await cache.set("b", "written");
    assert.equal(upstream("get", "b"), "written");
  });
}

test("a client goes on reading rightly once the package has been loaded again", async (t) => {
  const { daemon, cache } = await setUp(t);
  await cache.setMany([["a", "AAAAAAAA"], ["b", "BBBBBBBB"]]);
  cache.get("a");
  const loaded = Object.entries(require.cache).filter(([name]) => /larder.lib.\w+\.js$/.test(name));
  t.after(() => Object.assign(require.cache, Object.fromEntries(loaded)));
  for (const [name] of loaded) delete require.cache[name];
  const { Client } = require("larder");
  assert.notEqual(Client, larder.Client);
  const second = await Client.open({ socket: daemon.socket, timeout: PATIENCE_MS });
  assert.deepEqual([second.get("b"), cache.get("a")].map(String), ["BBBBBBBB", "AAAAAAAA"]);
  await second.close();
});
