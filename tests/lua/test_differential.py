"""Sends the same Lua scripts to redis-server and larderd, and compares replies and keys.

LARDER_SEEDS=1000 tries more seeds than the usual few.
"""

import hashlib
import os
import random
import re

import pytest

from tests.commands.differential import every_way, every_way_with, servers_fixture  # noqa: F401
from tests.commands.test_differential import DATA, WORDS, Generator, normalise
from tests.support.redis_front import OK, Client, Typed, as_bytes, is_error

SEEDS = range(int(os.environ.get("LARDER_SEEDS", 4)))


class ScriptClient(Client):
    """Also reads the types of RESP3 that only a script gives."""

    def read(self):
        if self.input.peek(1)[:1] not in (b",", b"#", b"("):
            return super().read()
        line = self.input.readline().decode("latin-1")
        return Typed(line[0], line[1:-2])


class Both:
    """both("get", "k") asks each server, checks that they agree, and returns the reply."""

    def __init__(self, theirs, ours):
        self.theirs, self.ours = theirs, ours

    def __call__(self, *words, adjust=lambda reply: reply):
        expected = self.theirs(*words)
        assert adjust(self.ours(*words)) == adjust(expected), words
        return expected

    def eval(self, script, *rest, **options):
        return self("eval", script, *(rest or [0]), **options)

    def compare_keys(self):
        for database in (15, 1, 0):
            self("select", database)
            keys = self("keys", "*", adjust=lambda keys: sorted(keys))
            for key in keys:
                self("get", key)
                self("pttl", key, adjust=lambda left: left > 0)


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def both(request, servers):
    with ScriptClient(servers.redis) as theirs, ScriptClient(servers.larder) as ours:
        for client in (theirs, ours):
            assert not is_error(client("hello", request.param))
        pair = Both(theirs, ours)
        yield pair
        pair.compare_keys()


def lines(text):
    """A line that is indented further continues the one before."""
    return re.split(r"\n    (?! )", text.rstrip())[1:]


def sha1(script):
    return hashlib.sha1(as_bytes(script)).hexdigest()


# ---- Fixed scripts ----

RETURNED_VALUES = r"""
    return
    return nil, 1
    return {true, false, 1, -3.9, 2^53, 'a\0b', '', {}, {{}}, type, cjson.null}
    return {1, 2, nil, 4, x = 5}
    redis.setresp(3) return {true, false, {true}}
    redis.setresp(3) return false
    return {{ok = 'fine'}, {err = 'BAD thing'}, {ok = 1}, {err = 1}, {ok = 'a', err = 'b'}}
    return {{ok = 'a\r\nb\0c'}, {err = 'a\r\nb\0c'}, {err = 'a\n'}, {err = ''}, {ok = ''}}
    return {{err = '-X y'}, {err = '\nX y'}, {ok = 'x\n'}}
    return {{double = 0.1}, {double = 3}, {double = 1/0}, {double = -1/0}, {double = '1'}}
    return {{double = 1e14}, {double = 1e17}, {double = 1e-7}, {double = -123456789012345678}}
    return {{big_number = '123456789012345678901234567890'}, {big_number = '1\n'}, {big_number = 1}}
    return {verbatim_string = {format = 'txt', string = 'a\nb'}}
    return {{verbatim_string = {format = 'm', string = ''}}, {verbatim_string = {format = 'txt'}}}
    return {verbatim_string = {format = 'markdown', string = 'x'}}
    return {{map = {a = 1}}, {map = {5, {map = {}}}}, {set = {a = 1}}, {set = {}}, {map = 1}}
    return setmetatable({}, {__index = function() return 'x' end})
    local t = {} for i = 1, 200 do t = {t} end return t
    return {KEYS, ARGV, #KEYS, type(ARGV[1])}
"""

