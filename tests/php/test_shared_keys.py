"""What the extension stores, as other clients see it, and the reverse."""

import time

from tests.support.programs import wait_until


def stored(daemon, key):
    return daemon.ok("get", key).removesuffix(b"\n")


def test_text_and_integers_are_stored_as_they_read(php, daemon):
    php(r"""apcu_store(['text' => "a\0\xfe", 'int' => -12, 'padded' => '007'])""")
    for key, expected in {"text": b"a\0\xfe", "int": b"-12", "padded": b"007"}.items():
        assert stored(daemon, key) == expected


def test_other_values_are_marked(php, daemon):
    php("apcu_store(['digits' => '12', 'float' => 1.5, 'null' => null, 'array' => [1]])")
    for key in "digits", "float", "null", "array":
        assert stored(daemon, key).startswith(b"\xffPHP")


def test_what_others_wrote_is_read_as_bytes(php, daemon):
    texts = ["hello", "a:1:{i:0;i:1;}", '{"a":1}', "1.5", "007", "-0", "9223372036854775808", ""]
    for number, text in enumerate(texts):
        daemon.ok("-x", "set", f"k{number}", stdin=text.encode())
    assert [php(f"apcu_fetch('k{number}')") for number in range(len(texts))] == texts


def test_counters_are_shared(php, daemon):
    daemon.ok("incr", "n")
    assert php("[apcu_fetch('n') === 1, apcu_inc('n', 4)]") == [True, 5]
    assert daemon.ok("incr", "n").strip() == b"6"
    assert php("apcu_cas('n', 6, 10)") is True
    assert stored(daemon, "n") == b"10"


def test_bytes_that_cannot_be_loaded_are_a_miss(php):
    """Every truncation of what the extension wrote for an array, and an unknown type."""
    assert php(r"""
        $raw = new Larder\Client();
        apcu_store('k', ['one' => [1.5, 'two', null], 7 => true]);
        $whole = $raw->get('k');
        $damaged = array_map(fn ($n) => substr($whole, 0, $n), range(4, strlen($whole) - 1));
        $hits = [];
        foreach ([...$damaged, "\xffPHP\x7fdata"] as $bytes) {
            $raw->set('k', $bytes);
            if (apcu_fetch('k', $ok) !== false || $ok || apcu_fetch(['k'])) { $hits[] = $bytes; }
        }
        return $hits;""") == []
    assert php("[apcu_entry('k', fn () => 'mended'), apcu_fetch('k')]") == ["mended", "mended"]


def test_a_collection_is_a_miss_and_can_be_replaced(php, daemon):
    daemon.ok("hset", "h", "field", "value")
    assert php("[apcu_fetch('h', $ok), $ok, apcu_fetch(['h'])]") == [False, False, []]
    assert php("[apcu_inc('h'), apcu_cas('h', 0, 1)]") == [False, False]
    assert php("[apcu_store('h', 'text'), apcu_fetch('h')]") == [True, "text"]


def test_ttls_are_the_daemons(php, daemon):
    php("[apcu_store('s', 1, 500), apcu_add('a', 1, 500), apcu_inc('i', 1, $ok, 500)]")
    php("[apcu_entry('e', fn () => 1, 500), apcu_store(['m' => 1], null, 500)]")
    # As in APCu, changing a number leaves its TTL alone.
    php("[apcu_inc('s', 1, $ok, 9000), apcu_cas('a', 1, 2), apcu_inc('i', PHP_INT_MAX)]")
    for key in "saiem":
        assert 400 < int(daemon.ok("ttl", key)) <= 500, key
        assert 400 < php(f"apcu_key_info('{key}')")["ttl"] <= 500
    php("apcu_store('s', 1)")
    assert int(daemon.ok("ttl", "s")) == -1


def test_a_key_expires(php, daemon):
    start = time.time()
    daemon.ok("set", "k", "v", "px", 100)
    wait_until(lambda: php("apcu_fetch('k')") is False, "the key to expire")
    assert time.time() - start >= 0.099
    assert php("[apcu_exists('k'), keys_of(new APCUIterator()), apcu_add('k', 1)]") == [
        False, [], True]


def test_long_values_and_keys(start_daemon, start_php):
    roomy = start_daemon("--maxmemory", "64mb")
    php = start_php({"larder.socket": roomy.socket, "larder.prefix": "p:"})
    assert php("""
        $wrong = [];
        foreach ([1, 100, 250, 1020, 4090, 8190, 65530, 3 << 20] as $size) {
            foreach (range($size, $size + ($size < 1e6 ? 8 : 0)) as $length) {
                $key = str_repeat('k', min($length, 65534));
                $value = random_bytes($length) . 'x';
                foreach ([$value, [$value]] as $each) {
                    if (!apcu_store($key, $each) || apcu_fetch($key) !== $each) {
                        $wrong[] = $length;
                    }
                }
            }
        }
        return $wrong;""") == []
    assert php.attempt("apcu_store(str_repeat('k', 65535), 1)").warned() is False
    assert php.attempt("apcu_fetch(str_repeat('k', 65535))").value is False
    assert php("[apcu_store('k', 1), apcu_fetch('k')]") == [True, 1]


def test_a_value_may_free_itself_while_it_is_being_stored(php):
    assert php("""
        class Vanishing { function __sleep() { $GLOBALS['held'] = null; return []; } }
        $GLOBALS['held'] = [new Vanishing, ...array_map('strval', range(100, 199))];
        apcu_store(['k' => &$GLOBALS['held']]);
        return array_slice(apcu_fetch('k'), 1);""") == [str(n) for n in range(100, 200)]
