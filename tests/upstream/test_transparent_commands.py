"""Which commands a transparent near cache forwards, answers itself and refuses."""

import pytest

from tests.commands.differential import elements
from tests.support.programs import wait_until
from tests.support.redis_front import OK, PONG, QUEUED, encode, is_error, status
from tests.support.transparent import near_cache, words_of
from tests.support.upstreams import Server

protocols = pytest.mark.parametrize("protocol", [2, 3])

# ---- Forwarded ----

NOT_LARDERS = """
    xadd x 1-1 f v; xadd x 2-1 f w; xadd x 1-1 f v; xrange x - +; xread streams x 1; type x
    xread streams x 9; xgroup create x g 0; xreadgroup group g c count 1 streams x >; xack x g 1-1
    xinfo groups x; get x; mget x; exists x; strlen x; hget x f; object encoding x
    get b; setbit b 9 1; get b; bitfield b incrby u8 0 65; get b; bitcount b
    get o; bitop not o b; get o; pfadd p a b; get p; pfadd p c; get p; pfcount p
    geoadd g 13.36 38.11 a 15.08 37.50 b; geodist g a b km; geopos g a none; zscore g a
    rpush l 3 1 2; sort l desc; set sorted v; get sorted; sort l store sorted; get sorted
    mset s ohmytext t mynewtext; lcs s t idx; dump s; object refcount s; memory usage s; wait 0 0
    junk; junk a b; object junk; xadd x; command count; command info get junk; command docs get
    command getkeys xread streams a b 0 0; script load return; script exists 0; function list
"""


@protocols
def test_commands_that_larder_lacks_get_the_upstreams_replies(
    near, connect, scratch, program, protocol
):
    with Server(scratch, program=program) as reference:
        ours, theirs = connect(near, protocol), connect(reference, protocol)
        for words in words_of(NOT_LARDERS):
            assert ours(*words) == theirs(*words), words


def test_a_command_that_nobody_has_heard_of_is_forwarded_and_its_write_is_seen(
    start_daemon, scratch, program, connect
):
    with near_cache(start_daemon, scratch, program, "--rename-command", "incr", "bump") as near:
        writer, reader = connect(near), connect(near)
        for number in range(1, 100):
            assert writer("bump", "k") == number
            assert reader("get", "k") == b"%d" % number


def test_info_and_time_are_the_upstreams_but_for_the_links_section(near, connect):
    client = connect(near)
    near.server("mset", "a", 1, "b", 2)
    assert client.info()["run_id"] == near.server.info("server")["run_id"]
    assert client.info("keyspace")["db0"].startswith("keys=2,")
    assert b"link=up" in client("info", "upstream")
    assert connect(near, 3)("info", "server").marker == "="
    with near.recording() as reached:
        assert len(client("time")) == 2
    assert reached == {"time"}


def test_walks_see_the_upstreams_keys_and_flushes_delete_them(near, connect):
    client, behind = connect(near), connect(near.server)
    keys = sorted(b"key%d" % number for number in range(300))
    for database in (1, 0):
        behind("select", database)
        behind("mset", *(word for key in keys for word in (key, "v")))
    assert client("get", keys[0]) == b"v"
    assert (client("dbsize"), sorted(client("keys", "*"))) == (300, keys)
    assert client("randomkey") in keys
    cursor, found = client("scan", 0)
    while cursor != b"0":
        cursor, more = client("scan", cursor)
        found += more
    assert set(found) == set(keys)

    assert client("flushdb") == OK
    assert (client("get", keys[0]), behind("dbsize")) == (None, 0)
    assert (client("select", 1), client("get", keys[0])) == (OK, b"v")
    assert connect(near)("flushall", "async") == OK
    assert (client("get", keys[0]), near.server.info("keyspace")) == (None, {})


def test_each_client_has_a_connection_of_its_own_in_its_protocol_and_database(near, connect):
    def forwarding():
        clients = near.upstream_clients()
        return sorted((each["resp"], each["db"]) for each in clients if each["cmd"] == "dbsize")

    first, second = connect(near, 2), connect(near, 3)
    second("select", 5)
    assert (first("dbsize"), second("dbsize")) == (0, 0)
    assert forwarding() == [("2", "0"), ("3", "5")]
    first("hello", 3)
    first("select", 7)
    second("reset")
    assert (first("dbsize"), second("dbsize")) == (0, 0)
    wait_until(lambda: forwarding() == [("2", "0"), ("3", "7")], "the connections to follow")


@pytest.mark.parametrize(
    "script", ["hello 3; select 5; dbsize", "watch k", "multi; select 5; exec", "subscribe c"]
)
def test_a_client_inherits_nothing_from_one_that_left(near, connect, script):
    """The daemon may give it the same connection to the upstream."""
    with near.connect() as client:
        for words in words_of(script):
            client(*words)
    client = connect(near)
    wait_until(lambda: len(client("client", "list").splitlines()) == 1, "the first client to go")
    near.server("set", "k", "v")
    assert [client("multi"), client("getdel", "k"), client("lpop", "l")] == [OK, QUEUED, QUEUED]
    assert client("exec") == [b"v", None]


