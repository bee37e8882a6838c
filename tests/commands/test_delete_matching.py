"""DELMATCH and larder-cli del --match, in a local database."""

from concurrent.futures import ThreadPoolExecutor

from tests.persistence.steps import ALWAYS, fill, now_ms, sleep_past
from tests.support.programs import run, wait_until
from tests.support.redis_front import NULL_ARRAY, OK, QUEUED, encode, is_error, start_front

USAGE, UNAVAILABLE, REFUSED, OUTCOME_UNKNOWN = 2, 3, 4, 5  # larder-cli's exit statuses
MANY = 60_000


def test_it_deletes_what_redis_would_list(redis, server):
    keys = [b"", b"a", b"ab", b"a*", b"a\\", b"[a]", b"b\0\xff", b"A", b"a" * 5000]
    pairs = [word for key in keys for word in (key, "v")]
    server.ok("mset", *pairs)
    for pattern in b"*", b"a*", b"a?", rb"a\*", rb"\[a]", b"[^a]*", b"[a-b]", b"*\0*", b"", b"x":
        assert redis("mset", *pairs) == OK
        matching = server("keys", pattern)
        assert redis("delmatch", pattern) == len(matching), pattern
        assert set(redis("keys", "*")) == set(keys) - set(matching), pattern


def test_it_takes_any_type_in_one_database_and_counts_no_expired_key(redis):
    for command in "hset k:h f v", "rpush k:l v", "set k:s v", "set k:spared v":
        assert not is_error(redis(*command.split()))
    assert redis("copy", "k:s", "k:s", "db", 1) == 1
    assert redis("set", "k:expired", "v", "px", 1) == OK
    sleep_past(now_ms() + 20)
    assert redis("DELMATCH", "k:*", "Except", "*spared") == 3
    assert redis("keys", "*") == [b"k:spared"]
    assert (redis("select", 1), redis("keys", "*")) == (OK, [b"k:s"])


def test_what_is_refused_deletes_nothing(redis):
    assert redis("set", "k", "v") == OK
    assert is_error(redis("delmatch"), "wrong number")
    for rest in ["except"], ["j*"], ["but", "j*"], ["except", "a", "except", "b"]:
        assert is_error(redis("delmatch", "*", *rest), "syntax")
    for words in ["*" * 1025], ["*", "except", "x" * 1025]:
        assert is_error(redis("delmatch", *words), "1024 bytes")
    assert is_error(redis("eval", "return redis.call('delmatch', '*')", 0), "not allowed")
    assert redis("multi") == OK and is_error(redis("delmatch", "*"), "not allowed")
    assert is_error(redis("exec"), "EXECABORT")
    assert redis("delmatch", "*" * 1024) == 1


def test_subscribers_trackers_and_watchers_hear_of_each_key(front, redis):
    assert redis("config", "set", "notify-keyspace-events", "Eg") == OK
    assert redis("mset", "k", 1, "other", 2) == OK
    with front.connect() as subscriber, front.connect() as tracker, front.connect() as watcher:
        subscriber("subscribe", "__keyevent@0__:del")
        tracker("hello", 3)
        assert (tracker("client", "tracking", "on"), tracker("get", "k")) == (OK, b"1")
        assert (watcher("watch", "k"), watcher("multi"), watcher("ping")) == (OK, OK, QUEUED)
        assert redis("delmatch", "k*") == 1
        assert subscriber.read() == [b"message", b"__keyevent@0__:del", b"k"]
        assert tracker.read().value == [b"invalidate", [b"k"]]
        assert watcher("exec") == NULL_ARRAY


def test_a_pipeline_keeps_its_order_and_a_caller_may_hang_up(front, redis):
    fill(redis, MANY)
    redis.write(encode("set", "key:before", 1) + encode("delmatch", "key:*[e0]")
                + encode("set", "key:0", 1))
    assert [redis.read() for _ in range(3)] == [OK, MANY // 10 + 1, OK]
    assert redis("exists", "key:0") == 1
    with front.connect() as leaver:
        leaver.send("delmatch", "*")
    wait_until(lambda: redis("dbsize") == 0, "the delete to finish")


def test_a_kill_part_way_is_reported_and_an_answered_delete_is_on_disk(start_daemon, scratch):
    front = start_front(start_daemon, scratch, *ALWAYS)
    daemon = front.daemon
    with front.connect() as redis, ThreadPoolExecutor(1) as pool:
        fill(redis, MANY)
        assert redis("set", "other", "v") == OK
        call = pool.submit(daemon.cli, "del", "--match", "key:*")
        while redis("dbsize") > MANY and not call.done():
            pass
        daemon.kill()
        daemon.start()
        left = int(daemon.ok("dbsize")) - 1
    # On a busy machine the delete can end before the kill.
    assert call.result().returncode in ([OUTCOME_UNKNOWN] if left else [0, OUTCOME_UNKNOWN])
    assert int(daemon.ok("del", "--match", "key:*")) == left
    daemon.reboot()
    assert daemon.ok("keys", "*") == b"other\n"


def test_the_command_line(daemon):
    daemon.ok("mset", "a:1", 1, "a:2", 2, "b", 3, "--match", 4)
    for words in ["--match"], ["--match", "a:*", "b"], ["--match=*"], ["b", "--match", "a:*"]:
        assert daemon.cli("del", *words).returncode == USAGE, words
    assert daemon.cli("--post", "del", "--match", "*").returncode == USAGE
    assert daemon.cli("del", "--match", "*" * 1025).returncode == REFUSED
    assert [daemon.ok("del", "--match", "a:*") for _ in range(2)] == [b"2\n", b"0\n"]
    assert daemon.ok("del", "b", "--match") == b"2\n"


def test_the_read_only_socket_refuses_it(start_daemon, scratch):
    daemon = start_daemon("--readonly-socket", scratch / "read.sock")
    daemon.ok("set", "k", "v")
    refused = run("larder-cli", "--socket", scratch / "read.sock", "del", "--match", "*")
    assert refused.returncode == UNAVAILABLE and b"read-only" in refused.stderr
    assert daemon.ok("dbsize") == b"1\n"
