<?php
// Values that are awkward to store, and a way to compare them exactly.

declare(strict_types=1);

enum Suit: string
{
    case Hearts = 'H';
}

class Point
{
    public function __construct(public int $x, protected ?float $y, private mixed $label)
    {
    }
}

class Sleeper
{
    public $kept = 'kept';
    public $dropped = 'default';

    public function __sleep(): array
    {
        return ['kept'];
    }

    public function __wakeup(): void
    {
        $this->dropped = 'woken';
    }
}

// These two use the cache while it is in the middle of a call on their behalf.
class ReadsOnWaking
{
    public $before = 'a value long enough to be overwritten by the inner read';
    public $seen;

    public function __wakeup(): void
    {
        $this->seen = apcu_fetch('inner');
    }
}

class WritesOnSleeping
{
    public $seen;

    public function __serialize(): array
    {
        $inner = ['nested', new Point(1, null, str_repeat('n', 90))];
        return ['stored' => apcu_store('inner', $inner)];
    }

    public function __unserialize(array $data): void
    {
        $this->seen = [$data, apcu_exists('inner'), apcu_fetch('inner')];
    }
}

class ThrowsOnSleeping
{
    public function __sleep(): array
    {
        throw new LogicException('cannot sleep');
    }
}

class ThrowsOnWaking
{
    public function __wakeup(): void
    {
        throw new LogicException('cannot wake');
    }
}

class ThrowsOnUnserializing
{
    public function __unserialize(array $data): void
    {
        throw new LogicException('cannot unserialize');
    }
}

function plain_values(): array
{
    $shared = new Point(1, -0.0, ['x']);
    $cycle = new stdClass();
    $cycle->self = $cycle;
    $aliased = ['a' => 1];
    $aliased['b'] = &$aliased['a'];
    $recursive = [1];
    $recursive[] = &$recursive;
    $sleeper = new Sleeper();
    $sleeper->dropped = 'changed';
    $holed = [1, 2, 3];
    unset($holed[1]);
    $deep = [];
    while (count($deep, COUNT_RECURSIVE) < 300) {
        $deep = [$deep];
    }
    return [
        null, true, false, 0, 1, -1, 42, PHP_INT_MAX, PHP_INT_MAX - 1, PHP_INT_MIN, PHP_INT_MIN + 1,
        0.0, -0.0, 1.0, 0.1 + 0.2, 1e308, 5e-324, INF, -INF, NAN,
        '', 'x', 'text', '0', '1', '-1', '42', '-0', '007', '+1', ' 1', '1 ', "1\n",
        '1.0', '1e3', '-', '9223372036854775807', '9223372036854775808',
        '-9223372036854775808', '-9223372036854775809', 'i:1;', 'N;', 'b:0;',
        "\0", "a\0b", "\xff", "\xffPH", "\xffPHP", "\xffPHPs", "\xffPHPa:0:{}",
        str_repeat('s', 255), str_repeat('m', 4097), str_repeat('l', 70000),
        [], [[]], [1, 2, 3], $holed, [2 => 'a', 1 => 'b'], [-5 => 1, PHP_INT_MAX => 2, '' => 3],
        ['01' => '1', "\0" => null, 'f' => [0.1, -0.0, NAN, INF], 't' => [true, false]],
        range(0, 999), array_fill_keys(range('a', 'z'), 'same'), $deep, $aliased, $recursive,
        new stdClass(), $shared, [$shared, $shared], $cycle, $sleeper, Suit::Hearts, [Suit::Hearts],
        new ArrayObject([1, 'k' => 2]), new DateTimeImmutable('2020-02-29 12:00:00.5 UTC'),
    ];
}

function troublesome_values(): array
{
    return [
        new ReadsOnWaking(), [new ReadsOnWaking(), 'after'], new WritesOnSleeping(),
        ['before', new WritesOnSleeping(), 'after'], new ThrowsOnSleeping(), new ThrowsOnWaking(),
        [1, new ThrowsOnWaking()], new ThrowsOnUnserializing(), fn () => 1, [1, fn () => 1],
        new class {
        }, [STDIN],
    ];
}

// It shows types, signs of zero and what is shared with what, and cuts long text to a digest.
function describe(mixed $value): string
{
    try {
        $text = serialize(disarmed($value));
    } catch (Throwable) {
        $text = get_debug_type($value);
    }
    $text = addcslashes($text, "\0..\37\177..\377");
    return strlen($text) > 200 ? substr($text, 0, 160) . '...' . md5($text) : $text;
}

// Replaces the objects whose hooks would hide their state from serialize(), or write to the cache.
function disarmed(mixed $value, int $depth = 3): mixed
{
    if ($value instanceof Sleeper || $value instanceof WritesOnSleeping) {
        return [$value::class => get_object_vars($value)];
    }
    if (is_array($value) && $depth > 0) {
        foreach ($value as $key => $member) {
            if (is_object($member) || is_array($member)) {
                $replacement = disarmed($member, $depth - 1);
                if (!ReflectionReference::fromArrayElement($value, $key)) {
                    $value[$key] = $replacement;
                }
            }
        }
    }
    return $value;
}
