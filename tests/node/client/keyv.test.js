// What Keyv's own suite leaves out. Keyv hides its store's errors, so these look at the keys too.
import assert from "node:assert/strict";
import { Keyv } from "keyv";
import { collect, larder, require, setUp, setUpNearCache, test } from "./support.js";

const { KeyvLarder } = require("larder/keyv");

function keyvOn(client, options) {
  return new Keyv({ store: new KeyvLarder(client), throwOnErrors: true, ...options });
}

for (const useKeyPrefix of [true, false]) {
  test(`each namespace sees and clears only its own keys, prefix ${useKeyPrefix}`, async (t) => {
    const { cache } = await setUp(t);
    const names = ["*", "a*", "a?", "[ab]", "a\\", "", "a", "a:", "a%3A", "a:b", "ab", "b"];
    const all = names.map((namespace) => keyvOn(cache, { namespace, useKeyPrefix }));
    await cache.set("not Keyv's", "v");
    for (const [index, keyv] of all.entries()) await keyv.set("k", index);
    for (const [index, keyv] of all.entries()) {
      const values = (await collect(keyv.iterator())).map(([, value]) => value);
      assert.deepEqual(values, [index], names[index]);
      await keyv.clear();
      assert.equal(await keyv.get("k"), undefined);
      assert.equal((await collect(cache.scan())).length, names.length - index, names[index]);
    }
  });
}

test("many keys are written, iterated and cleared", async (t) => {
  const { cache } = await setUp(t);
  const keyv = keyvOn(cache);
  const entries = Array.from({ length: 2500 }, (_, value) => ({ key: `k${value}`, value }));
  assert.deepEqual(await keyv.setMany(entries), entries.map(() => true));
  assert.deepEqual(await keyv.hasMany(["k1", "absent"]), [true, false]);
  const expected = new Map(entries.map(({ key, value }) => [key, value]));
  assert.deepEqual(new Map(await collect(keyv.iterator())), expected);
  await keyv.clear();
  assert.deepEqual(await collect(cache.scan()), []);
});

test("a TTL reaches the daemon, and a value that would change is refused", async (t) => {
  const { cache } = await setUp(t);
  const keyv = keyvOn(cache, { namespace: "ns", useKeyPrefix: false });
  await keyv.set("k", "v", 600_000);
  assert(cache.ttl("keyv:ns:k") <= 600_000);
  await keyv.store.set("k", "v", 0);
  assert.equal(cache.ttl("keyv:ns:k"), Infinity);
  await keyv.set("k", "v", -1);
  assert.equal(cache.has("keyv:ns:k"), false);
  await assert.rejects(keyv.set("k", "v", NaN), larder.InvalidArgumentError);
  await assert.rejects(keyv.store.set("k", Buffer.from([255])), larder.InvalidArgumentError);
});

test("disconnect() closes only a client of the store's own", async (t) => {
  const { daemon, cache } = await setUp(t);
  const [shared, own] = [keyvOn(cache), keyvOn({ socket: daemon.socket, timeout: 30_000 })];
  await shared.set("k", "v");
  assert.equal(await own.get("k"), "v");
  await Promise.all([shared.disconnect(), own.disconnect()]);
  assert.equal(await shared.get("k"), "v");
  await assert.rejects(own.get("k"), larder.ClosedError);
});

test("a near cache of copies refuses to clear or iterate", async (t) => {
  const { cache } = await setUpNearCache(t, "copies");
  const keyv = keyvOn(cache);
  await keyv.set("k", "v");
  await assert.rejects(keyv.clear(), larder.UnsupportedError);
  await assert.rejects(collect(keyv.iterator()), larder.UnsupportedError);
  assert.equal(await keyv.get("k"), "v");
});

test("a transparent near cache clears the namespace's keys from every host", async (t) => {
  const { cache, upstream } = await setUpNearCache(t, "transparent");
  const keyv = keyvOn(cache, { namespace: "ns", useKeyPrefix: false });
  upstream("mset", "keyv:ns:k", '{"value":1}', "other", "v");
  assert.deepEqual(await collect(keyv.iterator()), [["k", 1]]);
  await keyv.clear();
  assert.equal(upstream("keys", "*"), "other");
});
