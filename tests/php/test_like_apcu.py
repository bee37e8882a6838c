"""The same programs under the extension and under Debian's APCu must do the same."""

import os

import pytest

from tests.php.interpreter import PROGRAMS, run_program

CALLS = 4000
# For a longer search: PHP_SEEDS=500 scripts/test -R php_like_apcu
SEEDS = range(int(os.environ.get("PHP_SEEDS", 6)))


@pytest.fixture
def apcu(start_php):
    return start_php(extensions=["apcu"])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_calls(daemon, seed):
    prefix = ["", "pool:", "[a-z]*?\\\\:"][seed % 3]
    settings = {"larder.socket": daemon.socket, "larder.prefix": prefix}
    ours, theirs = (
        run_program("differential.php", seed, CALLS, settings=settings, extensions=[name])
        .split("\n") for name in ("larder", "apcu")
    )
    assert len(theirs) > CALLS
    for number, (our_line, their_line) in enumerate(zip(ours, theirs, strict=True)):
        assert our_line == their_line, f"call {number}"


def test_signatures_and_constants(php, apcu):
    code = f"require '{PROGRAMS}/reflect.php'; return outline_apcu();"
    theirs = apcu(code)
    assert len(theirs["functions"]) == 14
    assert php(code) == theirs


def test_every_value_comes_back_as_it_was(php, start_php):
    reader = start_php()
    php("ini_set('precision', '3')")  # which must not round what is stored
    load = f"require '{PROGRAMS}/values.php'; $values = plain_values();"
    assert php(load + "return apcu_store($values);") == []
    fetched, expected = reader(load + """
        $fetched = array_map(fn ($key) => apcu_fetch("$key"), array_keys($values));
        $copies = array_map(fn ($value) => unserialize(serialize($value)), $values);
        return [array_map('describe', $fetched), array_map('describe', $copies)];""")
    assert fetched == expected


@pytest.mark.parametrize("limited", ["true", "false"])
def test_reports_have_the_same_fields(php, apcu, limited):
    code = f"""
        apcu_store('k', 'v');
        $types = fn ($report) => array_map('get_debug_type', $report);
        return [$types(apcu_cache_info({limited})), $types(apcu_sma_info({limited}))];"""
    assert php(code) == apcu(code)


ITERATORS = {
    "by hand": """$it = new APCUIterator('/^k$/', APC_ITER_VALUE);
        $seen = [$it->valid(), $it->key(), $it->current(), $it->next(), $it->valid()];
        return [$seen, $it->rewind(), $it->valid(), $it->key()];""",
    "key past the end": "(new APCUIterator('/none/'))->key()",
    "current past the end": "(new APCUIterator('/none/'))->current()",
    "current without valid": "(new APCUIterator('/^k$/', APC_ITER_KEY))->current()",
    "unknown list": "keys_of(new APCUIterator(null, APC_ITER_KEY, 1, 7))",
    "deleted list": "keys_of(new APCUIterator(null, APC_ITER_KEY, 1, APC_LIST_DELETED))",
    "empty pattern": "keys_of(new APCUIterator(''))",
    "number as search": "keys_of(new APCUIterator(5))",
    "not constructed": """$it = new class extends APCUIterator { function __construct() {} };
        return $it->valid();""",
    "deleted unconstructed": """$it = new class extends APCUIterator { function __construct() {} };
        return [@apcu_delete($it), apcu_exists('k')];""",
    "subclass": "keys_of(new class ('/k/') extends APCUIterator { public $own = [1]; })",
    "clone": "clone new APCUIterator()",
    "deleting meanwhile": """
        apcu_store(array_fill_keys(range(1000, 1999), 1));
        foreach (new APCUIterator('/^1/', APC_ITER_KEY, 7) as $key => $_) { apcu_delete("$key"); }
        return keys_of(new APCUIterator());""",
    "many keys": """
        apcu_store(array_fill_keys(range(1000, 5999), 1));
        $it = new APCUIterator('/^[1-4]/');
        return [$it->getTotalCount(), md5(implode(',', keys_of($it))),
                apcu_delete(new APCUIterator('/^[1-4]/')), apcu_cache_info(true)['num_entries'],
                apcu_clear_cache(), keys_of($it)];""",
}


def test_iterators(php, apcu):
    ours, theirs = {}, {}
    for name, code in ITERATORS.items():
        for engine, seen in (php, ours), (apcu, theirs):
            engine("apcu_clear_cache() && apcu_store(['k' => 'v', 'other' => 2])")
            seen[name] = engine.attempt(code)
    for name in ITERATORS:
        assert ours[name] == theirs[name], name


@pytest.mark.parametrize("code", [
    "apcu_delete(new APCUIterator('/(/'))", "apcu_delete(new APCUIterator(null, APC_ITER_KEY, -1))",
    "apcu_delete(new stdClass())",
])
def test_what_is_fatal_in_apcu_is_reported_and_deletes_nothing(start_php, daemon, code):
    daemon.ok("set", "k", 1)
    php = start_php()
    php.send(code)
    if php.finish() == 0:
        outcome = php.receive()
        assert outcome.warnings or outcome.thrown
    else:
        assert "Fatal error" in php.stderr()
    assert daemon.ok("dbsize").strip() == b"1"


@pytest.mark.parametrize("setting", ["apc.enabled", "apc.enable_cli"])
def test_turned_off(start_php, daemon, setting):
    daemon.ok("set", "k", 1)
    ours, theirs = (start_php({setting: 0}, extensions=[name]) for name in ("larder", "apcu"))
    for code in [
        "apcu_enabled()", "apcu_store('k', 2)", "apcu_add(['j' => 2])", "apcu_fetch(['k'])",
        "[apcu_fetch('k', $ok), $ok]", "apcu_exists('k')", "apcu_exists(['k'])", "apcu_delete('k')",
        "apcu_delete(['k'])", "[apcu_inc('k', 1, $ok), $ok]", "apcu_cas('k', 1, 2)",
        "apcu_entry('j', fn () => 3)", "apcu_clear_cache()", "apcu_cache_info()", "apcu_sma_info()",
        "apcu_key_info('k')", "new APCUIterator()",
    ]:
        our, their = ours.attempt(code), theirs.attempt(code)
        assert (our.value, our.thrown) == (their.value, their.thrown), code
        assert len(our.warnings) == len(their.warnings), code
    assert (daemon.ok("get", "k").strip(), daemon.ok("dbsize").strip()) == (b"1", b"1")