ERRORS = r"""
    return +
    return 'unfinished
    error()
    error('text')
    error('text', 0)
    error('a\nb\0c')
    error(12)
    error(true)
    error({err = 'MY text'})
    error({err = 5})
    error(redis.error_reply('MY text'))
    assert(false)
    assert(nil, 'why')
    local t
        return t.x
    local function f()
        return 1 + {} end
        return (f())
    local function f() return 1 + f() end return f()
    return loadstring('error("inner")')()
    return loadstring('\n\nreturn x', '=name')()
    return coroutine.yield()
    return {pcall(error, {1})}
    return {pcall(error, {err = 'MY text'})}
    return {pcall(function(...) return ... end, 1, 2)}
    return {xpcall(function() redis.call('incr') end, function(e) return e.err end)}
    return {redis.error_reply('one'), redis.error_reply('TWO words'), redis.error_reply('')}
    return {redis.error_reply('-X y\r\n'), redis.error_reply('-X'), redis.error_reply('X \ny')}
    return {redis.error_reply(1), redis.error_reply(), redis.status_reply({})}
    return redis.status_reply('FINE')
    x = 1
    return x
    return _G[1]
    return _G[true]
    function f() end
    redis.call = nil
    string.x = 1
    cjson.encode = 1
    getmetatable('').__index = 1
    rawset(_G, 'x', 1)
    setmetatable(_G, {})
    setmetatable(math, nil)
    table.insert(table, 1)
    return os
    return io
    return debug
    return package
    return require
    return loadfile
    return dofile
    return print
"""

REDIS_LIBRARY = r"""
    return redis.call()
    return redis.pcall()
    return redis.call('get', {})
    return redis.pcall('get', nil)
    return redis.call('junk')
    return redis.pcall('junk', 1)
    return redis.call('get')
    return redis.call('object', 'junk')
    return redis.call('set', 'a', 1, 'junk')
    return {pcall(redis.call, 'set', 'a', 1, 'junk')}
    local e = redis.pcall('incrby', 'a', 'x') return {type(e), e.err}
    local r = {} for i, n in ipairs{1e15, 1767225600123, 2^53, 1e17, 0.1, -1.5, 1e-9, 1/0} do
        r[i] = redis.call('echo', n) end return r
    return {redis.call('set', 'a', 1).ok, redis.call('get', 'none') == false, redis.call('PING')}
    redis.setresp(3) return {redis.call('get', 'none') == nil, redis.call('mget', 'a', 'none', 'a')}
    return {redis.call('mget', 'a', 'none', 'a'), redis.call('incrbyfloat', 'a', 0.5)}
    return #redis.call('time')
    return redis.call('publish', 'channel', 'message')
    redis.call('set', 'kept', 1) redis.call('incr', 'kept') error('after writing')
    redis.call('set', 'kept too', 'x') redis.call('incr', 'kept too') redis.call('del', 'kept')
    redis.call('select', 1) redis.call('set', 'in one', 1) return redis.call('dbsize')
    return redis.call('exists', 'in one')
    return redis.call('select', 99)
    redis.call('set', 'brief', 1, 'px', 1) for i = 1, 1e6 do end return redis.call('del', 'brief')
    return {redis.sha1hex(''), redis.sha1hex(12), redis.sha1hex({}), redis.sha1hex(('x'):rep(9999))}
    return redis.sha1hex()
    return redis.log(redis.LOG_DEBUG, 'a', 1, {})
    return redis.log(1)
    return redis.log('a', 'b')
    return redis.log(4, 'b')
    return redis.setresp()
    return redis.setresp(4)
    return {redis.replicate_commands(), redis.set_repl(redis.REPL_ALL)}
    return redis.set_repl()
    return redis.set_repl(4)
    return {redis.LOG_DEBUG, redis.LOG_VERBOSE, redis.LOG_NOTICE, redis.LOG_WARNING}
    return {redis.REPL_NONE, redis.REPL_AOF, redis.REPL_SLAVE, redis.REPL_REPLICA, redis.REPL_ALL}
"""

