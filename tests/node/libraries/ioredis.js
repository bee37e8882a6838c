// Uses ioredis as an application would, and prints what it saw as JSON. The argument is the port.
import { once } from "node:events";
import Redis from "ioredis";

const options = { password: process.env.PASSWORD, retryStrategy: null };
const client = new Redis(Number(process.argv[2]), "127.0.0.1", options);
const listener = client.duplicate();
const results = async (batch) => (await batch.exec()).map(([error, value]) => error ?? value);

await client.set("greeting", "héllo from Node", "EX", 1000);
const pipeline = await results(client.pipeline().get("local").get("absent"));
const transaction = await results(client.multi().incr("count").incrby("count", 41));
const keys = [];
for await (const batch of client.scanStream()) keys.push(...batch);

await listener.subscribe("news");
const heard = once(listener, "message");
await client.publish("news", "extra");
const [, message] = await heard;

const protocol = Number((await client.client("INFO")).match(/ resp=(\d)/)[1]);
console.log(JSON.stringify({ protocol, pipeline, transaction, keys, message }));
await Promise.all([client.quit(), listener.quit()]);
