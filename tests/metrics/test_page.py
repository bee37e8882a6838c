"""What the metrics say, and that the alert rules and the manual agree with them."""

import os
import re
from contextlib import ExitStack

import pytest

from tests.metrics.scraping import SOURCE, promtool, samples_in, scrape
from tests.support.programs import program, run, wait_until
from tests.support.redis_front import OK, free_port, start_front
from tests.support.upstreams import Server, connect, start_near_cache

RULES = SOURCE / "packaging/prometheus-alerts.yml"
UP = 'larder_upstream_up{database="1"}'


def samples(daemon):
    return samples_in(daemon.ok("metrics"))


def test_the_fullest_page_is_valid_documented_and_has_no_secret(start_daemon, scratch):
    port = free_port()
    flags = ("--persistence", "journal", "--metrics-port", port, "--requirepass", "secret-1")
    with Server(scratch, "--requirepass", "secret-2") as server:
        url = server.url.replace("//", "//:secret-2@")
        daemon = start_near_cache(start_daemon, scratch, url, *flags).daemon
        daemon.ok("set", "secret-key", "secret-value")
        printed, served = daemon.ok("metrics"), scrape(port)
    for page in (printed, served):
        promtool("check", "metrics", stdin=page)
        assert b"secret" not in page and server.url.encode() in page
    assert samples_in(printed).keys() == samples_in(served).keys()

    names = set(re.findall(r"^# TYPE (\w+)", served.decode(), re.MULTILINE))
    assert set(re.findall(r"larder_\w+", RULES.read_text())) <= names
    assert set(re.findall(r"larder_\w+", (SOURCE / "docs/metrics.md").read_text())) == names


def test_the_alert_rules_fire_when_they_should():
    promtool("check", "rules", RULES)
    promtool("test", "rules", SOURCE / "tests/metrics/alerts.yml")
    tested = re.findall(r'alertname="(\w+)"', (SOURCE / "tests/metrics/alerts.yml").read_text())
    assert set(re.findall(r"alert: (\w+)", RULES.read_text())) == set(tested)


def test_reads_writes_and_errors_are_counted_by_name(start_daemon, scratch):
    readonly = scratch / "readonly.sock"
    front = start_front(start_daemon, scratch, "--readonly-socket", readonly)
    with front.connect() as client:
        client("client", "setname", "web")
        for words in ("set k v ex 100", "get k", "get k", "get absent", "incr k", "nonesuch"):
            client(*words.split())
        front.daemon.cli("mget", "k", "k", "k", "absent")
        found = samples_in(run("larder-cli", "--socket", readonly, "metrics").stdout)
    expected = {
        'larder_client_connections{name="web"}': 1,
        'larder_client_hits_total{name="web"}': 2,
        'larder_client_misses_total{name="web"}': 1,
        'larder_client_writes_total{name="web"}': 2,
        'larder_client_errors_total{name="web"}': 2,
        'larder_client_unknown_commands_total{name="web"}': 1,
        'larder_client_hits_total{name="larder-cli"}': 3,
        'larder_hits_total{via="memory"}': 3,
        'larder_hits_total{via="daemon"}': 2,
        'larder_connections{kind="redis"}': 1,
        'larder_database_keys{database="0"}': 1,
        'larder_database_expiring_keys{database="0"}': 1,
        'larder_database_refused_writes_total{database="15"}': 0,
        "larder_memory_max_bytes": 16 << 20,
    }
    assert {series: found[series] for series in expected} == expected


def test_any_name_stays_one_label_of_its_own(daemon, scratch):
    # A linked client goes by its program's name.
    names = {b'a"} 1\nb': r"a\"} 1\\x0ab", b"\xff": r"\\xff", rb"\xff": r"\\x5cxff"}
    for name in names:
        link = scratch / os.fsdecode(name)
        link.symlink_to(program("larder-cli"))
        run(str(link), "--socket", daemon.socket, "set", "k", "v").check_returncode()
    page = daemon.ok("metrics")
    promtool("check", "metrics", stdin=page)
    for label in names.values():
        assert samples_in(page)[f'larder_client_writes_total{{name="{label}"}}'] == 1


def test_the_names_are_bounded_and_the_busiest_stay(start_daemon, scratch):
    front = start_front(start_daemon, scratch)
    with ExitStack() as stack:
        for number in range(120):
            client = stack.enter_context(front.connect())
            assert client("client", "setname", f"worker-{number}") == OK
            client("mget", *["absent"] * (number + 1))
        found = samples_in(client("info", "metrics"))
    kept = re.findall(r'larder_client_misses_total\{name="worker-(\d+)"', "\n".join(found))
    assert sorted(map(int, kept)) == list(range(20, 120))
    assert found["larder_client_names_omitted"] == 20


@pytest.mark.parametrize("fault, cure", [("kill", "start"), ("pause", "resume")])
def test_upstream_up_falls_with_the_upstream(start_daemon, scratch, server, fault, cure):
    port = free_port()
    keys = {"max_stale": "200ms", "stale_if_error": "1h"}
    front = start_near_cache(start_daemon, scratch, server.url, "--metrics-port", port, **keys)
    with connect(front) as client:
        client("get", "k")
    wait_until(lambda: samples_in(scrape(port))[UP] == 1, "the metric to be 1")
    getattr(server, fault)()
    wait_until(lambda: samples_in(scrape(port))[UP] == 0, "the metric to fall")
    wait_until(lambda: samples(front.daemon)['larder_upstream_serving_stale{database="1"}'] == 1)
    assert samples(front.daemon)['larder_upstream_fetches_total{database="1"}'] == 1
    getattr(server, cure)()
    wait_until(lambda: samples_in(scrape(port))[UP] == 1, "the metric to rise")


def test_a_transparent_database_still_has_the_daemons_metrics(start_daemon, scratch, server):
    every = start_near_cache(start_daemon, scratch, server.url, database="all", mode="transparent")
    assert [name for name in samples(every.daemon) if name.startswith("larder_upstream_up")] == [
        'larder_upstream_up{database="all"}'
    ]
    assert b"every database is transparent" in every.daemon.cli("config", "resetstat").stderr
    first = start_near_cache(start_daemon, scratch, server.url, database=0, mode="transparent")
    first.daemon.ok("config", "resetstat")
    assert b"statistics_resets:1" in first.daemon.ok("info")
