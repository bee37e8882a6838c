// Uses rate-limiter-flexible as an application would, and prints what it saw as JSON.
// The arguments are the port, the client library (ioredis or node-redis) and the scenario.
import { text } from "node:stream/consumers";
import { RateLimiterRedis, RateLimiterRes } from "rate-limiter-flexible";

const [port, library, scenario] = process.argv.slice(2);
const address = { host: "127.0.0.1", port: Number(port) };
// By default both clients connect with commands that a server may lack, and ignore the errors.
// Without those commands, the test can require that the server counts no error at all.
const handshake = { maintNotifications: "disabled", disableClientInfo: true };

async function connect() {
  if (library === "ioredis") {
    const { default: Redis } = await import("ioredis");
    return new Redis({ ...address, ...handshake, retryStrategy: null });
  }
  const { createClient } = await import("redis");
  const socket = { ...address, reconnectStrategy: false };
  return createClient({ socket, ...handshake }).connect();
}

const client = await connect();

function createLimiter(options) {
  const store = { storeClient: client, useRedisPackage: library === "node-redis" };
  return new RateLimiterRedis({ ...store, keyPrefix: "limit", duration: 1000, ...options });
}

// The limiter rejects both when it refuses a request and when the server fails.
async function attempt(limiter) {
  try {
    return { passed: true, count: (await limiter.consume("user")).consumedPoints };
  } catch (refusal) {
    if (!(refusal instanceof RateLimiterRes)) throw refusal;
    return { passed: false, count: refusal.consumedPoints };
  }
}

const scenarios = {
  burst() {
    const limiter = createLimiter({ points: 30 });
    return Promise.all(Array.from({ length: 50 }, () => attempt(limiter)));
  },

  async adjust() {
    const limiter = createLimiter({ points: 3, blockDuration: 5000 });
    const penalty = (await limiter.penalty("user", 3)).consumedPoints;
    const reward = (await limiter.reward("user", 1)).consumedPoints;
    const attempts = [await attempt(limiter), await attempt(limiter)];
    const blockedMs = (await limiter.get("user")).msBeforeNext;
    const deleted = await limiter.delete("user");
    return { penalty, reward, attempts, blockedMs, deleted, afterDelete: await attempt(limiter) };
  },
};

// Waiting for the input to end lets a test start several processes at the same moment.
console.log("ready");
await text(process.stdin);
console.log(JSON.stringify(await scenarios[scenario]()));
await client.quit();
