"""Forwarding at its edges: odd names, huge replies, clients that read late, and ailing servers."""

import socket
import time

import pytest

from tests.support.programs import wait_until
from tests.support.redis_front import OK, QUEUED, Typed, encode, is_error
from tests.support.upstreams import connect, link_count, wait_for_proof
from tests.upstream.cluster_steps import Cache
from tests.upstream.clusters import Cluster, slot_of
from tests.upstream.holding_proxy import Flow
from tests.upstream.near_steps import MODES, make_copy

MIB = 1 << 20


@pytest.fixture
def front(start, server):
    return start(server.url, mode="transparent")


@pytest.fixture
def client(front):
    with connect(front) as connected:
        yield connected


def wait_for_blocked(server):
    wait_until(lambda: server.info("clients")["blocked_clients"] == "1", "a blocked client")


@pytest.mark.parametrize("words", [("config\0x", "get", "*"), ("script", "kill\0x")])
def test_a_name_with_a_nul_is_not_forwarded(front, client, words):
    assert is_error(client(*words))
    assert link_count(front.daemon, "forwarded") == 0
    assert client("sadd", "a\0key", "x") == client("pfadd", "another\0key", "x") == 1


def test_a_transaction_whose_reply_is_too_large_is_not_called_discarded(client, server):
    too_deep = "local t = {} for i = 1, 1100 do t = {t} end return t"
    assert client("multi") == OK
    assert client("incr", "n") == client("eval", too_deep, 0) == QUEUED
    assert is_error(client("exec"), "ERR the command ran, but")
    assert client("get", "n") == server("get", "n") == b"1"


def test_exec_answers_in_the_protocol_chosen_after_watch(client):
    assert client("hset", "h", "f", "v") == 1
    assert client("watch", "w") == OK
    client("hello", 3)
    assert [client("multi"), client("hgetall", "h")] == [OK, QUEUED]
    assert client("exec") == [Typed("%", [(b"f", b"v")])]


def test_no_client_inherits_the_database_of_a_transaction(start, server, proxy):
    front = start(proxy.url, mode="transparent", database="all")
    with front.connect() as first, front.connect() as second:
        victim = first("client", "id")
        for words in ("multi",), ("select", 5), ("eval", "return 1", 0):
            first(*words)
        proxy.hold(Flow.TRACKED)
        first.send("exec")
        wait_until(lambda: "eval" in server.calls(), "the transaction to run")
        time.sleep(0.1)  # for its reply, which the daemon then holds
        assert second("client", "kill", "id", victim) == 1
        assert second("set", "k", "v") == OK
    assert server("get", "k") == b"v"


def test_nothing_runs_behind_a_command_that_a_hang_up_has_cut_off(client, server):
    client.write(encode("blpop", "empty", 0) + encode("rpush", "list", "x") * 3000)
    wait_for_blocked(server)
    client.socket.shutdown(socket.SHUT_WR)
    assert all(is_error(client.read()) for _ in range(3001))
    assert server("exists", "list") == 0


@pytest.mark.parametrize("mode", MODES)
def test_a_pipeline_may_be_written_whole_before_it_is_read(start, server, mode):
    keys = [b"%099d" % number for number in range(20_000)]
    value = b"v" * 4000
    script = "for i = 0, 19999 do redis.call('set', string.format('%099d', i), ARGV[1]) end"
    assert server("eval", script, 0, value) is None
    with connect(start(server.url, mode=mode)) as client:
        client.write(b"".join(encode("get", key) for key in keys))
        assert all(client.read() == value for _ in keys)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("first", [("get", "absent"), ("del", "absent")], ids=["miss", "write"])
def test_unread_replies_do_not_pile_up_in_the_daemon(start, server, mode, first):
    front = start(server.url, mode=mode)
    value = b"v" * MIB
    assert server("set", "big", value) == OK
    with connect(front) as client, front.connect() as admin:
        assert client("get", "big") == value
        own = client("client", "id")

        def unsent():
            line = admin("client", "list", "id", own).decode()
            return int(dict(field.split("=") for field in line.split())["omem"])

        client.write(encode(*first) + encode("get", "big") * 100)
        wait_until(lambda: unsent() > 24 * MIB, "the client to be backed up")
        time.sleep(0.3)
        assert unsent() < 40 * MIB
        assert not client.read()
        assert all(client.read() == value for _ in range(100))


