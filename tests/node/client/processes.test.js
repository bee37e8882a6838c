// Several processes and threads, and the ways in which they end.
import assert from "node:assert/strict";
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { Daemon, programPath, runProgram, setUp, startProgram, test, until } from "./support.js";

function startWorker(t, { socket }, task) {
  const worker = new Worker(programPath("worker.cjs"), { workerData: { socket, task } });
  t.after(() => worker.terminate());
  return worker;
}

test("under cluster, one waiter takes over from a worker that is killed", async (t) => {
  const { daemon } = await setUp(t);
  assert.deepEqual(await runProgram(t, "cluster.cjs", daemon.socket), ["run 2", "run 2"]);
});

test("worker threads share the cache, and end by themselves", async (t) => {
  const { daemon, cache } = await setUp(t);
  await cache.set("shared", "v");
  const workers = [1, 2, 3].map(() => startWorker(t, daemon, "count"));
  const ends = workers.flatMap((worker) => [once(worker, "message"), once(worker, "exit")]);
  assert.deepEqual((await Promise.all(ends)).flat(), ["v", 0, "v", 0, "v", 0]);
  assert.equal(cache.getString("n"), "600");
});

test("a thread that is terminated hands its lease on", async (t) => {
  const { daemon, cache } = await setUp(t);
  const worker = startWorker(t, daemon, "hold");
  await once(worker, "message");
  const waiter = cache.getOrCompute("k", () => "waiter's", { lease: 3_600_000, maxWait: 30_000 });
  await worker.terminate();
  assert.equal(String(await waiter), "waiter's");
});

for (const [scenario, what] of [
  ["terminated", "threads that end in the middle of requests"],
  ["dropped", "clients that are closed or collected"],
]) {
  test(`${what} leave no descriptor or mapping`, async (t) => {
    const { daemon } = await setUp(t);
    assert.deepEqual(await runProgram(t, "lifetime.cjs", scenario, daemon.socket), ["done"]);
  });
}

test("an idle client lets its process end, and its post is applied", async (t) => {
  const { daemon, cache } = await setUp(t);
  assert.deepEqual(await runProgram(t, "lifetime.cjs", "idle", daemon.socket), ["done"]);
  await until(() => cache.getString("k") === "posted", "the post");
});

test("attaching in the background does not hold the process", async (t) => {
  const { socket } = new Daemon(t);
  assert.deepEqual(await runProgram(t, "lifetime.cjs", "unattached", socket), ["done"]);
});

test("a request keeps its process and its client alive", async (t) => {
  const { daemon } = await setUp(t);
  await daemon.pause();
  const program = startProgram(t, "lifetime.cjs", "pending", daemon.socket);
  await until(() => program.lines.includes("done"), "the program to have nothing else to do");
  daemon.resume();
  assert.deepEqual(await program.ended(), { ending: 0, lines: ["collected", "done", "1"] });
});

test("process.exit() with requests under way keeps its code", async (t) => {
  const { daemon } = await setUp(t);
  assert.equal((await startProgram(t, "lifetime.cjs", "exit", daemon.socket).ended()).ending, 7);
});

test("close() has warned of a failed post by the time it resolves", async (t) => {
  const { daemon } = await setUp(t);
  assert.deepEqual(await runProgram(t, "lifetime.cjs", "warned", daemon.socket), ["LarderWarning"]);
});

test("an exception in code that a completion has resumed is not swallowed", async (t) => {
  const { daemon } = await setUp(t);
  const lines = await runProgram(t, "lifetime.cjs", "uncaught", daemon.socket);
  assert.deepEqual(lines, ["thrown", "went on", "done"]);
});