LUA_LIBRARIES = r"""
    return {_VERSION, rawget(_G, 'nothing') == nil, rawget(_G, 'type') == type, _G._G == _G}
    local n = 0 for _ in pairs(math) do n = n + 1 end return {n, type(getmetatable(math))}
    return {getmetatable('').__index == string, pairs({}) ~= nil, next({}) == nil, next({5})}
    return {select('#', unpack({1, nil, 3}, 1, 3)), unpack({1, 2, 3}, 2)}
    return {unpack({}, 1, 9000)}
    return {loadstring('return 1 + ...')(2), select(2, loadstring('+'))}
    local parts = ('return 12'):gmatch('.') return load(parts)()
    math.randomseed(7) return {math.random(100), math.random(-5, 5), tostring(math.random())}
    return math.random(0)
    return math.random(2, 1)
    return math.random(1, 2, 3)
    return {('%5.2f %d %s %q %x'):format(1.234, 2^40, 1e15, 'a\n', 255), 1e15 .. '', 0.1 .. ''}
    local t = {3, 1, 2} table.sort(t) return t
    local t = {'a', 'c', 'b'} table.sort(t, function(a, b) return a > b end) return t
    table.sort({1, 'a'})
    table.sort({1, 2}, 3)
    return {bit.tohex(-1), bit.tohex(255, -4), bit.band(6, 3), bit.lshift(1, 31), bit.bswap(1)}
    return bit.tohex(1, 'x')
    local next = coroutine.wrap(function(a) return coroutine.yield(a + 1, 5) * 2 end)
        return {{next(1)}, next(4), pcall(next)}
    return coroutine.wrap(function() error('inside') end)()
    return coroutine.wrap(function() return redis.call('echo', 'x') end)()
    local c = coroutine.create(function() error({1}) end)
        return {{coroutine.resume(c)}, coroutine.status(c), {coroutine.resume(c)}}
    return coroutine.wrap(1)
    return coroutine.resume(1)
    return {type(collectgarbage('count')), collectgarbage(), type(gcinfo())}
    return collectgarbage('junk')
    return cjson.encode({1, 'a', {}, {x = {true, false, cjson.null}}, 1e15, 2^53, 0.1, -1e-7})
    local s = '' for i = 0, 255 do s = s .. string.char(i) end
        return {cjson.encode(s), cjson.decode(cjson.encode(s)) == s}
    return {cjson.encode({[3] = 1}), cjson.encode({[0] = 1}), cjson.encode({[1.5] = 1})}
    return cjson.encode({[20] = 1})
    return cjson.encode({[true] = 1})
    return cjson.encode({type})
    return cjson.encode(1/0)
    return cjson.encode()
    return cjson.decode('1', 2)
    return cjson.decode({})
    local t = {} t[1] = t return cjson.encode(t)
    return cjson.decode(('['):rep(1001))
    return cjson.decode('"\\u00e9\\u20ac\\ud83d\\ude00\\u0000"')
    local j = cjson.new() return {{j.encode_sparse_array(true)}, j.encode({[20] = 1})}
    local j = cjson.new() return {j.encode_number_precision(3), j.encode({1 / 3, 12345})}
    local j = cjson.new() return {j.encode_invalid_numbers('null'), j.encode({1/0})}
    local j = cjson.new() return {j.encode_invalid_numbers(true), j.encode({1/0, -1/0})}
    local j = cjson.new() j.decode_invalid_numbers('off')
        return {{pcall(j.decode, '0x1')}, {pcall(j.decode, 'nan')}, {pcall(j.decode, '+1')}}
    local j = cjson.new() j.encode_max_depth(1) return j.encode({{}})
    local j = cjson.new() j.decode_max_depth(1) return j.decode('[ {}]')
    return cjson.encode_number_precision(15)
    return cjson.encode_keep_buffer(true, 1)
"""


@pytest.mark.parametrize(
    "scripts",
    [RETURNED_VALUES, ERRORS, REDIS_LIBRARY, LUA_LIBRARIES],
    ids=["returned values", "errors", "redis library", "lua libraries"],
)
@every_way
def test_fixed_scripts(both, scripts):
    for script in lines(scripts):
        both.eval(script, 1, "key", "first", b"\0\xff")


@every_way
def test_first_lines(both):
    for first in """
        #!lua; #!lua flags=; #!lua  flags=no-writes; #!lua flags=allow-oom,allow-stale,no-cluster
        #!lua flags=allow-cross-slot-keys flags=no-writes; #!lua flags=junk; #!lua flags=no-writes,
        #!lua name=x; #!python; #! lua; #lua
    """.strip().replace("\n", ";").split(";"):
        for command in ("eval", "eval_ro"):
            for body in ("return redis.call('get', 'a')", "redis.call('incr', 'a')", "error('x')"):
                both(command, f"{first.strip()}\n{body}", 0)
    both.eval("#!lua")


