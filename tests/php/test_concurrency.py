"""Several processes, forks and fibers on the same keys."""

from itertools import chain

import pytest

from tests.php.interpreter import together

# Long enough for a call that does not wait to have answered, on any but a very busy machine.
A_WHILE = 0.1


@pytest.fixture
def crowd(start_php):
    return [start_php() for _ in range(4)]


def test_inc_gives_each_number_once(crowd):
    counts = together(crowd, "array_map(fn () => apcu_inc('n'), range(1, 1000))")
    assert sorted(chain(*counts)) == list(range(1, 4001))


def test_inc_that_wraps_around_loses_nothing(crowd):
    together(crowd, "for ($i = 0; $i < 500; $i++) { apcu_inc('n', PHP_INT_MAX); }")
    assert crowd[0]("apcu_fetch('n')") == -2000


def test_cas_has_one_winner_for_each_step(crowd):
    crowd[0]("apcu_store('n', 0)")
    wins = together(crowd, """
        for ($won = []; count($won) < 500;) {
            $old = apcu_fetch('n');
            if (apcu_cas('n', $old, $old + 1)) { $won[] = $old; }
        }
        return $won;""")
    assert sorted(chain(*wins)) == list(range(2000))


def test_add_has_one_winner_for_each_key(crowd):
    wins = together(crowd, """
        array_values(array_filter(range(0, 999), fn ($n) => apcu_add("k$n", [getmypid()])))""")
    assert sorted(chain(*wins)) == list(range(1000))
    owners = {f"k{n}": [php.process.pid] for php, won in zip(crowd, wins) for n in won}
    assert crowd[0]("""apcu_fetch(array_map(fn ($n) => "k$n", range(0, 999)))""") == owners


def test_a_value_whose_size_keeps_changing_is_read_whole(crowd):
    assert together(crowd, """
        for ($torn = $i = 0; $i < 1000; $i++) {
            $text = str_repeat(chr(mt_rand(97, 122)), 1 << mt_rand(0, 15));
            apcu_store('k', $i % 2 ? $text : [$text]);
            $read = ((array) apcu_fetch('k'))[0];
            $length = strlen($read);
            $torn += strspn($read, $read[0]) !== $length || $length & ($length - 1);
        }
        return $torn;""") == [0] * 4


def test_entry_computes_once(crowd):
    values = together(crowd, """array_map(fn ($n) => apcu_entry("k$n", function () {
        usleep(500);
        return [apcu_inc('runs')];
    }), range(1, 50))""")
    assert values == [[[n] for n in range(1, 51)]] * 4


def test_entry_blocks_only_its_key(start_php, gate):
    holder, waiter, other = start_php(), start_php(), start_php()
    holder.send(f"apcu_entry('k', function () {{ {gate}; return 'first'; }})")
    gate.reached()
    waiter.send("apcu_entry('k', fn () => 'second')")
    assert other("[apcu_entry('j', fn () => 1), apcu_store('i', 1), apcu_fetch('k')]") == [
        1, True, False]
    assert not waiter.has_answered(A_WHILE)
    gate.open()
    assert [holder.receive().clean(), waiter.receive().clean()] == ["first", "first"]


def test_entry_waits_for_a_computation_that_outlasts_the_timeout(start_php, gate):
    holder, waiter = start_php(), start_php({"larder.timeout_ms": 1000})
    holder.send(f"apcu_entry('k', function () {{ {gate}; return 'first'; }})")
    gate.reached()
    waiter.send("apcu_entry('k', fn () => 'second')")
    assert not waiter.has_answered(1.3)
    gate.open()
    assert waiter.receive().clean() == "first"


def test_entry_may_ask_for_its_own_key(php, daemon):
    assert php("apcu_entry('k', fn () => [apcu_entry('k', fn () => 'inner')])") == ["inner"]
    assert daemon.info("leased_keys") == "0"


def test_forked_children_share_the_cache(php):
    assert php("""
        apcu_store('n', 0);
        for ($children = []; count($children) < 3;) {
            if (($children[] = pcntl_fork()) === 0) {
                for ($i = 0; $i < 200; $i++) { apcu_inc('n'); }
                exit(apcu_fetch('n') >= 200 ? 7 : 1);
            }
        }
        for ($i = 0; $i < 200; $i++) { apcu_inc('n'); }
        $end = fn ($child) => pcntl_waitpid($child, $status) ? pcntl_wexitstatus($status) : 0;
        return [array_map($end, $children), apcu_fetch('n')];""") == [[7, 7, 7], 800]


def test_a_child_that_exits_leaves_its_parents_computation_alone(php, daemon, gate):
    php.send(f"""apcu_entry('k', function () {{
        if (pcntl_fork() === 0) {{ exit(0); }}
        pcntl_wait($status);
        {gate};
        return $status;
    }})""")
    gate.reached()
    assert daemon.info("leased_keys") == "1"
    gate.open()
    assert php.receive().clean() == 0
    assert daemon.ok("get", "k").strip() == b"0"


SUSPENDED = """
    $start = function ($key) {
        $fiber = new Fiber(fn () => apcu_entry($key, fn () => Fiber::suspend()));
        $fiber->start();
        return $fiber;
    };"""


def test_fibers_may_finish_their_computations_in_any_order(php, daemon):
    php(SUSPENDED + "$fibers = array_map($start, ['a', 'b', 'c']);")
    assert daemon.info("leased_keys") == "3"
    php("$fibers[0]->resume('A'); $fibers[2]->resume('C'); $fibers[1]->resume('B');")
    assert php("array_map(fn ($fiber) => $fiber->getReturn(), $fibers)") == ["A", "B", "C"]
    assert php("apcu_fetch(['a', 'b', 'c'])") == {"a": "A", "b": "B", "c": "C"}


def test_a_fiber_does_not_wait_for_another_in_its_process(php):
    php(SUSPENDED + "$fiber = $start('k');")
    assert php("apcu_entry('k', fn () => 'main')") == "main"
    assert php("$fiber->resume('fiber'); return $fiber->getReturn();") == "fiber"


def test_a_fiber_that_is_destroyed_frees_its_key(php, daemon):
    php(SUSPENDED + "$fiber = $start('k');")
    php("$fiber = null")
    assert (daemon.info("leased_keys"), php("apcu_exists('k')")) == ("0", False)


def test_a_fiber_may_be_suspended_while_a_value_wakes(php):
    assert php("""
        class Pausing {
            public $text;
            function __unserialize($data) { $this->text = $data['text']; Fiber::suspend(); }
        }
        $object = new Pausing();
        $object->text = 'inside';
        apcu_store(['k' => [$object, 'after'], 'j' => [str_repeat('j', 200)]]);
        $fiber = new Fiber(fn () => apcu_fetch('k'));
        $fiber->start();
        $other = apcu_fetch('j');
        $fiber->resume();
        return [$fiber->getReturn()[0]->text, $fiber->getReturn()[1], strlen($other[0])];
    """) == ["inside", "after", 200]
