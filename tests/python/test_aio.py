"""larder.aio.Client and @cached on `async def`."""

import asyncio
import gc
import inspect
import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import larder
import larder.aio
from tests.support.programs import PATIENCE, Daemon, program, wait_until
from tests.support.upstreams import DATABASE, start_near_cache
from tests.upstream.clusters import Cluster
from tests.upstream.holding_proxy import Flow, HoldingProxy


@pytest.fixture
def client(daemon):
    return larder.aio.Client(daemon.socket, timeout=PATIENCE)


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


async def turns(count=50):
    for _ in range(count):
        await asyncio.sleep(0.001)


def never():
    pytest.fail("this should not have been computed")


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def test_a_hit_needs_neither_the_daemon_nor_a_turn_of_the_loop(daemon, client):
    @larder.cached(60, client=client, name="f")
    async def function():
        return 1

    run(client.set("k", "v"))
    run(client.hset("h", {"f": "w"}))
    run(function())
    daemon.process.send_signal(signal.SIGSTOP)
    for read, value in (client.get("k"), b"v"), (client.hget("h", "f"), b"w"), (function(), 1):
        with pytest.raises(StopIteration) as stop:
            read.send(None)
        assert stop.value.value == value


def test_get_is_a_coroutine_like_any_other(client):
    async def main():
        early = client.get("k")
        await client.set("k", "v")
        assert await early == b"v"
        with pytest.raises(RuntimeError, match="reuse"):
            await early
        assert await asyncio.create_task(client.get("none", (1, 2))) == (1, 2)
        found = await asyncio.gather(client.get("k"), client.get(1), return_exceptions=True)
        assert found[0] == b"v" and isinstance(found[1], TypeError)
        task = asyncio.create_task(client.get("k"))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    run(main())


def test_the_loop_runs_while_the_daemon_is_stopped(daemon, client):
    async def main():
        daemon.process.send_signal(signal.SIGSTOP)
        calls = [client.get("k"), client.set("k", "v" * 1_000_000), client.incr("n"),
                 client.get_or_compute("c", 60, lambda: "w"), client.get("cancelled")]
        tasks = [asyncio.create_task(each) for each in calls]
        await turns()
        assert not any(task.done() for task in tasks)
        tasks.pop().cancel()
        daemon.process.send_signal(signal.SIGCONT)
        assert await asyncio.gather(*tasks) == [None, True, 1, b"w"]

    run(main())


def test_a_timeout_says_whether_the_write_may_apply(daemon):
    client = larder.aio.Client(daemon.socket, timeout=0.5)

    async def main():
        await client.ping()
        daemon.process.send_signal(signal.SIGSTOP)
        with pytest.raises(larder.OutcomeUnknown):
            await client.incr("n")
        daemon.kill()
        with pytest.raises(larder.Unavailable, match="no daemon is listening"):
            await client.incr("n")

    run(main())


def test_more_tasks_than_the_queue_holds_wait_for_room(client):
    tasks = 70_000

    async def main():
        assert sorted(await asyncio.gather(*(client.incr("n") for _ in range(tasks)))) == [
            *range(1, tasks + 1)]

    run(main())


def test_misses_of_a_near_cache_are_fetched_together(start_daemon, scratch, server):
    server("mset", *(word for i in range(100) for word in (f"key{i}.", i)))
    with HoldingProxy(scratch, server.socket) as proxy:
        front = start_near_cache(start_daemon, scratch, proxy.url, max_stale="60s")
        client = larder.aio.Client(front.daemon.socket, database=DATABASE, timeout=PATIENCE)

        async def main():
            proxy.hold(Flow.REQUESTS)
            reads = asyncio.gather(*(client.get(f"key{i}.") for i in range(100)))
            await asyncio.to_thread(proxy.wait_until_held, b"key99.")
            proxy.release(Flow.REQUESTS)
            assert await reads == [b"%d" % i for i in range(100)]

        run(main())