@every_way
def test_the_commands_that_run_and_keep_scripts(both, servers):
    read, write = "return {KEYS, ARGV, redis.call('get', 'a')}", "return redis.call('incr', 'a')"
    for script in (read, write):
        both("evalsha", sha1(script), 0)
        both("evalsha_ro", sha1(script), 0)
        assert both("script", "load", script) == sha1(script).encode()
        for rest in ([0], [1, "k"], [1, "k", "v"], [2, "k"], [-1], ["x"], ["1.0", "k"], []):
            for name in ("eval", "eval_ro"):
                both(name, script, *rest)
            for name in ("evalsha", "evalsha_ro"):
                both(name, sha1(script), *rest)
    both("evalsha", sha1(read).upper(), 0)
    both("evalsha", "short", 0)
    both("evalsha", "short", "x")
    both("evalsha", "0" * 40, "x")
    both("eval_ro", "return redis.pcall('del', 'a')", 0)
    both.eval("return 'by eval'")
    known = (sha1(read), sha1("return 'by eval'"), "0" * 40, "")
    for words in (["load", "+"], ["load"], ["exists"], ["junk"], [], ["flush", "junk"]):
        both("script", *words)
    if not servers.near:
        both("script", "kill")
    for mode in ([], ["sync"], ["ASYNC"]):
        both("script", "exists", *known)
        assert both("script", "flush", *mode) == OK
        both("evalsha", sha1(read), 0)
        both("script", "load", read)
    both("flushall")
    assert both("script", "exists", sha1(read)) == [1]


@every_way
def test_commands_that_scripts_may_not_run(both):
    for command in """
        multi; exec; discard; watch a; unwatch; subscribe a; psubscribe a; unsubscribe; eval x 0
        evalsha x 0; script flush; hello; auth x; reset; quit; client id; config get hz; save
    """.replace("\n", ";").strip("; ").split(";"):
        both.eval("return redis.call(unpack(ARGV))", 0, *command.split())


@every_way
def test_scripts_in_a_transaction(both):
    both("multi")
    both("set", "a", 1)
    both.eval("return redis.call('incr', KEYS[1])", 1, "a")
    both.eval("redis.call('incr', 'a') error('midway')")
    both.eval("redis.call('select', 1) return redis.call('set', 'b', 1)")
    both.eval("return +")
    both("evalsha", sha1("return 5"), 0)
    both("script", "load", "return 5")
    both("evalsha", sha1("return 5"), 0)
    both("get", "a")
    assert both("exec")[-1] == b"3"

    both("watch", "a")
    both.eval("return redis.call('incr', 'a')")
    both("multi")
    both("exec")


# ---- Random scripts ----


def literal(text):
    return "'" + "".join(f"\\{byte:03}" for byte in as_bytes(text)) + "'"


