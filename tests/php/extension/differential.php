<?php
// php differential.php SEED CALLS makes random apcu_* calls, and prints what each one did.
// It has no strict_types, so that arguments are coerced as in most programs.

require __DIR__ . '/values.php';

const KEYS = [
    'a', 'b', 'c', 'A', 'user:1', 'user:2', 'user:10', '0', '1', '-1', '01', '1.5', '', ' ',
    "n\0ul", "\xff\xfe", 'g*', 'g?', 'g[1]', 'back\\slash', "line\nbreak", '9223372036854775808',
];
// Nothing with a positive one expires during a run.
const TTLS = [0, 0, 0, 1000, 86400 * 365, 2147483647, '2000'];
const STEPS = [1, 1, 2, -3, 0, 1000, PHP_INT_MAX, PHP_INT_MIN, '5'];
const PATTERNS = ['/^user:/', '/1$/', '/^a$/i', '/./s', '/^$/', '/\*/', '/\0/', '/^\d+$/'];

function pick(array $choices): mixed
{
    return $choices[mt_rand(0, count($choices) - 1)];
}

function one_in(int $count): bool
{
    return mt_rand(1, $count) === 1;
}

function some(callable $make): array
{
    return array_map(fn () => $make(), array_fill(0, mt_rand(0, 5), null));
}

function any_key(): mixed
{
    return one_in(15) ? pick([0, 1, -1, 1.5, true, null, new stdClass(), [['a']]]) : pick(KEYS);
}

function any_keys(): array
{
    $keys = some('any_key');
    if ($keys && one_in(4)) {
        $keys['alias'] = &$keys[0];
    }
    return $keys;
}

function any_value(): mixed
{
    static $plain, $troublesome;
    return match (true) {
        one_in(4) => mt_rand(-2, 2),
        one_in(12) => pick($troublesome ??= troublesome_values()),
        default => pick($plain ??= plain_values()),
    };
}

function any_pairs(): array
{
    $pairs = [];
    foreach (some(fn () => pick(KEYS)) as $key) {
        $pairs[$key] = any_value();
    }
    if ($pairs && one_in(4)) {
        $pairs['b'] = &$pairs[array_key_first($pairs)];
    }
    return $pairs;
}

function any_search(): mixed
{
    return pick([null, pick(PATTERNS), pick(PATTERNS), some(fn () => pick(KEYS)), [0, 1, 'a']]);
}

// Larder keeps no hits or creation time, and its sizes are its own, so only their types must agree.
function comparable(?array $entry): ?array
{
    foreach ($entry ?? [] as $field => $value) {
        $entry[$field] = match ($field) {
            'key', 'info', 'type', 'deletion_time' => $value,
            'value' => describe($value),
            'ttl' => $value > 0,
            default => get_debug_type($value),
        };
    }
    return $entry;
}

function iterate(mixed $search, int $format, int $chunk): array
{
    $iterator = new APCUIterator($search, $format, $chunk);
    $seen = [];
    try {
        foreach ($iterator as $key => $entry) {
            $seen[] = describe($key) . json_encode(array_map('describe', comparable($entry)));
        }
    } catch (LogicException) {
        return ['a value threw'];  // which one comes first depends on the order of the table
    }
    sort($seen);
    return [$seen, $iterator->valid(), $iterator->getTotalCount()];
}

function list_cache(): array
{
    $info = apcu_cache_info();
    $entries = array_map(fn ($entry) => serialize(comparable($entry)), $info['cache_list']);
    sort($entries);
    return [$info['num_entries'], $entries];
}

// APCu keeps an expired entry until something passes it, and until then apcu_delete finds it.
function write_expired(string $function, string $key, int $ttl): array
{
    $result = match ($function) {
        'apcu_inc' => apcu_inc($key, 3, $success, $ttl),
        'apcu_entry' => apcu_entry($key, fn () => 'computed', $ttl),
        default => $function($key, 'expired', $ttl),
    };
    $exists = apcu_exists($key);
    apcu_delete($key);
    return [$result, $exists];
}

