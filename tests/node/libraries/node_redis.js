// Uses node-redis as an application would, and prints what it saw as JSON. Its argument is a port.
import { createClient } from "redis";

const socket = { host: "127.0.0.1", port: Number(process.argv[2]), reconnectStrategy: false };
const client = await createClient({ socket, password: process.env.PASSWORD }).connect();
const listener = await client.duplicate().connect();

await client.set("greeting", "héllo from Node", { expiration: { type: "EX", value: 1000 } });
const pipeline = await Promise.all([client.get("local"), client.get("absent")]);
const transaction = await client.multi().incr("count").incrBy("count", 41).exec();
const keys = [];
for await (const batch of client.scanIterator()) keys.push(...batch);

let hear;
const message = new Promise((resolve) => (hear = resolve));
await listener.subscribe("news", hear);
await client.publish("news", "extra");

const protocol = Number((await client.clientInfo()).resp);
console.log(JSON.stringify({ protocol, pipeline, transaction, keys, message: await message }));
await Promise.all([client.close(), listener.close()]);