# ---- Pipelines ----


def test_a_pipeline_is_sent_on_without_waiting_for_replies(near, connect):
    def received():
        # What Valkey has parsed ahead is no longer in its buffer, but it counts all input.
        paused = (each for each in near.upstream_clients() if "b" in each["flags"])
        return sum(int(each.get("tot-net-in", each["qbuf"])) for each in paused)

    client, command = connect(near), encode("incr", "n")
    assert near.server("client", "pause", 1_000_000, "write") == OK
    client.write(command * 100)
    wait_until(lambda: received() >= 99 * len(command), "the upstream to have the whole pipeline")
    assert near.server("client", "unpause") == OK
    assert [client.read() for _ in range(100)] == list(range(1, 101))


@protocols
def test_a_pipeline_of_every_kind_of_command_is_answered_in_order(near, connect, protocol):
    client = connect(near, protocol)
    near.server("mset", "copied", "c", *(word for n in range(200) for word in (f"far{n}", n)))
    client("get", "copied")
    refusal = client("save")
    exchanges = []
    for number in range(200):
        text = b"%d" % number
        exchanges += [
            (("set", "k", number), OK),
            (("get", "k"), text),
            (("echo", number), text),
            (("get", "copied"), b"c"),
            (("hset", "h", "f", number), int(number == 0)),
            (("save",), refusal),
            (("hget", "h", "f"), text),
            (("get", f"far{number}"), text),
            (("select", 1), OK),
            (("incr", "k"), number + 1),
            (("select", 0), OK),
            (("mget", "k", "copied"), [text, b"c"]),
        ]
    client.write(b"".join(encode(*words) for words, _ in exchanges))
    assert [(words, client.read()) for words, _ in exchanges] == exchanges


def test_quit_waits_for_the_replies_before_it(near, connect):
    client = connect(near)
    client.write(encode("incr", "n") * 500 + encode("quit") + encode("incr", "n"))
    assert client.input.read() == b"".join(b":%d\r\n" % n for n in range(1, 501)) + b"+OK\r\n"
    assert near.server("get", "n") == b"500"


# ---- Blocking ----


@protocols
@pytest.mark.parametrize(
    ("wait", "wake"),
    [
        ("blpop none q 0", "rpush q a"),
        ("brpoplpush q done 0", "rpush q a"),
        ("bzpopmin q 0", "zadd q 1.5 a"),
        ("xread block 0 streams q $", "xadd q 1-1 f a"),
    ],
)
def test_a_blocked_client_holds_up_only_itself(near, connect, protocol, wait, wake):
    ours, theirs, other = connect(near, protocol), connect(near.server, protocol), connect(near)
    replies = []
    for waiter in (ours, theirs):
        waiter.write(encode(*wait.split()) + encode("get", "meanwhile"))
        near.wait_for_blocked(1)
        assert (other("set", "meanwhile", "v"), other("get", "meanwhile")) == (OK, b"v")
        assert not is_error(other(*wake.split()))
        replies.append([waiter.read(), waiter.read()])
        assert other("flushdb") == OK
    assert replies[0] == replies[1]


@protocols
def test_a_blocking_command_times_out(near, connect, protocol):
    ours, theirs = connect(near, protocol), connect(near.server, protocol)
    assert ours("blpop", "q", 0.01) == theirs("blpop", "q", 0.01)


@pytest.mark.parametrize("behind_it", ["", "ping; incr ran; lpop q"])
def test_a_blocked_client_that_leaves_swallows_no_element(near, connect, behind_it):
    waiter, other = connect(near), connect(near)
    waiter.write(b"".join(encode(*words) for words in words_of(f"blpop q 0; {behind_it}")))
    near.wait_for_blocked(1)
    waiter.close()
    near.wait_for_blocked(0)
    wait_until(lambda: len(other("client", "list").splitlines()) == 1, "the client to go")
    assert other("rpush", "q", "job") == 1
    assert (near.server("lrange", "q", 0, -1), near.server("get", "ran")) == ([b"job"], None)


# ---- Answered by the daemon ----


def test_commands_on_the_connection_need_no_upstream(near, connect):
    near.server.pause()
    client = connect(near)
    assert [client("ping"), client("echo", "x"), client("select", 3)] == [PONG, b"x", OK]
    assert (client("client", "setname", "me"), client("client", "getname")) == (OK, b"me")
    assert b" name=me " in client("client", "list")
    assert is_error(client("auth", "secret"), "without any password")
    assert is_error(client("cluster", "slots")) and client("readonly")
    assert b"link=up" in client("info", "upstream")
    assert (b"proto", 3) in client("hello", 3).value
    assert (client("reset"), client("quit")) == (status("RESET"), OK)


