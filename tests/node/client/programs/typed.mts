// Uses the installed package as a TypeScript program would. It is compiled strictly, and then run.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { Keyv, type KeyvStoreAdapter } from "keyv";
import whole, * as larder from "larder";
import { Client, InexactError, LarderError, type Reply } from "larder";
import { KeyvLarder } from "larder/keyv";

const require = createRequire(import.meta.url);
const cache: Client = await Client.open({ timeout: 30_000 });

const isSet: boolean = await cache.set("k", new Uint8Array([118]), { ttl: 600_000 });
const bytes: Buffer | undefined = cache.get("k");
const sum: number = await cache.increment("n");
const bigSum: bigint = await cache.increment("n", 2n ** 60n);
const computed: Buffer = await cache.getOrCompute("c", async () => "v", { staleFor: 1 });
const reply: Reply = await cache.command("incrby", "m", 2);
assert.deepEqual([isSet, `${bytes}`, sum, bigSum], [true, "v", 1, 2n ** 60n + 1n]);
assert.deepEqual([`${computed}`, reply], ["v", 2]);
for await (const key of cache.scan("k")) assert.equal(key.toString(), "k");
await assert.rejects(cache.increment("n"), (error) => {
  return error instanceof InexactError && error.value === 2n ** 60n + 2n;
});

const store: KeyvStoreAdapter = new KeyvLarder(cache);
const keyv = new Keyv<number>({ store });
await keyv.set("k", 1);
assert.equal(await keyv.get("k"), 1);

export async function mistakes(): Promise<unknown> {
  // @ts-expect-error A value is not a number.
  await cache.set("k", 1);
  // @ts-expect-error A TTL is an option.
  await cache.set("k", "v", 60);
  // @ts-expect-error A post has no result.
  const isPosted: boolean = await cache.set("k", "v", { post: true });
  // @ts-expect-error A read may miss.
  return [isPosted, cache.get("k").length];
}

// tsc refuses a list that lacks a declared name or has another, and the run compares it with what
// is really there.
const exported: Record<Exclude<keyof typeof larder, "default">, 1> = {
  version: 1, Client: 1, LarderError: 1, ClosedError: 1, CommandFailedError: 1,
  IncompatibleError: 1, InexactError: 1, InvalidArgumentError: 1, NotIntegerError: 1,
  OutcomeUnknownError: 1, OutOfMemoryError: 1, PermissionDeniedError: 1, QueueFullError: 1,
  TooLargeError: 1, UnavailableError: 1, UnsupportedError: 1, WouldWaitError: 1, WrongTypeError: 1,
};
const members: Record<keyof Client | "constructor", 1> = {
  constructor: 1, socket: 1, close: 1, get: 1, getString: 1, getMany: 1, has: 1, ttl: 1,
  getAsync: 1, getStringAsync: 1, getManyAsync: 1, hasAsync: 1, ttlAsync: 1, getOrCompute: 1,
  set: 1, setMany: 1, delete: 1, increment: 1, expire: 1, persist: 1, clear: 1, sync: 1,
  deleteMatching: 1, command: 1, eval: 1, scan: 1, ping: 1, info: 1, upstreamMode: 1,
};
const namesOf = (object: object) => Object.getOwnPropertyNames(object).sort();
assert.deepEqual(namesOf(Client.prototype), namesOf(members));
assert.deepEqual(namesOf(require("larder")), namesOf(exported));

for (const name of namesOf(exported)) {
  assert.equal(Reflect.get(larder, name), require("larder")[name], name);
}
assert.equal(whole.LarderError, LarderError);
assert.equal(require("larder/keyv").KeyvLarder, KeyvLarder);
console.log(larder.version);