def test_an_upstream_that_cannot_save_stays_linked(start, server):
    front = start(server.url, mode="transparent")
    assert server("set", "k", "v") == OK
    (server.folder / "dump.rdb").mkdir()
    server.ok("config", "set", "save", "3600 1")
    server("bgsave")
    wait_until(lambda: is_error(server("ping"), "MISCONF"), "the save to fail")
    wait_for_proof(front.daemon)
    with connect(front) as client:
        assert client("get", "k") == b"v"
        assert client("subscribe", "c") == [b"subscribe", b"c", 1]
        assert client("unsubscribe") == [b"unsubscribe", b"c", 0]
    assert link_count(front.daemon, "connects") == 1


def test_a_script_that_forges_a_redirection_runs_once(start_daemon, scratch, cluster):
    cache = Cache(start_daemon, scratch, cluster.nodes[0].url, mode="transparent")
    script = "redis.call('incr', KEYS[1]) return redis.error_reply(ARGV[1])"
    for runs, node in enumerate(cluster.masters(), 1):
        forged = f"MOVED {slot_of('n')} 127.0.0.1:{node.port}"
        assert is_error(cache("eval", script, 1, "n", forged), "MOVED")
        assert cluster("get", "n") == b"%d" % runs


def test_a_copy_of_the_last_daemons_does_not_hide_a_new_one(start_daemon, scratch, cluster):
    owner = cluster.owner(slot_of("k"))
    cache = Cache(start_daemon, scratch, owner.url)
    assert cluster("set", "k", "expires", "px", 1000) == OK
    cache.wait_for_copy("k", b"expires")
    cache.daemon.kill()
    owner.pause()
    cache.daemon.start()
    wait_until(lambda: cache("dbsize") == 0, "the copy to expire")
    owner.resume()
    make_copy(cache.daemon, owner, "k")

    [tracking] = owner.connections(tracking=True)
    with owner.connect() as other:
        other("multi")
        other("client", "kill", "id", tracking)
        other("set", "k", "new")
        assert other("exec") == [1, OK]
    wait_until(lambda: cache("get", "k") == b"new", "the copy to go")


def test_a_script_follows_a_slot_to_a_master_that_has_none(start_daemon, scratch, cluster):
    cache = Cache(start_daemon, scratch, cluster.nodes[0].url, mode="transparent")
    slot, newcomer = slot_of("n"), cluster.spares[0]
    home = cluster.owner(slot)
    cluster.begin_move(slot, newcomer)
    try:
        assert cache("eval", "return redis.call('incr', KEYS[1])", 1, "n") == 1
        assert newcomer("cluster", "countkeysinslot", slot) == 1
    finally:
        cluster.finish_move(slot, newcomer)
        cluster.move(slot, home)


def test_clients_of_a_hung_master_learn_that_it_was_replaced(start_daemon, scratch):
    with Cluster(scratch, masters=2, spares=1) as cluster:
        hung, other, heir = cluster.nodes
        cluster.replicate(heir, hung)
        assert cluster.owner(slot_of("b")) is hung
        cache = Cache(start_daemon, scratch, other.url, max_stale="1s", mode="transparent")
        with connect(cache.front) as popper, connect(cache.front) as subscriber:
            assert subscriber("ssubscribe", "b") == [b"ssubscribe", b"b", 1]
            popper.send("blpop", "b", 0)
            wait_for_blocked(hung)
            hung.pause()
            heir.ok("cluster", "failover", "takeover")
            assert is_error(popper.read(), "did not confirm")
            with pytest.raises(EOFError):
                subscriber.read()


def test_a_stop_does_not_wait_for_a_blocked_pipeline(front, client, server):
    client.write(encode("blpop", "q", 0) + encode("llen", "q"))
    wait_for_blocked(server)
    assert front.daemon.stop() == 0
    assert "abandoned" not in front.daemon.log()
    assert is_error(client.read())
