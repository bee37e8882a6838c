"""A disk that stalls or cannot keep up."""

import os
import random
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.persistence.steps import ALWAYS, EVERYSEC, contents, make_keys, put, wait_for_saves
from tests.support.programs import PATIENCE, Daemon, program, wait_until
from tests.support.redis_front import OK, QUEUED, Client, encode, is_error


class SlowDaemon(Daemon):
    def start(self, *flags, **options):
        self.flag = self.socket.with_name("slow")
        self.redis = self.socket.with_name("redis.sock")
        environment = os.environ | {
            "LD_PRELOAD": str(program("../lib/libslow_disk.so")),
            "SLOW_DISK_DIR": str(self.dir),
            "SLOW_DISK_FLAG": str(self.flag),
            "NOTIFY_SOCKET": str(self.socket.with_name("notify")),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }
        super().start(*(("--unixsocket", self.redis, *flags) if flags else ()), env=environment)

    def stall(self):
        self.flag.write_bytes(b"")

    def delay(self, milliseconds):
        self.flag.with_suffix(".new").write_bytes(bytes(milliseconds))
        self.flag.with_suffix(".new").rename(self.flag)

    def recover(self):
        self.flag.unlink()


@pytest.fixture
def slow(scratch, shm_scratch):
    """It is not started yet."""
    daemon = SlowDaemon(scratch, shm_scratch)
    yield daemon
    daemon.kill()


@pytest.mark.parametrize("mode", ["none", "snapshot", "journal"])
def test_a_stalled_disk_keeps_nobody_waiting(slow, mode):
    slow.start("--persistence", mode, "--load-stale-snapshot", "false")
    keys = put(slow, make_keys("old", 100))
    slow.cli("save")
    slow.stall()
    with Client(slow.redis) as redis:
        keys |= put(slow, make_keys("new", 100))
        redis("bgsave")
        assert redis("config", "set", "maxmemory", "12mb") == OK
        keys |= put(slow, make_keys("later", 100))
    assert contents(slow) == keys
    slow.recover()
    assert slow.stop() == 0
    slow.reboot()
    assert contents(slow) == ({} if mode == "none" else keys)


def test_a_write_during_a_stall_makes_the_snapshot_stale(slow):
    slow.start("--load-stale-snapshot", "false")
    slow.ok("set", "session", "v")
    slow.ok("save")
    slow.stall()
    slow.ok("del", "session")
    slow.kill()
    slow.recover()
    slow.reboot()
    assert contents(slow) == {}


def test_a_long_stall_under_always_is_a_fault_that_heals(slow):
    slow.start(*ALWAYS)
    slow.ok("set", "before", "v")
    slow.stall()
    with Client(slow.redis) as redis:
        assert is_error(redis("set", "during", "v"), "may not be on disk")
    assert "no write in 10 s" in slow.info("last_journal_error")
    assert slow.cli("set", "refused", "v").returncode == 3
    slow.recover()
    wait_until(lambda: slow.info("last_journal_error") == "", "the journal to heal")
    slow.ok("set", "after", "v")
    slow.reboot()
    assert contents(slow).keys() == {"before", "during", "after"}


@pytest.mark.parametrize("flags", [ALWAYS, EVERYSEC], ids=["always", "everysec"])
def test_a_client_that_outruns_the_disk_is_slowed_and_no_other(slow, flags):
    """Each APPEND adds the whole value to the journal: 640 MiB in all."""
    slow.start(*flags)
    value = random.Random(1).randbytes(4 << 20)
    with Client(slow.redis) as greedy, Client(slow.redis) as polite:
        assert greedy("set", "long", value) == OK
        # Under always, every reply waits for the disk, so there it must not stand still.
        slow.stall() if flags is EVERYSEC else slow.delay(20)
        greedy.write(encode("append", "long", "x") * 160)
        wait_until(lambda: slow.info("aof_congestions") != "0")
        if flags is EVERYSEC:
            assert [polite("incr", "n") for _ in range(100)] == list(range(1, 101))
            assert len(slow.ok("get", "long")) < len(value) + 20
        slow.recover()
        with ThreadPoolExecutor(1) as pool:
            replies = pool.submit(lambda: [greedy.read() for _ in range(160)])
            while not replies.done():
                assert polite("set", "polite", "v") == OK
        assert replies.result()[-1] == len(value) + 160
    assert "error" not in slow.log()
    assert slow.stop() == 0
    slow.reboot()
    assert slow.ok("get", "long") == value + b"x" * 160