def test_a_write_does_not_overtake_one_to_another_node(start_daemon, scratch):
    with Cluster(scratch, masters=2) as cluster:
        front = start_near_cache(start_daemon, scratch, cluster.nodes[0].url, max_stale="60s")
        client = larder.aio.Client(front.daemon.socket, database=DATABASE, timeout=PATIENCE)
        (slow, first), (quick, second) = cluster.key_of_each_master().items()

        async def main():
            slow.pause()
            writes = asyncio.gather(client.set(first, "v"), client.set(second, "v"))
            await turns()
            assert quick("exists", second) == 0
            slow.resume()
            assert await writes == [True, True]

        run(main())


def test_one_client_serves_many_loops_and_keeps_none_of_them(daemon, client):
    run(client.ping())
    run(client.get("n"))
    before = descriptors()
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda _: run(client.incr("n")), range(100)))
    assert sorted(sums) == [*range(1, 101)]
    assert descriptors() <= before + 2


def test_a_client_that_is_dropped_or_closed_lets_go_of_its_session(daemon):
    async def main():
        gc.collect()
        before = descriptors()
        await larder.aio.Client(daemon.socket).ping()
        async with larder.aio.Client(daemon.socket, timeout=PATIENCE) as client:
            await client.ping()
            daemon.process.send_signal(signal.SIGSTOP)
            write = asyncio.create_task(client.incr("n"))
            await turns(5)
        daemon.process.send_signal(signal.SIGCONT)
        assert await write == 1
        for call in client.get("n"), client.ping():
            with pytest.raises(larder.Closed):
                await call
        await turns(5)
        assert descriptors() <= before

    run(main())


def test_a_post_is_applied_although_its_loop_ends(cache, client):
    run(client.set("k", "v", post=True))
    wait_until(lambda: cache.get("k") == b"v")


def test_a_forked_child_and_its_parent_both_go_on(client):
    with asyncio.Runner() as runner:
        runner.run(client.incr("n"))
        if (child := os.fork()) == 0:
            try:
                run(client.incr("n"))
                gc.collect()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert runner.run(asyncio.wait_for(client.incr("n"), PATIENCE)) == 3


def test_calls_go_on_across_a_restart(daemon, client):
    async def main():
        await client.set("k", "v")
        assert daemon.stop() == 0
        write = asyncio.create_task(client.incr("n"))
        await asyncio.to_thread(daemon.start)
        assert await write == 1 and await client.get("k") == b"v"

    run(main())


@pytest.mark.parametrize("end", ["returns", "raises", "is cancelled"])
def test_tasks_and_a_thread_compute_once(cache, client, end):
    async def main():
        began, go, runs = asyncio.Event(), asyncio.Event(), []

        async def first():
            began.set()
            await go.wait()
            return "first" if end == "returns" else 1 / 0

        def other():
            runs.append(1)
            return "other"

        holder = asyncio.create_task(client.get_or_compute("k", 60, first, lease=600))
        await began.wait()
        waiters = [asyncio.create_task(client.get_or_compute("k", 60, other)) for _ in range(200)]
        waiters.append(asyncio.create_task(asyncio.to_thread(cache.get_or_compute, "k", 60, other)))
        assert await client.incr("n") == 1  # the waiters hold up no other call
        await turns()
        assert not runs
        waiters.pop(0).cancel()
        holder.cancel() if end == "is cancelled" else go.set()
        assert set(await asyncio.gather(*waiters)) == {b"first" if end == "returns" else b"other"}
        assert len(runs) == (end != "returns")
        await asyncio.gather(holder, return_exceptions=True)

    run(main())
    wait_until(lambda: cache.info()["leased_keys"] == "0")


def test_a_computation_may_ask_for_its_own_key(client):
    async def outer():
        inner = client.get_or_compute("k", 60, lambda: "inner", lease=600)
        return await asyncio.create_task(inner) + b", outer"

    assert run(client.get_or_compute("k", 60, outer, lease=600)) == b"inner, outer"
    assert run(client.get("k")) == b"inner, outer"