def test_client_commands_do_not_reach_the_upstreams_clients(near, connect):
    client, behind = connect(near), connect(near.server)
    with near.recording() as reached:
        assert client("client", "kill", "type", "normal") == 0
        for words in words_of("client pause 1; client unpause; client unblock 1; cluster info"):
            client(*words)
    assert (reached, behind("ping")) == (set(), PONG)


# ---- Refused ----

ADMINISTERING = """
    config get maxmemory; CONFIG SET maxmemory 1; config resetstat; config rewrite; slowlog get
    slowlog reset; save; bgsave; bgrewriteaof; lastsave; shutdown nosave; debug sleep 0
    replicaof no one; slaveof no one; failover abort; acl whoami; acl setuser other on; monitor
    migrate 127.0.0.1 {port} k 1 1; module list; sync; psync ? -1; replconf ack 0; script kill
    Script Debug no; latency reset
"""


def test_commands_that_administer_are_never_forwarded(near, connect):
    client = connect(near)
    with near.recording() as reached:
        for words in words_of(ADMINISTERING.format(port=near.server.port)):
            assert is_error(client(*words), "administers"), words
    assert reached == set()


def test_nor_are_they_inside_a_transaction_which_they_abort(near, connect):
    client = connect(near)
    with near.recording() as reached:
        for words in words_of(ADMINISTERING.format(port=near.server.port)):
            assert (client("multi"), client("set", "k", "v")) == (OK, QUEUED)
            assert is_error(client(*words), "administers"), words
            assert is_error(client("exec"), "EXECABORT"), words
    assert reached <= {"multi", "discard", "unwatch"}


def test_nor_is_anything_that_the_upstream_flags_as_admin(near, connect):
    client = connect(near)
    rows = [each for row in near.server("command") for each in (row, *elements(row[9]))]
    flagged = [(row[0].split(b"|"), abs(row[1])) for row in rows if status("admin") in row[2]]
    assert len(flagged) > 30
    with near.recording() as reached:
        for name, arity in flagged:
            reply = client(*name, *["x"] * (arity - len(name)))
            assert name[0] in (b"client", b"cluster") or is_error(reply, "administers"), name
    assert reached == set()


def test_larder_cli_still_configures_the_daemon(near):
    near.daemon.ok("config", "set", "maxmemory-samples", 9)
    assert near.daemon.ok("config", "get", "maxmemory-samples").split()[-1] == b"9"
    assert near.server("config", "get", "maxmemory-samples")[1] == b"5"


# ---- Across databases ----


def test_keys_cross_databases_when_all_are_mapped(near, connect):
    client, readers = connect(near), [connect(near) for _ in range(3)]
    for database, reader in enumerate(readers):
        reader("select", database)

    def seen():
        return [reader("get", "k") for reader in readers]

    assert (client("set", "k", "v"), seen()) == (OK, [b"v", None, None])
    assert (client("copy", "k", "k", "db", 1), seen()) == (1, [b"v", b"v", None])
    assert (client("move", "k", 2), seen()) == (1, [None, b"v", b"v"])
    assert (readers[1]("set", "k", "w"), seen()) == (OK, [None, b"w", b"v"])
    # The upstream sends no invalidation for this one.
    assert (client("swapdb", 1, 2), seen()) == (OK, [None, b"v", b"w"])
    for words in words_of("multi; swapdb 0 2; exec"):
        client(*words)
    assert seen() == [b"w", b"v", None]
    assert near.server("get", "k") == b"w"


def test_one_mapped_database_is_kept_apart_from_the_others(start_daemon, scratch, program, connect):
    with near_cache(start_daemon, scratch, program, path="/3", database=1) as near:
        client, behind = connect(near), connect(near.server)
        behind("set", "k", "another program's")
        behind("select", 3)
        assert client("set", "k", "local") == OK
        assert (client("select", 1), client("set", "k", "far")) == (OK, OK)
        with near.recording() as reached:
            for words in words_of("move k 0; move k 3; copy k l db 0; swapdb 1 0; swapdb 0 1"):
                assert is_error(client(*words)), words
            assert client("multi") == OK
            assert is_error(client("select", 0))
            assert is_error(client("exec"), "EXECABORT")
        assert reached <= {"multi", "discard", "unwatch"}
        assert (client("copy", "k", "l"), behind("mget", "k", "l")) == (1, [b"far", b"far"])
        assert (client("flushdb"), behind("dbsize")) == (OK, 0)
        assert near.server("get", "k") == b"another program's"
        assert (client("select", 0), client("get", "k")) == (OK, b"local")
        assert is_error(client("move", "k", 1))
