"""A script that passes a limit leaves nothing behind, and none can reach beyond its sandbox."""

import pytest

from tests.support.redis_front import OK, encode, is_error, start_front

WRITES = """
    redis.call('set', 'new', 1)
    redis.call('incr', 'counter')
    redis.call('del', 'deleted')
    redis.call('expire', 'counter', 1000)
    redis.call('select', 1)
    redis.call('set', 'elsewhere', 1)
"""
SPIN = "local function spin() while true do end end "

# Each would run for minutes or hours.
SLOW = [
    SPIN + "spin()",
    SPIN + "while true do pcall(spin) end",
    SPIN + "xpcall(spin, spin)",
    SPIN + "while true do coroutine.resume(coroutine.create(spin)) end",
    "while true do redis.pcall('get', 'counter') end",
    "return ('a'):rep(100):find(('a*'):rep(20) .. 'b')",
    "local s = ('a'):rep(2e7) return s:find(s:sub(1e7) .. 'b', 1, true)",
    "local a = ('\\0'):rep(4e6) local b = a .. 'b' while a < b do end",
    "for i = 1, 100 do table.insert({}, -2^31, 1) end",
    "local t = {} for i = 1, 60 do t = {t, t} end return t",
    *(
        f"local t = {{('0'):rep(1e7)}} for i = 2, 7000 do t[i] = t[1] end {call}unpack(t))"
        for call in ("math.max(", "bit.bor(", "string.char(", "('%d'):rep(7000):format(")
    ),
    "loadstring('return a' .. (' and a'):rep(2e6))",
]
LARGE = [
    "return ('x'):rep(2^40)",
    "local t = {} for i = 1, 1e9 do t[i] = {i} end",
    "local s = 'x' while true do pcall(function() s = s .. s end) end",
    "local t = {('x'):rep(1000)} for i = 1, 60 do t = {t, t} end return cjson.encode(t)",
    "local s = ('x'):rep(1e5) for i = 1, 1e9 do redis.pcall('set', i, s) end",
    "redis.call('set', 'big', ('x'):rep(1e6)) "
    "local keys = {} for i = 1, 100 do keys[i] = 'big' end redis.pcall('mget', unpack(keys))",
]


@pytest.fixture
def front(start_daemon, scratch):
    return start_front(start_daemon, scratch, "--maxmemory", "64mb")


@pytest.fixture
def client(front):
    with front.connect() as connected:
        assert connected("mset", "counter", 5, "deleted", "still here") == OK
        yield connected


def assert_nothing_applied(client):
    assert client("mget", "new", "counter", "deleted") == [None, b"5", b"still here"]
    assert client("ttl", "counter") == -1
    assert list(client.info("keyspace")) == ["db0"]
    assert client("dbsize") == 2


@pytest.mark.parametrize(
    ("settings", "scripts"),
    [
        (("script-time-limit", "100ms"), SLOW),
        (("script-memory-limit", "4mb", "script-time-limit", "20s"), LARGE),
    ],
    ids=["time", "memory"],
)
def test_a_limit_stops_a_script_with_nothing_applied(front, client, settings, scripts):
    assert client("config", "set", *settings) == OK
    for script in scripts:
        reply = client("eval", WRITES + script, 0)
        assert is_error(reply, f"passed {settings[0]}"), script
        assert_nothing_applied(client)
        assert client("eval", "return redis.call('get', 'counter')", 0) == b"5"
    assert front.daemon.ok("get", "counter").strip() == b"5"


def test_a_stopped_script_is_not_in_the_journal(start_daemon, scratch):
    flags = ("--persistence", "journal", "--appendfsync", "always", "--script-time-limit", "50ms")
    front = start_front(start_daemon, scratch, *flags)
    with front.connect() as client:
        assert client("set", "counter", 5) == OK
        assert is_error(client("eval", WRITES + SPIN + "spin()", 0), "script-time-limit")
        assert client("set", "deleted", "still here") == OK
    front.daemon.reboot()
    with front.connect() as client:
        assert_nothing_applied(client)


def test_a_stopped_script_leaves_the_rest_of_a_transaction(client):
    assert client("config", "set", "script-time-limit", "50ms") == OK
    client("multi")
    client("set", "counter", 4)
    client("eval", WRITES + "local t = {} for i = 1, 60 do t = {t, t} end return t", 0)
    client("incr", "counter")
    before, stopped, after = client("exec")
    assert (before, after) == (OK, 5)
    assert is_error(stopped, "script-time-limit")
    assert_nothing_applied(client)


def test_garbage_does_not_count(client):
    assert client("config", "set", "script-memory-limit", "1mb", "script-time-limit", "20s") == OK
    script = "local n = 0 for i = 1, 500 do n = n + #('x'):rep(1e5 + i) end return n > 5e7"
    assert client("eval", script, 0) == 1


def test_a_script_cannot_reach_files_or_change_what_the_next_one_sees(client, scratch):
    path = scratch / "script.lua"
    path.write_text("return 'read'")
    for script, problem in [
        ("return dofile(ARGV[1])", "nonexistent global variable 'dofile'"),
        ("return loadfile(ARGV[1])()", "nonexistent global variable 'loadfile'"),
        ("return io.open(ARGV[1]):read()", "nonexistent global variable 'io'"),
        ("return os.remove(ARGV[1])", "nonexistent global variable 'os'"),
        ("return package.path", "nonexistent global variable 'package'"),
        ("return debug.getregistry()", "nonexistent global variable 'debug'"),
        ("return newproxy(true)", "nonexistent global variable 'newproxy'"),
        ("getfenv(0).left = 1", "nonexistent global variable 'getfenv'"),
        ("return string.dump(function() end)", "attempt to call field 'dump'"),
        ("assert(loadstring('\\27LuaQ'))", "unexpected symbol"),
        ("rawset(_G, 'left', 1)", "readonly table"),
        ("rawset(redis, 'call', type)", "readonly table"),
        ("getmetatable('').__index.len = type", "readonly table"),
    ]:
        assert is_error(client("eval", script, 0, str(path)), problem), script
    probe = "return {rawget(_G, 'left') == nil, ('abc'):len(), redis.call('get', 'counter')}"
    assert client("eval", probe, 0) == [1, 3, b"5"]


def test_the_cache_is_bounded_and_keeps_loaded_scripts_longest(client):
    loaded = client("script", "load", "return 'loaded'")
    digest = "return redis.sha1hex(ARGV[1])"
    first, last = (client("eval", digest, 0, f"return {n}") for n in (0, 10_499))
    for start in range(0, 10_500, 500):
        numbers = range(start, start + 500)
        client.write(b"".join(encode("eval", f"return {n}", 0) for n in numbers))
        assert [client.read() for _ in numbers] == list(numbers)
    assert client("script", "exists", loaded, first, last) == [1, 0, 1]
    assert is_error(client("evalsha", first, 0), "NOSCRIPT")


def test_a_restart_forgets_the_scripts(front, client):
    sha = client("script", "load", "return 1")
    front.daemon.restart()
    with front.connect() as again:
        assert is_error(again("evalsha", sha, 0), "NOSCRIPT")


def test_a_script_cannot_forge_or_flood_the_log(front, client):
    script = "for i = 1, 1000 do redis.log(redis.LOG_WARNING, 'one\\nforged') end"
    assert client("eval", script, 0) is None
    lines = [line for line in front.daemon.log().splitlines() if "forged" in line]
    assert len(lines) == 100
    assert all(line.endswith('A script says "one\\nforged"') for line in lines)
