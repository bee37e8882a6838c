"""A database with a limit of its own, in a real larderd: floods, reloads, restarts and loads."""

import signal

import pytest

from tests.support.programs import wait_until
from tests.support.redis_front import OK, encode, is_error, start_front

MIB = 1 << 20
VALUE = "v" * 980  # with its key, it takes 1 KiB


def settings(tables, *, policy="allkeys-lru", persistence="snapshot"):
    text = f'maxmemory = "8mb"\nmaxmemory-policy = "{policy}"\npersistence = "{persistence}"\n'
    for number, (limit, own_policy) in tables.items():
        text += f'[[database]]\nnumber = {number}\nmaxmemory = "{limit}"\n'
        text += f'maxmemory-policy = "{own_policy}"\n'
    return text


@pytest.fixture
def file(scratch):
    return scratch / "larder.toml"


@pytest.fixture
def start(start_daemon, scratch, file):
    def started(text):
        file.write_text(text)
        return start_front(start_daemon, scratch, "--config", file)

    return started


def write(front, database, count, prefix="key"):
    """Returns how many of the writes were refused."""
    with front.connect() as client:
        assert client("select", database) == OK
        replies = []
        for first in range(0, count, 100):
            numbers = range(first, min(first + 100, count))
            client.write(b"".join(encode("set", f"{prefix}{i}", VALUE) for i in numbers))
            replies += [client.read() for _ in numbers]
    assert all(reply == OK or is_error(reply, "OOM") for reply in replies)
    return count - replies.count(OK)


def size(front, database):
    with front.connect() as client:
        assert client("select", database) == OK
        return client("dbsize")


def limit(front, database):
    with front.connect() as client:
        line = client.info("memory")[f"limit_db{database}"]
    pairs = (pair.split("=") for pair in line.split(","))
    return {name: int(value) for name, value in pairs if value.isdigit()}


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-s3fifo"])
def test_a_flood_evicts_none_of_another_databases_sessions(start, policy):
    front = start(settings({1: ("5mb", "noeviction")}, policy=policy))
    assert write(front, 1, 4000) == 0
    assert write(front, 2, 10_000) == 0
    assert size(front, 1) == 4000
    assert 2500 < size(front, 2) < 3072

    front.daemon.kill()
    front.daemon.start()
    assert write(front, 2, 4000, "more") == 0
    assert size(front, 1) == 4000
    others = size(front, 2)
    refused = write(front, 1, 2000, "more")
    assert 900 < refused == limit(front, 1)["refused_writes"]
    assert 5 * MIB - 2048 < limit(front, 1)["used_memory"] <= 5 * MIB
    assert size(front, 2) == others

    done = front.daemon.cli("-n", 1, "set", "one more", VALUE * 2)
    assert b"database 1's maxmemory (5.00M) is reached" in done.stderr


def test_swapdb_is_refused_and_move_obeys_the_targets_limit(start):
    front = start(settings({1: ("1mb", "noeviction")}))
    assert write(front, 1, 1100) > 0
    with front.connect() as client:
        assert client("set", "moving", VALUE * 2) == OK
        assert is_error(client("swapdb", 0, 1), "database 1 has its own maxmemory")
        assert is_error(client("move", "moving", 1), "database 1's maxmemory")
        assert is_error(client("copy", "moving", "moving", "db", 1), "database 1's maxmemory")
        assert client("swapdb", 0, 2) == OK
        assert client("select", 2) == OK
        assert client("exists", "moving") == 1


def test_a_reload_adds_lowers_and_removes_a_limit(start, file):
    front = start(settings({}))

    def reload(tables):
        reloads = front.daemon.log().count("reloaded the settings")
        file.write_text(settings(tables))
        front.daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: front.daemon.log().count("reloaded the settings") > reloads)

    write(front, 0, 3000)
    write(front, 1, 3000)
    for mebibytes in (2, 1):
        reload({1: (f"{mebibytes}mb", "allkeys-random")})
        wait_until(lambda: limit(front, 1)["used_memory"] <= mebibytes * MIB)
        assert size(front, 1) > (mebibytes * MIB - 100_000) // 1024
    assert size(front, 0) == 3000
    reload({})
    write(front, 1, 3000, "more")
    assert size(front, 1) > 3000


@pytest.mark.parametrize("persistence", ["snapshot", "journal"])
def test_a_full_cache_loads_whole(start, persistence):
    front = start(
        settings({1: ("2mb", "noeviction"), 2: ("1mb", "allkeys-lru")}, persistence=persistence)
    )
    for database, count in enumerate((6000, 3000, 3000)):
        write(front, database, count)
    sizes = [size(front, database) for database in range(3)]
    assert front.daemon.stop() == 0
    front.daemon.reboot()
    assert [size(front, database) for database in range(3)] == sizes


@pytest.mark.parametrize("persistence", ["snapshot", "journal"])
def test_a_load_applies_new_limits_to_databases_that_were_swapped(start, file, persistence):
    front = start(settings({}, persistence=persistence))
    for database in (4, 5, 6):
        write(front, database, 2000)
    with front.connect() as client:
        for database in (1, 2, 3):
            assert client("swapdb", database, database + 3) == OK
    assert front.daemon.stop() == 0

    tables = {1: ("1mb", "noeviction"), 2: ("1mb", "allkeys-lru"), 3: ("4mb", "allkeys-lru")}
    # Were the keys counted where they were first written, these 2 MiB would have to hold them all.
    file.write_text(settings(tables, persistence=persistence))
    front.daemon.reboot()
    assert size(front, 1) == 2000
    assert "the keys of database 1 take 2.05M, which is over its maxmemory" in front.daemon.log()
    assert 900 < size(front, 2) and limit(front, 2)["used_memory"] <= MIB
    assert size(front, 3) == 2000
    assert write(front, 1, 1, "new") == 1


def test_a_database_over_its_limit_moves_to_a_smaller_segment_with_the_rest(start, file):
    front = start(settings({}).replace("8mb", "24mb"))
    write(front, 1, 2000)
    write(front, 0, 20_000)
    assert front.daemon.stop() == 0
    file.write_text(settings({1: ("1mb", "noeviction")}))
    front.daemon.start()
    assert size(front, 1) == 2000
    assert front.daemon.segment.stat().st_blocks * 512 < 14 * MIB
