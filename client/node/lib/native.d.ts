// What src/addon.cpp exports. Only lib/ uses it. Every function throws for a status that is a
// failure, and gives any other status negated, as in constants.js.
import type { Bytes, Reply } from "./index.js";

export type Handle = { readonly isHandle: unique symbol };
export type Status = number;
/** A status, the length of a value that is now in the pool, or a value too long for that. */
export type Read = number | Buffer;
/** Starts a request, whose completion will carry the tag. */
export type Start<Arguments extends unknown[], Result = Status> =
  (handle: Handle, tag: number, ...rest: Arguments) => Result;

export interface Addon {
  useErrors(errorFor: (status: Status, message: string) => Error): void;
  usePool(pool: Buffer): void;
  version(): string;

  /** An empty socket is the default one. The caller must keep `onReadable` alive. */
  open(
    socket: string, name: string, database: number, timeout: number, failFast: boolean,
    onReadable: () => void,
  ): Handle;
  close(handle: Handle): void;
  setBusy(handle: Handle, isBusy: boolean): void;
  socket(handle: Handle): string;

  /** These three start no request, and give UNAVAILABLE where one is needed. */
  get(handle: Handle, key: Bytes, poolUsed: number): Read;
  getString(handle: Handle, key: Bytes): string | Status;
  ttl(handle: Handle, key: Bytes): number;

  startGet: Start<[key: Bytes, poolUsed: number], Read>;
  startTtl: Start<[key: Bytes], number>;
  getOrLease: Start<
    [key: Bytes, poolUsed: number, staleFor: number, lease: number, maxWait: number], Read
  >;
  lastLease(handle: Handle): number;
  fulfil: Start<[lease: number, value: Bytes, ttl: number]>;
  release(handle: Handle, lease: number): void;

  set: Start<[key: Bytes, value: Bytes, time: number, flags: number, expected: Bytes]>;
  setMany: Start<[keys: Bytes[], values: Bytes[], time: number, flags: number]>;
  remove: Start<[key: Bytes, flags: number, expected: Bytes]>;
  removeMatching: Start<[pattern: Bytes]>;
  increment: Start<[key: Bytes, by: number | bigint, time: number, flags: number]>;
  expire: Start<[key: Bytes, time: number, flags: number]>;
  persist: Start<[key: Bytes, flags: number]>;
  clear: Start<[flags: number]>;
  sync: Start<[]>;
  ping: Start<[]>;
  upstreamMode: Start<[]>;
  info: Start<[section: string]>;
  scan: Start<[cursor: number | bigint, pattern: Bytes, count: number]>;
  command: Start<[words: Bytes[]]>;
  evaluate: Start<[script: Bytes, keys: Bytes[], args: Bytes[]]>;

  spin(handle: Handle): boolean;
  /** Moves to the next completion, and gives its tag. */
  next(handle: Handle): number | undefined;
  completedStatus(handle: Handle): Status;
  completedInteger(handle: Handle): number | bigint;
  completedValue(handle: Handle): Buffer;
  completedReply(handle: Handle): Reply;
}