// APCu's arrays of hits can have a key twice, and have "1" where any other PHP array would have 1.
function well_formed(mixed $hits): mixed
{
    return is_array($hits) ? array_combine(array_keys($hits), $hits) : $hits;
}

function fetch_each(array $keys): array
{
    return [well_formed(apcu_fetch($keys, $success)), $success];
}

function exists(mixed $keys): array|bool
{
    return well_formed(apcu_exists($keys));
}

function with_success(string $function, mixed $key, mixed ...$rest): array
{
    $success = 'untouched';
    $result = $rest ? $function($key, $rest[0], $success, $rest[1]) : $function($key, $success);
    return [$result, $success];
}

function entry(mixed $key, string $manner, mixed $value, mixed $ttl): array
{
    $calls = [];
    $result = apcu_entry($key, function (...$arguments) use (&$calls, $manner, $value) {
        $calls[] = $arguments;
        return match ($manner) {
            'returns' => $value,
            'throws' => throw new DomainException('no value'),
            'reads' => [apcu_fetch('user:1'), apcu_exists($arguments[0])],
            'nests' => apcu_entry('nested', fn () => $value),
            'stores its key' => [apcu_store($arguments[0], 'stored inside')],
        };
    }, $ttl);
    return [$result, $calls];
}

function cas_current(string $key, int $new): bool
{
    $current = apcu_fetch($key);
    return apcu_cas($key, is_scalar($current) ? (int) $current : 0, $new);
}

function key_info(mixed $key): ?array
{
    return comparable(apcu_key_info($key));
}

function delete_found(mixed $search): bool
{
    return apcu_delete(new APCUIterator($search, APC_ITER_KEY));
}

// A function's name, and its arguments.
function any_call(): array
{
    $write = pick(['apcu_store', 'apcu_store', 'apcu_add']);
    $count = pick(['apcu_inc', 'apcu_dec']);
    $manners = ['returns', 'returns', 'throws', 'reads', 'nests', 'stores its key'];
    $formats = [APC_ITER_ALL, APC_ITER_KEY, APC_ITER_NONE, mt_rand(0, 2047)];
    return match (mt_rand(0, 24)) {
        0, 1, 2, 3 => [$write, any_key(), any_value(), pick(TTLS)],
        4, 5 => [$write, any_pairs(), null, pick(TTLS)],
        6 => [$write, one_in(2) ? any_key() : any_pairs()],
        7, 8, 9 => ['with_success', 'apcu_fetch', any_key()],
        10, 11 => ['fetch_each', any_keys()],
        12 => ['exists', one_in(2) ? any_key() : any_keys()],
        // An object that is no iterator is a fatal error in APCu.
        13 => ['apcu_delete', one_in(2) && !is_object($key = any_key()) ? $key : any_keys()],
        14, 15 => ['with_success', $count, any_key(), pick(STEPS), pick(TTLS)],
        16 => [$count, any_key()],
        17 => ['apcu_cas', any_key(), mt_rand(-2, 2), pick(STEPS)],
        18 => ['cas_current', pick(KEYS), pick(STEPS)],
        19, 20 => ['entry', any_key(), pick($manners), any_value(), pick(TTLS)],
        21 => ['key_info', any_key()],
        22 => ['iterate', any_search(), pick($formats), pick([0, 1, 3, 100])],
        23 => ['write_expired', pick([$write, 'apcu_inc', 'apcu_entry']), pick(KEYS), -2],
        24 => pick([['delete_found', any_search()], ['list_cache'], ['apcu_clear_cache']]),
    };
}

set_error_handler(function (int $level, string $message) {
    echo " [level $level: $message]";
});
mt_srand((int) $argv[1]);
for ($number = 0; $number < (int) $argv[2]; $number++) {
    $arguments = any_call();
    $function = array_shift($arguments);
    echo "$function(", implode(', ', array_map('describe', $arguments)), ')';
    try {
        $result = describe($function(...$arguments));
        echo " = $result\n";
    } catch (Throwable $error) {
        echo ' threw ', $error::class, ': ', strtok($error->getMessage(), "\0"), "\n";
    }
}