def test_other_tasks_get_the_stale_value_while_one_refreshes(client):
    async def main():
        await client.set("k", "old", 60)
        go = asyncio.Event()

        async def refresh():
            go.set()
            return await other + b", then new"

        async def read_meanwhile():
            await go.wait()
            return await client.get_or_compute("k", 60, never, stale_for=600)

        other = asyncio.create_task(read_meanwhile())
        while await client.get_or_compute("k", 60, refresh, stale_for=600) == b"old":
            await asyncio.sleep(0.01)
        assert await client.get("k") == b"old, then new" and await client.ttl("k") > 600

    run(main())


class Shop:
    calls = 0

    def __cache_key__(self):
        return "shop"

    @larder.cached(60, codec=pickle)
    async def price(self, sku):
        Shop.calls += 1
        await asyncio.sleep(0.01)
        return sku, Shop.calls


@pytest.fixture
def default_socket(daemon, monkeypatch):
    monkeypatch.setenv("LARDER_SOCKET", str(daemon.socket))
    larder.decorator._default_client.cache_clear()
    yield
    larder.decorator._default_client.cache_clear()


def test_cached_on_an_async_method(default_socket):
    async def main():
        assert await asyncio.gather(*(Shop().price("a") for _ in range(20))) == [("a", 1)] * 20
        assert await Shop().price.invalidate(sku="a")
        computing = asyncio.create_task(Shop().price("a"))
        while Shop.calls == 1:
            await asyncio.sleep(0)
        await Shop().price.invalidate("a")
        assert await computing == ("a", 2) and await Shop().price("a") == ("a", 3)

    run(main())
    for function in Shop.price, Shop().price:
        assert inspect.iscoroutinefunction(function) and asyncio.iscoroutinefunction(function)
    assert list(inspect.signature(Shop.price).parameters) == ["self", "sku"]


def test_either_client_serves_either_kind_of_function(cache, client):
    @larder.cached(60, client=cache, name="f")
    async def awaited():
        return 1

    assert run(awaited()) == 1 and larder.cached(60, client=client, name="f")(never)() == 1
    cache.close()
    with pytest.raises(larder.Closed):
        run(awaited())


def test_generators_are_refused():
    async def rows():
        yield 1

    class Rows:
        async def __call__(self):
            yield 1

    for function in rows, Rows(), lambda: (yield):
        with pytest.raises(TypeError, match="generator"):
            larder.cached(60, name="rows")(function)


def test_a_value_that_cannot_be_decoded_is_computed_again(cache, daemon):
    client = larder.aio.Client(daemon.socket, codec=pickle)
    cache.set("k", "no pickle")
    assert run(client.get_or_compute("k", 60, lambda: [1])) == [1] == run(client.get("k"))


def test_a_clean_stop_waits_for_a_slow_disk(scratch, shm_scratch):
    daemon, slow = Daemon(scratch, shm_scratch), scratch / "slow"
    environment = {
        "LD_PRELOAD": str(program("../lib/libslow_disk.so")),
        "SLOW_DISK_DIR": str(daemon.dir), "SLOW_DISK_FLAG": str(slow),
    }
    waits, posts = (larder.aio.Client(daemon.socket, timeout=PATIENCE) for _ in range(2))

    async def main():
        await waits.ping()
        await posts.ping()
        slow.touch()
        write = asyncio.create_task(waits.incr("awaited"))
        # More than the daemon runs while it holds their replies.
        for _ in range(7000):
            await posts.post_incr("posted")
        await posts.close()
        await turns()
        daemon.process.terminate()
        await turns()
        slow.unlink()
        assert await write == 1

    try:
        daemon.start("--persistence", "journal", "--appendfsync", "always", env=environment)
        run(main())
        assert daemon.process.wait(PATIENCE) == 0
        daemon.start()
        assert daemon.ok("get", "posted").strip() == b"7000"
    finally:
        daemon.kill()