def test_a_linked_client_that_was_slowed_goes_on(slow):
    slow.start(*EVERYSEC)
    line = b'{"key":"k%d","value":"' + b"v" * 100_000 + b'"}\n'
    with Client(slow.redis) as greedy, ThreadPoolExecutor(1) as pool:
        assert greedy("set", "long", bytes(4 << 20)) == OK
        slow.stall()
        greedy.write(encode("append", "long", "x") * 10)
        wait_until(lambda: slow.info("aof_congestions") != "0")
        imported = pool.submit(slow.cli, "import", stdin=b"".join(line % i for i in range(20)))
        slow.ok("set", "polite", "v")
        with pytest.raises(TimeoutError):
            imported.result(timeout=0.5)
        slow.recover()
        assert imported.result().returncode == 0
    assert slow.info("last_journal_error") == ""
    assert int(slow.ok("dbsize")) == 22


def test_a_transaction_that_outruns_the_disk_fails_alone(slow):
    slow.start(*EVERYSEC, "--maxmemory", "64mb")
    slow.stall()
    replies = []
    for round_number in range(14):
        # From a new client each time, since one that has congested the journal is kept waiting.
        with Client(slow.redis) as redis:
            assert redis("multi") == OK
            assert redis("set", "round", round_number) == QUEUED
            assert redis("setrange", "long", 20 << 20, "x") == QUEUED
            replies.append(redis("exec"))
    assert is_error(replies[-1], "split it") and replies[-2] == [OK, (20 << 20) + 1]
    assert slow.ok("get", "round").strip() == b"12"
    slow.recover()
    slow.ok("set", "polite", "v")
    assert slow.info("last_journal_error") == ""


def test_a_backup_keeps_a_write_that_follows_a_swap_in_its_database(slow, scratch):
    slow.start(*EVERYSEC)
    put(slow, make_keys("k", 300, 10_000))
    slow.stall()
    with Client(slow.redis) as redis:
        for command in ("bgsave", "swapdb 5 6", "select 5", "set tenant 5"):
            assert not is_error(redis(*command.split()))
    slow.recover()
    wait_for_saves(slow)
    shutil.copy(slow.dir / "snapshot", scratch / "backup")
    slow.ok("restore", scratch / "backup")
    assert (contents(slow, 5), contents(slow, 6)) == ({"tenant": "5"}, {})


def test_a_slow_save_and_a_slow_load_show_their_progress(slow):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, ThreadPoolExecutor(1) as pool:

        def await_status(pattern):
            while not re.search(f"STATUS={pattern}", manager.recv(4096).decode()):
                pass

        def read_to_the_end(work):
            """The socket holds only a few messages, and the daemon would wait for room."""
            manager.settimeout(0.05)
            while not work.done():
                try:
                    manager.recv(4096)
                except TimeoutError:
                    pass
            manager.settimeout(PATIENCE)
            return work.result()

        manager.bind(str(slow.socket.with_name("notify")))
        read_to_the_end(pool.submit(slow.start, "--persistence", "snapshot"))
        put(slow, make_keys("k", 800, 10_000))
        slow.delay(100)
        saved = pool.submit(slow.ok, "save")
        await_status(r"saving the snapshot: \d+%")
        await_status("serving")
        read_to_the_end(saved)
        started = pool.submit(slow.reboot)
        await_status(r"loading the snapshot: \d+%")
        slow.recover()
        read_to_the_end(started)
