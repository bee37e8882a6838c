r"""Larder\Client."""

import re
import signal
from pathlib import Path

import pytest

from tests.php.interpreter import PROGRAMS, together
from tests.support.programs import wait_until

CLIENT = Path(__file__).parents[2] / "client"
NEW = r"$c = new Larder\Client();"


@pytest.fixture
def php(start_php):
    started = start_php({"larder.prefix": "p:"})
    started(NEW)
    return started


def status_of(php, code):
    """The name of the status that the code throws."""
    outcome = php.attempt(code)
    assert outcome.thrown and outcome.thrown["class"] == r"Larder\Exception", outcome
    assert outcome.thrown["message"] and not outcome.warnings
    statuses = php(r"(new ReflectionClass(Larder\Exception::class))->getConstants()")
    return {number: name for name, number in statuses.items()}[outcome.thrown["code"]]


def test_the_stubs_describe_the_extension(php, start_php):
    outline = f"require '{PROGRAMS}/reflect.php'; return outline_larder();"
    real = php(outline)
    assert real[r"Larder\Exception"]["parent"] == "RuntimeException"
    assert start_php(extensions=[])(f"require '{CLIENT}/php/stubs/larder.php';" + outline) == real


def test_statuses_are_those_of_the_c_api(php):
    header = (CLIENT / "include/larder/larder.h").read_text()
    in_c = {name: int(number) for name, number in re.findall(r"LARDER_(\w+) =\s+(\d+)", header)}
    in_php = php(r"(new ReflectionClass(Larder\Exception::class))->getConstants()")
    assert {"UNAVAILABLE", "OUTCOME_UNKNOWN", "OUT_OF_MEMORY"} <= in_php.keys()
    assert in_php.items() <= in_c.items()


def test_values_are_bytes(php, daemon):
    php(r"""$c->set('k', "\xffPHP\0"); $c->set('5', '12'); $c->set('empty', '');""")
    assert daemon.ok("get", "p:k").removesuffix(b"\n") == b"\xffPHP\0"
    assert php("[$c->get('k'), $c->get('5'), $c->get('empty'), $c->get('absent')]") == [
        "\xffPHP\0", "12", "", None]
    assert php("$c->getMany(['absent', '5', 'empty'])") == {"5": "12", "empty": ""}
    assert php("[$c->getMany([5]), $c->getMany([])]") == [{"5": "12"}, []]


def test_deleting_by_pattern_takes_the_prefix_literally(php, daemon):
    daemon.ok("mset", "[p]?:a1", 1, "[p]?:a2", 1, "[p]?:b", 1, "px:a1", 1)
    php(r"$c = new Larder\Client(prefix: '[p]?:');")
    assert php("[$c->deleteMatching('a*'), $c->deleteMatching('a*')]") == [2, 0]
    assert sorted(daemon.ok("keys", "*").split()) == [b"[p]?:b", b"px:a1"]
    assert status_of(php, "$c->deleteMatching(str_repeat('*', 1024))") == "TOO_LARGE"


def test_adding_deleting_and_counting(php):
    assert php("[$c->add('k', 'a'), $c->add('k', 'b'), $c->get('k'), $c->exists('k')]") == [
        True, False, "a", True]
    assert php("[$c->delete('k'), $c->delete('k'), $c->exists('k')]") == [True, False, False]
    assert php("[$c->increment('n'), $c->increment('n', by: -5), apcu_fetch('n')]") == [1, -4, -4]


def test_times_are_seconds(php):
    php("$c->set('s', 'v', 90.5); $c->add('a', 'v', 90.5); $c->increment('i', 1, 90.5);")
    php("$c->post('p', 'v', 90.5); $c->sync(); $c->getOrCompute('g', fn () => 'v', 90.5);")
    assert php("$c->set('e', 'v'); return [$c->ttl('e'), $c->expire('e', 90.5)];") == [None, True]
    for key in "saipge":
        assert 60 < php(f"$c->ttl('{key}')") <= 90.5, key
    assert php("[$c->expire('e', null), $c->ttl('e'), $c->expire('no', 1), $c->ttl('no')]") == [
        True, None, False, False]
    # Less than a millisecond is still a TTL.
    assert php("$c->set('k', 'v', 0.0001); usleep(3000); return $c->get('k');") is None


def test_a_bad_ttl_is_refused(php):
    for ttl in "0", "-1", "NAN", "-INF":
        assert php.attempt(f"$c->set('k', 'v', {ttl})").thrown, ttl
    assert php("$c->exists('k')") is False


def test_arguments_replace_the_settings(php, start_daemon):
    other = start_daemon()
    php(rf"(new Larder\Client('{other.socket}', 2, '', 20.0))->set('k', 'there')")
    php(r"(new Larder\Client(prefix: 'q:'))->set('k', 'here')")
    assert other.ok("-n", 2, "get", "k").strip() == b"there"
    # A client keeps the settings that it was made with.
    php("ini_set('larder.database', '1'); ini_set('larder.prefix', 'r:'); $c->set('k', 'first');")
    assert php("$c->command('mget', 'q:k', 'p:k', 'k')") == ["here", "first", None]
    for arguments in "database: 16", "database: -1", "database: 1 << 32", "timeout: 0.0":
        assert php.attempt(rf"(new Larder\Client({arguments}))->ping()").thrown, arguments