class Expressions:
    """Calls of the functions that Larder has its own versions of."""

    PATTERN_PARTS = r"""
        a a b . . %a %d %s %W %z %% %. [ab] [^a] [a-c1] [%d%]] []] [a-] [^%s] * * + + - ? ( ( ) ) ()
        (a*) (.) (.-) %1 %2 %0 %b() %bab %f[%w] %f[^a] %f %b ^ $ % [ ]
    """.split()
    JSON_PARTS = r"""
        { } [ [ ] ] : , , "a" "b": "\n\/" "\u00e9" "\ud83d\ude00" "\ud83d" "\udc00" "\u12" "\q" "
        1 -2.5 1e3 01 0x1f +1 - . 1e999 -inf Infinity true false null nul TRUE {"k":[1,{}]} [1,2] \
    """.split() + [" ", "\n", "\0"]

    def __init__(self, seed):
        self.random = random.Random(seed)

    def text(self, parts, most):
        return literal("".join(self.random.choices(parts, k=self.random.randrange(most + 1))))

    def value(self, depth=0):
        kinds = ["nil", "true", "false", "0", "-7", "2.5", "1e15", "''", "'a/\\n'", "cjson.null"]
        if depth < 3 and self.random.random() < 0.5:
            size = self.random.randrange(4)
            key = self.random.choice(["ok", "err", "double", "map", "set", "k", "[2]", "[30]"])
            items = ", ".join(self.value(depth + 1) for _ in range(size))
            return "{%s}" % self.random.choice([items, f"{key} = {self.value(depth + 1)}"])
        return self.random.choice(kinds)

    def draw(self):
        choice = self.random.choice
        subject = self.text([*"aaabb1 ().%]^", "\0"], 10)
        pattern = self.text([*self.PATTERN_PARTS, "\0"], 5)
        index, other = (choice(["nil", 0, 1, 2, 3, 5, -1, -3, 20, -20, "'2'"]) for _ in range(2))
        replacement = choice(
            [
                self.text(["x", "%0", "%1", "%2", "%%", "%"], 3),
                choice(["{a = 1, b = true, [1] = 'one'}", "string.upper", "nil", "7"]),
                "function(...) return select('#', ...) > 1 and table.concat({...}, '|') end",
            ]
        )
        row = choice(["{}", "{'a'}", "{'a', 2, 'c'}", "{1, {}, 3, 4}"])
        return choice(
            [
                f"string.find({subject}, {pattern}, {index})",
                f"string.find({subject}, {self.text('ab.', 2)}, {index}, true)",
                f"string.match({subject}, {pattern}, {index})",
                f"string.gsub({subject}, {pattern}, {replacement}, {index})",
                f"string.gsub({subject}, {pattern}, {replacement})",
                f"all_matches({subject}, {pattern})",
                f"string.rep({subject}, {index})",
                f"table.concat({row}, {choice(['nil', subject])}, {index}, {other})",
                f"changed({row}, table.insert, {index}, 'new')",
                f"changed({row}, table.{choice(['insert', 'remove'])}, {index})",
                f"unpack({row}, {index}, {other})",
                f"cjson.encode({self.value()})",
                f"cjson.encode(cjson.decode({self.text(self.JSON_PARTS, 5)}))",
                self.value(),
            ]
        )

    def script(self):
        return f"""
            local function all_matches(subject, pattern)
              local found = {{}}
              for a, b in string.gmatch(subject, pattern) do found[#found + 1] = {{a, b}} end
              return found
            end
            local function changed(t, change, ...)
              local results = {{change(t, ...)}}
              for i = -21, 21 do results[#results + 1] = t[i] and {{i, t[i]}} end
              return results
            end
            redis.setresp({self.random.choice([2, 3])})
            return {{{self.draw()}}}"""


@every_way_with("seed", SEEDS, SEEDS[::4])
def test_random_calls_of_the_libraries(both, seed):
    expressions = Expressions(seed)
    for _ in range(1500):
        both.eval(expressions.script())


@every_way_with("seed", SEEDS, SEEDS[::4])
def test_random_commands_from_scripts(both, servers, seed):
    generator = Generator(seed)
    choice = generator.random.choice
    # A script's SWAPDB sends no invalidation, so a near cache learns of it only later.
    forms = DATA.replace("; swapdb DB DB", "") if servers.near else DATA
    for _ in range(300):
        commands = [
            [as_bytes(word) for word in generator.expand(forms)] for _ in range(choice([1, 2, 4]))
        ]
        # Each reply is put in a list of its own, where a nil does not hide those after it.
        calls = ", ".join(
            f"{{redis.{choice(['call', 'pcall', 'pcall'])}({', '.join(map(literal, words))})}}"
            for words in commands
        )

        def adjust(replies, commands=commands):
            if is_error(replies):
                return replies
            return [
                [normalise(words, reply, generator.exact) for reply in listed]
                for words, listed in zip(commands, replies, strict=True)
            ]

        script = f"redis.setresp({choice([2, 3])}) return {{{calls}}}"
        both(choice(["eval"] * 5 + ["eval_ro"]), script, 0, adjust=adjust)
        if servers.near:
            # The script declared no keys. This leaves copies, and shows any that outlived it.
            both("mget", *WORDS["KEY"])
