<?php
// php calls.php KEYS CALLS: for each line "SEED ROW" of its input, prints nanoseconds per call.

declare(strict_types=1);

const TTL = 3600;
const ARRAYS = 200;
const PACED_CALLS = 200;
const PAUSE_MICROSECONDS = 1000;
// A read is so short that a round needs more of them.
const READ_REPEATS = 10;

// 100 named entries: texts, integers, floats and booleans.
function settings(): array
{
    $entry = fn ($n) => ["value of setting $n", $n * 1000, "/path/$n", $n % 8 ? $n / 8.0 : true];
    $names = array_map(fn ($n) => "setting.$n", range(0, 99));
    return array_combine($names, array_map(fn ($n) => $entry($n)[$n % 4], range(0, 99)));
}

// Numbers below $count, in about a Zipf distribution with an exponent of 1.
function choose(int $count, int $calls): array
{
    $one = fn () => (int) (($count + 1) ** (mt_rand() / (mt_getrandmax() + 1))) - 1;
    return array_map($one, range(1, $calls));
}

function named(string $kind, int $count): array
{
    return array_map(fn ($number) => "$kind:$number", range(0, $count - 1));
}

function time_fetches(array $keys, int $repeats, bool $hits = true): float
{
    $start = hrtime(true);
    for ($pass = 0; $pass < $repeats; $pass++) {
        foreach ($keys as $key) {
            if ((apcu_fetch($key) !== false) !== $hits) {
                throw new RuntimeException("wrong answer for $key");
            }
        }
    }
    return (hrtime(true) - $start) / count($keys) / $repeats;
}

// PHP keeps a string's hash, which APCu can use again unless the key is made for each call.
function time_fetches_of_new_strings(array $numbers): float
{
    $start = hrtime(true);
    for ($pass = 0; $pass < READ_REPEATS; $pass++) {
        foreach ($numbers as $number) {
            if (apcu_fetch("text:$number") === false) {
                throw new RuntimeException("lost text:$number");
            }
        }
    }
    return (hrtime(true) - $start) / count($numbers) / READ_REPEATS;
}

function time_stores(array $keys, mixed $value): float
{
    $start = hrtime(true);
    foreach ($keys as $key) {
        apcu_store($key, $value, TTL) || throw new RuntimeException("cannot store $key");
    }
    return (hrtime(true) - $start) / count($keys);
}

function time_increments(array $keys): float
{
    $start = hrtime(true);
    foreach ($keys as $key) {
        apcu_inc($key) || throw new RuntimeException("cannot increment $key");
    }
    return (hrtime(true) - $start) / count($keys);
}

// The median. The daemon has gone to sleep before each call.
function paced(array $keys, callable $measure): float
{
    $times = [];
    foreach (array_slice($keys, 0, PACED_CALLS) as $key) {
        usleep(PAUSE_MICROSECONDS);
        $times[] = $measure([$key]);
    }
    sort($times);
    return $times[intdiv(count($times), 2)];
}

[$count, $calls] = [(int) $argv[1], (int) $argv[2]];
[$text, $settings] = [str_repeat('v', 64), settings()];
$keys = [];
foreach (['text', 'absent', 'counter'] as $kind) {
    $keys[$kind] = named($kind, $count);
}
foreach (['array', 'list'] as $kind) {
    $keys[$kind] = named($kind, min($count, ARRAYS));
}
time_stores($keys['text'], $text);
time_stores($keys['counter'], 0);
time_stores($keys['array'], $settings);
time_stores($keys['list'], range(1000, 1099));
$some = fn ($kind) => array_map(fn ($n) => $keys[$kind][$n], choose(count($keys[$kind]), $calls));

$rows = [
    'fetch string' => fn () => time_fetches($some('text'), READ_REPEATS),
    'fetch string, one key' => fn () => time_fetches(array_fill(0, $calls, 'text:0'), READ_REPEATS),
    'fetch string, new key' => fn () => time_fetches_of_new_strings(choose($count, $calls)),
    'fetch array' => fn () => time_fetches($some('array'), 1),
    'fetch list' => fn () => time_fetches($some('list'), 1),
    'miss' => fn () => time_fetches($some('absent'), READ_REPEATS, false),
    'store string' => fn () => time_stores($some('text'), $text),
    'store array' => fn () => time_stores($some('array'), $settings),
    'inc' => fn () => time_increments($some('counter')),
    'store string, paced' => fn () => paced($some('text'), fn ($one) => time_stores($one, $text)),
    'inc, paced' => fn () => paced($some('counter'), 'time_increments'),
];
echo implode(';', array_keys($rows)), "\n";
while (($line = fgets(STDIN)) !== false) {
    [$seed, $row] = explode(' ', rtrim($line), 2);
    mt_srand((int) $seed);
    echo $rows[$row](), "\n";
}
