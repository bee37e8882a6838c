// getOrCompute within one process. A lease of an hour means that only a hand-over can end a wait.
import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { larder, setUp, signal, test, until } from "./support.js";

const LONG = { lease: 3_600_000, maxWait: 30_000 };

/** Resolves once it has the lease, or else a value. `value` is for the test to resolve. */
async function hold(cache, key, options = LONG) {
  const [started, value] = [signal(), signal()];
  const compute = () => {
    started.resolve();
    return value;
  };
  const result = cache.getOrCompute(key, compute, options);
  const hasLease = await Promise.race([started.then(() => true), result.then(() => false)]);
  return { value, result, hasLease };
}

test("many callers on two clients compute once", async (t) => {
  const { daemon, cache } = await setUp(t);
  const clients = [cache, await daemon.open()];
  let runs = 0;
  const compute = () => sleep(20, `run ${++runs}`);
  const calls = Array.from({ length: 200 }, (_, index) =>
    clients[index % 2].getOrCompute("k", compute, { ttl: 600_000 }),
  );
  for (const value of await Promise.all(calls)) assert.deepEqual(value, Buffer.from("run 1"));
  assert(runs === 1 && cache.ttl("k") <= 600_000);
});

test("an empty value is a hit, and computations nest", async (t) => {
  const { cache } = await setUp(t);
  const outer = await cache.getOrCompute("outer", () => cache.getOrCompute("inner", () => ""));
  assert.deepEqual(outer, Buffer.alloc(0));
  assert.deepEqual(await cache.getOrCompute("inner", assert.fail), Buffer.alloc(0));
});

test("a function that fails, or gives no bytes, hands its lease on", async (t) => {
  const { cache } = await setUp(t);
  const failures = [
    [() => Promise.reject(new RangeError("mine")), RangeError],
    [() => undefined, larder.InvalidArgumentError],
    [() => "\uD800", larder.InvalidArgumentError],
  ];
  for (const [index, [fail, expected]] of failures.entries()) {
    const holder = await hold(cache, `k${index}`);
    const waiter = cache.getOrCompute(`k${index}`, () => "waiter's", LONG);
    holder.value.resolve(fail());
    await assert.rejects(holder.result, expected);
    assert.equal(String(await waiter), "waiter's");
  }
});

test("maxWait ends a wait, and a lease that is overrun is taken over", async (t) => {
  const { cache } = await setUp(t);
  await hold(cache, "slow");
  const impatient = cache.getOrCompute("slow", assert.fail, { maxWait: 10 });
  await assert.rejects(impatient, { code: "UNAVAILABLE", message: /still computing/ });

  await hold(cache, "overrun", { lease: 20 });
  assert.equal(String(await cache.getOrCompute("overrun", () => "waiter's", LONG)), "waiter's");
});

test("while one caller refreshes a stale value, the others get the old one", async (t) => {
  const { cache } = await setUp(t);
  const options = { ...LONG, staleFor: 600_000 };
  await cache.getOrCompute("k", () => "old", { ...options, ttl: 1 });
  // A caller that has an old value settles for it if the daemon is slow to grant the lease.
  let holder;
  const renew = async () => (holder = await hold(cache, "k", { ...options, ttl: 600_000 }));
  await until(async () => (await renew()).hasLease, "the lease");
  assert.equal(String(await cache.getOrCompute("k", assert.fail, options)), "old");
  holder.value.resolve("new");
  assert.deepEqual([String(await holder.result), cache.getString("k")], ["new", "new"]);
});

test("a value that is not stored is still given", async (t) => {
  const { cache } = await setUp(t, "--maxmemory", "2mb", "--maxmemory-policy", "noeviction");
  const holder = await hold(cache, "k");
  await cache.set("k", "written meanwhile");
  holder.value.resolve("computed");
  assert.equal(String(await holder.result), "computed");
  assert.equal(cache.getString("k"), "written meanwhile");

  const warned = once(process, "warning");
  const large = await cache.getOrCompute("large", () => Buffer.alloc(3_000_000));
  assert.deepEqual([large.length, cache.has("large")], [3_000_000, false]);
  assert.match((await warned)[0].message, /not stored: OutOfMemoryError/);
});

test("close() ends its client's leases and waits", async (t) => {
  const { daemon, cache } = await setUp(t);
  const closing = await daemon.open({ timeout: 1000 });
  await hold(cache, "theirs");
  const holder = await hold(closing, "ours");
  const waiter = closing.getOrCompute("theirs", assert.fail, { lease: LONG.lease });
  const refused = assert.rejects(waiter, larder.ClosedError);
  let isClosed = false;
  closing.close().then(() => (isClosed = true));
  await until(() => isClosed, "the client to close");
  await refused;
  assert.equal(String(await cache.getOrCompute("ours", () => "taken over", LONG)), "taken over");
  holder.value.resolve("late");
  assert.deepEqual([String(await holder.result), cache.getString("ours")], ["late", "taken over"]);
});