def test_commands_take_no_prefix_and_give_typed_replies(php):
    assert php("$c->command('rpush', 'list', 'a', 2, 1.5)") == 3
    assert php("$c->command('lrange', 'list', 0, -1)") == ["a", "2", "1.5"]
    assert php("[$c->command('get', 'absent'), $c->command('type', 'list')]") == [None, "list"]
    assert php("$c->command('eval', 'return {1, {2, ARGV[1]}}', 0, 'x')") == [1, [2, "x"]]
    assert php.attempt("$c->command()").thrown and php.attempt("$c->command('get', [])").thrown


def test_errors_are_exceptions(php):
    php("$c->set('text', 'v'); $c->command('sadd', 'p:set', 'm');")
    assert status_of(php, "$c->increment('text')") == "NOT_INTEGER"
    assert status_of(php, "$c->get('set')") == "WRONG_TYPE"
    assert status_of(php, "$c->command('nonsense')") == "COMMAND_FAILED"
    assert status_of(php, "$c->set(str_repeat('k', 65536), 'v')") == "TOO_LARGE"
    assert status_of(php, "$c->set('k', str_repeat('v', 17 << 20))") == "OUT_OF_MEMORY"


def test_an_outage_is_an_exception(php, daemon):
    php(r"$c = new Larder\Client(timeout: 1.0); $c->set('k', 'v');")
    daemon.process.send_signal(signal.SIGSTOP)
    assert status_of(php, "$c->set('j', 'v')") == "OUTCOME_UNKNOWN"
    daemon.kill()
    assert status_of(php, "$c->ping()") == "UNAVAILABLE"
    assert php("$c->get('k')") == "v"


def test_posts_arrive_by_sync_or_after_the_process_ends(php, daemon):
    php("""for ($i = 0; $i < 2000; $i++) { $c->post("k$i", 'v'); } $c->sync();""")
    assert daemon.ok("dbsize").strip() == b"2000"
    php("$c->post('long', str_repeat('v', 17 << 20))")
    assert status_of(php, "$c->sync()") == "OUT_OF_MEMORY"
    php("$c->post('last', 'v')")
    assert php.finish() == 0
    wait_until(lambda: daemon.cli("get", "p:last").stdout.strip() == b"v", "the post")


def test_a_value_is_computed_once(start_php):
    values = together([start_php() for _ in range(3)], NEW + """
        $compute = function () use ($c) { usleep(500); return 'run ' . $c->increment('runs'); };
        return array_map(fn ($n) => $c->getOrCompute("k$n", $compute), range(1, 30));""")
    assert values == [[f"run {n}" for n in range(1, 31)]] * 3


def test_a_failed_computation_stores_nothing(php, daemon):
    thrown = php.attempt("$c->getOrCompute('k', fn () => throw new DomainException())").thrown
    assert thrown["class"] == "DomainException"
    assert php.attempt("$c->getOrCompute('k', fn () => [])").thrown["class"] == "TypeError"
    assert (daemon.info("leased_keys"), php("$c->get('k')")) == ("0", None)


def test_a_stale_value_is_served_while_one_caller_renews_it(php, start_php, gate):
    php("$c->getOrCompute('k', fn () => 'old', 0.001, staleFor: 500)")
    # A caller that has an old value settles for it if the daemon is slow to grant the lease.
    php.send(f"""$renew = function () {{ {gate}; return 'new'; }};
        while (($value = $c->getOrCompute('k', $renew, 100, 500)) === 'old') {{ usleep(1000); }}
        return $value;""")
    gate.reached()
    other = start_php({"larder.prefix": "p:"})
    assert other(NEW + "return $c->getOrCompute('k', fn () => 'other', 100, 500);") == "old"
    gate.open()
    assert (php.receive().clean(), other("$c->get('k')")) == ("new", "new")


def test_misuse_is_an_error_and_no_crash(php):
    for code in (
        "serialize($c)", r"""unserialize('O:13:"Larder\Client":0:{}')->get('k')""",
        r"(new ReflectionClass(Larder\Client::class))->newInstanceWithoutConstructor()->get('k')",
        "$c->getMany([[]])",
    ):
        assert php.attempt(code).thrown, code
    assert php("$c->getOrCompute('k', function () { $GLOBALS['c'] = null; return 'v'; })") == "v"


def test_the_manuals_example(php):
    manual = (Path(__file__).parents[2] / "docs/php.md").read_text()
    [example] = re.findall(r"^```php\n(.*?)^```", manual, re.MULTILINE | re.DOTALL)
    said = php(f"ob_start(); {example} return ob_get_clean();")
    assert said == "hello\n<h1>Home</h1>\nnot a number\n"
