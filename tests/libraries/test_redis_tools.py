"""Redis's own tools, client libraries and exporter, unchanged, against larderd.

Each test also runs through larderd as a transparent near cache.
"""

import csv
import json
import os
import re
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest
import redis

from tests.support.programs import PATIENCE, die_with_parent, wait_until
from tests.support.redis_front import OK, Client, encode, free_port, start_front
from tests.support.transparent import EVERY_WAY, Near, near_cache

NODE_PROGRAMS = Path(__file__).parents[1] / "node/libraries"
# A near cache refuses CONFIG, as hosted Redis services do.
NO_CONFIG = b"WARNING: Could not fetch server CONFIG\n"


@pytest.fixture(params=EVERY_WAY)
def front(request, start_daemon, scratch):
    if request.param:
        with near_cache(start_daemon, scratch, request.param) as near:
            yield near
    else:
        yield start_front(start_daemon, scratch, tcp=True)


@pytest.fixture
def keeper(front):
    """A client of the server that holds the keys."""
    with Client(front.server.socket if isinstance(front, Near) else front.unixsocket) as connected:
        yield connected


@pytest.fixture
def client(front):
    with redis.Redis("127.0.0.1", front.port, socket_timeout=PATIENCE) as connected:
        yield connected


def output_of(*words, warning=b"", **options):
    """What a program prints. It must succeed, with no warning but the one given."""
    done = subprocess.run(list(map(str, words)), capture_output=True, timeout=PATIENCE, **options)
    assert (done.returncode, done.stderr) == (0, warning), done.stdout
    return done.stdout.decode()


@contextmanager
def running(log, *words):
    with log.open("wb") as file:
        argv = list(map(str, words))
        process = subprocess.Popen(argv, stdout=file, stderr=file, preexec_fn=die_with_parent)
    with process:
        try:
            yield process
        finally:
            process.kill()


# ---- redis-cli and redis-benchmark ----


def redis_cli(front, *words, **options):
    return output_of("redis-cli", "-s", front.unixsocket, *words, **options)


@pytest.mark.parametrize("protocol", ["-2", "-3"])
def test_cli_shares_keys_with_linked_clients(front, keeper, protocol):
    front.daemon.ok("set", "local", "one")
    assert redis_cli(front, protocol, input=b"get local\nset remote 'a b'\n") == "one\nOK\n"
    assert front.daemon.ok("get", "remote").rstrip() == b"a b"
    assert keeper("mget", "local", "remote") == [b"one", b"a b"]


def test_cli_pipe_and_scan(front, keeper):
    keys = [f"key:{number}" for number in range(5000)]
    load = b"".join(encode("set", key, "value") for key in keys)
    assert "errors: 0, replies: 5000" in redis_cli(front, "--pipe", input=load)
    assert keeper("dbsize") == 5000
    assert sorted(redis_cli(front, "--scan").split()) == sorted(keys)
    assert sorted(redis_cli(front, "--scan", "--pattern", "key:?").split()) == keys[:10]


def test_cli_stat(front, client, scratch):
    client.mset({"a": 1, "b": 2, "c": 3})
    log = scratch / "stat"
    with running(log, "stdbuf", "-oL", "redis-cli", "-s", front.unixsocket, "--stat", "-i", 0.01):
        wait_until(lambda: log.read_text().count("\n") >= 4, "two rows")
    # Keys, memory, clients, blocked clients, and requests: one more, which is its own.
    # An upstream counts the link's too.
    more = r"[1-9]\d*" if isinstance(front, Near) else "1"
    row = log.read_text().splitlines()[3]
    assert re.match(rf"3 +[\d.]+[KM] +[1-9] +0 +\d+ \(\+{more}\)", row)


def test_cli_bigkeys(front, client):
    client.mset({"small": "x", "large": "x" * 9000, "medium": "x" * 99})
    report = redis_cli(front, "--bigkeys")
    assert re.search(r"Biggest string found \W+large\W+ has 9000 bytes", report)
    assert "3 strings with 9100 bytes" in report


def test_cli_hotkeys_counts_local_reads(front, client, keeper):
    assert keeper("config", "set", "maxmemory-policy", "allkeys-lfu", "lfu-log-factor", 0) == OK
    client.mset({"cold": "a", "hot": "b", "cool": "c"})  # Redis shares small integers
    for _ in range(5):
        front.daemon.ok("get", "hot")
    ranking = re.findall(r"counter: (\d+)\s+keyname: \W*(\w+)", redis_cli(front, "--hotkeys"))
    assert ranking[0][1] == "hot" and int(ranking[0][0]) > int(ranking[1][0])


@pytest.mark.parametrize("depth", [1, 32])
def test_benchmark(front, client, keeper, depth):
    target = ("-h", "127.0.0.1", "-p", front.port)
    load = ("-t", "ping,set,get,incr,mset", "-n", 1600, "-P", depth)
    warning = NO_CONFIG if isinstance(front, Near) else b""
    report = output_of("redis-benchmark", *target, *load, "--csv", warning=warning)
    tests = [row["test"].split()[0] for row in csv.DictReader(report.splitlines())]
    assert tests == ["PING_INLINE", "PING_MBULK", "SET", "GET", "INCR", "MSET"]
    # Its clients may have sent more by the time that it has counted enough replies.
    assert 1600 <= int(client.get("counter:__rand_int__")) <= 1600 + 50 * depth
    assert 1600 <= int(keeper("get", "counter:__rand_int__"))


