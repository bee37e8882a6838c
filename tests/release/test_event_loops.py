"""Python under asyncio and gevent, with the released daemon, which has no sessions."""

import asyncio

import gevent

import larder
import larder.aio
from tests.release.versions import RELEASED, TODAY
from tests.support.programs import PATIENCE


def test_the_asyncio_client_works_before_and_after_an_upgrade(larderd):
    larderd.start_version(RELEASED)
    client = larder.aio.Client(larderd.socket, timeout=PATIENCE)

    async def compute():
        return str(await client.incr("runs"))

    async def use(key):
        for number in range(100):
            await client.set("k", str(number), post=True)
        await client.sync()
        assert await client.get_many(["k", "none"]) == {"k": b"99"}
        return set(await asyncio.gather(
            *(client.get_or_compute(key, 60, compute) for _ in range(3))))

    with asyncio.Runner() as runner:
        assert runner.run(use("before")) == {b"1"}
        larderd.end("SIGTERM")
        larderd.start_version(TODAY)
        assert runner.run(use("after")) == {b"2"}


def test_greenlets_work_as_they_did(larderd):
    larderd.start_version(RELEASED)

    def use():
        with larder.Client(larderd.socket, timeout=PATIENCE) as client:
            client.post_incr("n")
            client.sync()
            return client.incr("n"), client.get_or_compute("k", 60, lambda: "v"), client.get("k")

    assert gevent.spawn(use).get(timeout=PATIENCE) == (2, b"v", b"v")


def test_computations_may_nest_and_be_cancelled(larderd):
    larderd.start_version(RELEASED)
    client = larder.aio.Client(larderd.socket, timeout=PATIENCE)

    def nested(key, inner):
        return client.get_or_compute(
            key, 60, lambda: client.get_or_compute(inner, 60, lambda: "v", lease=600), lease=600)

    async def main():
        began = asyncio.Event()

        async def hang():
            began.set()
            await asyncio.sleep(600)

        holder = asyncio.create_task(client.get_or_compute("inner", 60, hang, lease=600))
        await began.wait()
        others = asyncio.gather(nested("own", "own"), *(nested(f"{i}", "inner") for i in range(40)))
        holder.cancel()
        return set(await asyncio.wait_for(others, PATIENCE))

    assert asyncio.run(main()) == {b"v"}
