/// <reference types="node" />

/** A key or a value. A string is stored as UTF-8, and one with a lone surrogate is refused. */
export type Bytes = string | Uint8Array;
/** Milliseconds above zero, `Infinity` for never, or a deadline. A past one deletes the key. */
export type Ttl = number | Date;
/** A word of a command. A number is sent as decimal text. */
export type Word = Bytes | number | bigint;
/** A status such as OK is a string. An integer is a bigint only if it is past 2^53. */
export type Reply = null | number | bigint | string | Buffer | CommandFailedError | Reply[];
export type UpstreamMode = "none" | "copies" | "transparent";

export interface ClientOptions {
  /** By default `$LARDER_SOCKET`, else this user's own daemon, else the system's. */
  socket?: string | undefined;
  /** 0 to 15. */
  database?: number | undefined;
  /** The longest that one request waits, from 1 ms to a day. By default 1000 ms. */
  timeout?: number | undefined;
  /** Shown in the daemon's log and statistics. By default the main script's file name. */
  name?: string | undefined;
  /** Rejects at once while the daemon is down or silent, where a request would wait for it. */
  failFast?: boolean | undefined;
}

export interface TtlOptions {
  ttl?: Ttl | undefined;
}

export interface DeleteOptions {
  /** Only if the key holds these bytes. */
  ifEqual?: Bytes;
}

/** At most one of the three conditions. */
export interface SetOptions extends TtlOptions, DeleteOptions {
  /** An existing key keeps its deadline, and `ttl` is for a new one. */
  keepTtl?: boolean | undefined;
  ifAbsent?: boolean | undefined;
  ifPresent?: boolean | undefined;
}

/** The promise resolves once the write is queued. `sync()` reports a failure after that. */
export interface Posted {
  post: true;
}

export interface Acknowledged {
  post?: false | undefined;
}

/** All are milliseconds. */
export interface ComputeOptions {
  ttl?: number | undefined;
  /** For this long after the TTL, one caller computes again and the others get the old value. */
  staleFor?: number | undefined;
  /** After this long a waiter takes over. By default 30 s, and at most a day. */
  lease?: number | undefined;
  /** Rejects with `UnavailableError` after waiting this long for another caller's value. */
  maxWait?: number | undefined;
}

export interface ScanOptions {
  /** About how many keys each request looks at, up to 10,000. By default 1000. */
  count?: number | undefined;
}

/** A client of one database. It belongs to the thread that made it. */
export class Client {
  /**
   * Returns at once, even with no daemon, and attaches in the background. Calls that give a promise
   * work from the start. Synchronous reads throw `WouldWaitError` until it has attached.
   */
  constructor(options?: ClientOptions);
  /** Resolves once the daemon has answered, and synchronous reads work. */
  static open(options?: ClientOptions): Promise<Client>;
  /** The path that the client settled on. */
  readonly socket: string;
  /** Refuses new calls, and resolves once those under way, and all posts, have finished. */
  close(): Promise<void>;

  /**
   * Reads shared memory. Where only the daemon can answer, this and the next four throw
   * `WouldWaitError`, and never report a miss.
   */
  get(key: Bytes): Buffer | undefined;
  /** Decodes the value as `Buffer.toString()` would. */
  getString(key: Bytes): string | undefined;
  /** Reads each key on its own. One that holds a collection is a miss. */
  getMany(keys: Iterable<Bytes>): (Buffer | undefined)[];
  has(key: Bytes): boolean;
  /** The milliseconds left, or `Infinity`. */
  ttl(key: Bytes): number | undefined;

  /** Reads shared memory if it can, and otherwise asks the daemon. So do the next four. */
  getAsync(key: Bytes): Promise<Buffer | undefined>;
  getStringAsync(key: Bytes): Promise<string | undefined>;
  getManyAsync(keys: Iterable<Bytes>): Promise<(Buffer | undefined)[]>;
  hasAsync(key: Bytes): Promise<boolean>;
  ttlAsync(key: Bytes): Promise<number | undefined>;

  /**
   * On a miss, one caller on the host runs its function, and the others wait for that value. If it
   * throws, dies or overruns its lease, a waiter takes over.
   */
  getOrCompute(
    key: Bytes, compute: () => Bytes | PromiseLike<Bytes>, options?: ComputeOptions,
  ): Promise<Buffer>;

