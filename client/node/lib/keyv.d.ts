/// <reference types="node" />
import { EventEmitter } from "node:events";
import type { Client, ClientOptions } from "./index.js";

/** A store for Keyv. Give each Keyv its own, since Keyv sets the store's namespace. */
export class KeyvLarder extends EventEmitter {
  /** Takes a client, which stores may share, or the options for one of its own. */
  constructor(client?: Client | ClientOptions);
  readonly client: Client;
  opts: { dialect: string };
  namespace: string | undefined;

  /** The stored string. Keyv's own types call for `any` here and below. */
  get(key: string): Promise<any>;
  getMany(keys: string[]): Promise<any[]>;
  has(key: string): Promise<boolean>;
  hasMany(keys: string[]): Promise<boolean[]>;
  set(key: string, value: string, ttl?: number): Promise<boolean>;
  /** Gives true for each entry. */
  setMany(entries: { key: string; value: string; ttl?: number }[]): Promise<any>;
  delete(key: string): Promise<boolean>;
  /** Whether it deleted any. */
  deleteMany(keys: string[]): Promise<boolean>;
  /** This and `iterator` cover one namespace, and refuse a near cache in `copies` mode. */
  clear(): Promise<void>;
  iterator(namespace?: string): AsyncGenerator<[string, any], void, undefined>;
  /** Closes the client, if that is the store's own. */
  disconnect(): Promise<void>;
}