# ---- redis-py ----


def test_python_pipeline(client):
    values = {b"key\r\n%d" % number: bytes(range(256)) * number for number in range(100)}
    pipeline = client.pipeline(transaction=False)
    for key, value in values.items():
        pipeline.set(key, value, ex=1000).get(key)
    *replies, refusal = pipeline.execute_command("JUNK").execute(raise_on_error=False)
    assert replies == [reply for value in values.values() for reply in (True, value)]
    assert "unknown command" in str(refusal)
    assert client.info("keyspace")["db0"]["expires"] == 100


def test_python_transaction_retries_after_a_linked_write(front, client, keeper):
    client.set("stock", 10)
    seen = []

    def take_one(pipeline):
        seen.append(int(pipeline.get("stock")))
        if len(seen) == 1:
            front.daemon.ok("set", "stock", 5)
        pipeline.multi()
        pipeline.set("stock", seen[-1] - 1).incr("sold")

    assert client.transaction(take_one, "stock") == [True, 1]
    assert (seen, client.get("stock")) == ([10, 5], b"4")
    assert keeper("mget", "stock", "sold") == [b"4", b"1"]


def test_python_hears_messages_and_the_events_of_a_linked_write(front, client, keeper):
    assert keeper("config", "set", "notify-keyspace-events", "K$x") == OK
    with client.pubsub() as listener:

        def hear():
            message = listener.get_message(timeout=PATIENCE)
            return message["channel"], message["data"]

        listener.subscribe("news")
        listener.psubscribe("__keyspace@0__:*")
        assert [hear(), hear()] == [(b"news", 1), (b"__keyspace@0__:*", 2)]
        assert client.publish("news", "extra") == 1
        assert hear() == (b"news", b"extra")
        front.daemon.ok("set", "brief", 1, "px", 50)
        assert hear() == (b"__keyspace@0__:brief", b"set")
        assert hear() == (b"__keyspace@0__:brief", b"expired")


# ---- Node ----


@pytest.mark.parametrize("password", ["", "open sesame"])
@pytest.mark.parametrize("program", ["node_redis.js", "ioredis.js"])
def test_node_writes_what_a_linked_client_reads(front, keeper, program, password):
    assert (NODE_PROGRAMS / "../node_modules").is_dir(), "run npm ci in tests/node"
    front.daemon.ok("config", "set", "requirepass", password)
    front.daemon.ok("set", "local", "from C++")
    environment = {**os.environ, "PASSWORD": password}
    seen = json.loads(output_of("node", NODE_PROGRAMS / program, front.port, env=environment))
    assert sorted(seen.pop("keys")) == ["count", "greeting", "local"]
    assert seen == {
        "protocol": 3,
        "pipeline": ["from C++", None],
        "transaction": [1, 42],
        "message": "extra",
    }
    assert front.daemon.ok("get", "greeting").decode().rstrip() == "héllo from Node"
    if isinstance(front, Near):
        assert keeper("mget", "greeting", "count") == ["héllo from Node".encode(), b"42"]
        front.daemon.ok("get", "greeting")  # the first read was a fetch
    assert front.daemon.info("local_hits") == "1"
    assert 900 < int(front.daemon.ok("ttl", "greeting")) <= 1000


# ---- Prometheus ----


def scrape(port):
    """Each metric's value, by its name and labels. Empty while nothing listens."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        try:
            connection.request("GET", "/metrics")
        except ConnectionRefusedError:
            return {}
        lines = connection.getresponse().read().decode().splitlines()
    samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name: float(value) for name, value in samples}


def test_exporter(front, client, scratch):
    client.mset({"a": 1, "b": 2})
    client.set("lasting", 3, ex=1000)
    client.set("brief", 4, px=1)
    wait_until(lambda: client.dbsize() == 3, "the key to expire")
    client.mget("a", "b", "absent")
    front.daemon.ok("get", "a")
    front.daemon.cli("get", "absent")

    port = free_port()
    source = f"--redis.addr=unix://{front.unixsocket}"
    listen = f"--web.listen-address=127.0.0.1:{port}"
    with running(scratch / "log", "prometheus-redis-exporter", source, listen):
        wait_until(lambda: scrape(port), "the exporter")
        metrics = scrape(port)
    expected = {
        "redis_up": 1,
        'redis_exporter_last_scrape_error{err=""}': 0,
        'redis_db_keys{db="db0"}': 3,
        'redis_db_keys_expiring{db="db0"}': 1,
        "redis_expired_keys_total": 1,
        "redis_evicted_keys_total": 0,
    }
    if isinstance(front, Near):
        expected["redis_memory_max_bytes"] = 0  # the upstream's
    else:
        expected |= {
            "redis_keyspace_hits_total": 3,
            "redis_keyspace_misses_total": 2,
            "redis_memory_max_bytes": 16 << 20,
            "redis_memory_used_bytes": int(front.daemon.info("used_memory")),
            "redis_config_maxclients": 10000,
        }
    assert {name: metrics.get(name) for name in expected} == expected