  /** False if a condition did not hold. */
  set(key: Bytes, value: Bytes, options?: SetOptions & Acknowledged): Promise<boolean>;
  set(key: Bytes, value: Bytes, options: SetOptions & Posted): Promise<void>;
  /** All or none. */
  setMany(
    entries: Iterable<readonly [Bytes, Bytes]>, options?: TtlOptions & (Posted | Acknowledged),
  ): Promise<void>;
  /** Whether it deleted the key. */
  delete(key: Bytes, options?: DeleteOptions & Acknowledged): Promise<boolean>;
  delete(key: Bytes, options: DeleteOptions & Posted): Promise<void>;
  /**
   * Deletes the keys that match a Redis glob, and counts them. It may outlast the timeout, and this
   * client's later requests wait for it.
   */
  deleteMatching(pattern: Bytes): Promise<number>;
  /** The sum. An absent key counts as 0, and `ttl` is for that case. */
  increment(key: Bytes, by?: number, options?: TtlOptions & Acknowledged): Promise<number>;
  increment(key: Bytes, by: bigint, options?: TtlOptions & Acknowledged): Promise<bigint>;
  increment(key: Bytes, by: number | bigint, options: TtlOptions & Posted): Promise<void>;
  /** Whether the key exists. */
  expire(key: Bytes, ttl: Ttl, options?: Acknowledged): Promise<boolean>;
  expire(key: Bytes, ttl: Ttl, options: Posted): Promise<void>;
  /** Removes the key's TTL, and gives whether the key exists. */
  persist(key: Bytes, options?: Acknowledged): Promise<boolean>;
  persist(key: Bytes, options: Posted): Promise<void>;
  /** Empties the database. If that has a transparent upstream, it empties the upstream's. */
  clear(options?: Posted | Acknowledged): Promise<void>;
  /** Waits for this client's posts, and rejects with the gravest failure among them. */
  sync(): Promise<void>;

  /** Runs a Redis command. */
  command(...words: Word[]): Promise<Reply>;
  /** Runs a Lua script, with no other write in between. */
  eval(script: Bytes, keys?: Iterable<Bytes>, args?: Iterable<Word>): Promise<Reply>;
  /** The keys that match a Redis glob. One may come twice. */
  scan(pattern?: Bytes, options?: ScanOptions): AsyncGenerator<Buffer, void, undefined>;
  ping(): Promise<void>;
  info(section?: string): Promise<Record<string, string>>;
  /** Whether the database is a near cache, and in which mode. */
  upstreamMode(): Promise<UpstreamMode>;
}

export const version: string;

/** Every error of Larder's own is one of these. Its message has the cause and the remedy. */
export class LarderError extends Error {
  constructor(message: string);
  readonly code: string;
}
/** The cache is full, and its policy evicts nothing more. Nothing has changed. */
export class OutOfMemoryError extends LarderError {
  readonly code: "OUT_OF_MEMORY";
}
/** The request was not applied, and never will be. */
export class UnavailableError extends LarderError {
  readonly code: "UNAVAILABLE";
}
/** A write timed out or its daemon died. It may have been applied, or still may be. */
export class OutcomeUnknownError extends LarderError {
  readonly code: "OUTCOME_UNKNOWN";
}
/** An argument or an option is wrong. Nothing has changed. */
export class InvalidArgumentError extends LarderError {
  readonly code: "INVALID_ARGUMENT";
}
/** The value is not an integer, or the sum is past 64 bits. Nothing has changed. */
export class NotIntegerError extends LarderError {
  readonly code: "NOT_INTEGER";
}
/** A key, a value, a batch or the number of computations under way is over its limit. */
export class TooLargeError extends LarderError {
  readonly code: "TOO_LARGE";
}
/** The socket is not this user's to use, or is the read-only one. */
export class PermissionDeniedError extends LarderError {
  readonly code: "PERMISSION_DENIED";
}
/** The daemon is too old for the request, or the socket is not larderd's. */
export class IncompatibleError extends LarderError {
  readonly code: "INCOMPATIBLE";
}
/** A command or a script ended in an error. The message starts with Redis's code. */
export class CommandFailedError extends LarderError {
  readonly code: "COMMAND_FAILED";
}
/** The key holds another type. Nothing has changed. */
export class WrongTypeError extends LarderError {
  readonly code: "WRONG_TYPE";
}
/** Too many calls are waiting to be sent. This one was not applied. */
export class QueueFullError extends LarderError {
  readonly code: "QUEUE_FULL";
}
/** A synchronous read needs the daemon. Use its promise form. */
export class WouldWaitError extends LarderError {
  readonly code: "WOULD_WAIT";
}
/** The client has been closed. */
export class ClosedError extends LarderError {
  readonly code: "CLOSED";
}
/** The call cannot be made correctly in this database. */
export class UnsupportedError extends LarderError {
  readonly code: "UNSUPPORTED";
}
/** The increment was applied, but its sum is past 2^53. */
export class InexactError extends LarderError {
  constructor(value: bigint);
  readonly code: "INEXACT";
  readonly value: bigint;
}
