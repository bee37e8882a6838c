<?php
// Runs a test's piece of PHP, and reports its value, its warnings and what it threw as JSON.

declare(strict_types=1);

// JSON cannot hold bytes, so each becomes the character with its number.
function printable(mixed $value): mixed
{
    if (is_array($value)) {
        $keys = array_map('printable', array_keys($value));
        return array_combine($keys, array_map('printable', $value));
    }
    $widen = fn ($byte) => json_decode(sprintf('"\u%04x"', ord($byte[0])));
    return is_string($value) ? preg_replace_callback('/[\x80-\xff]/', $widen, $value) : $value;
}

function run_with_globals(string $__code): mixed
{
    foreach (array_keys($GLOBALS) as $__name) {
        if ($__name[0] !== '_') {
            global $$__name;
        }
    }
    try {
        return eval(preg_match('/[;}]\s*$/', $__code) ? $__code : "return $__code;");
    } finally {
        foreach (array_diff(array_keys(get_defined_vars()), array_keys($GLOBALS)) as $__name) {
            if ($__name[0] !== '_') {
                $GLOBALS[$__name] = $$__name;
            }
        }
    }
}

function evaluate(string $code): string
{
    $outcome = ['value' => null, 'warnings' => [], 'thrown' => null];
    set_error_handler(function (int $level, string $message) use (&$outcome) {
        $outcome['warnings'][] = $level === E_WARNING ? $message : "level $level";
    }, E_ALL & ~E_USER_ERROR);
    try {
        $outcome['value'] = run_with_globals($code);
    } catch (Throwable $error) {
        $outcome['thrown'] = [
            'class' => $error::class, 'code' => $error->getCode(),
            'message' => $error->getMessage(),
        ];
    }
    restore_error_handler();
    $flags = JSON_THROW_ON_ERROR | JSON_PRESERVE_ZERO_FRACTION;
    return json_encode(printable($outcome), $flags) . "\n";
}

// The other half of interpreter.Gate. It gives up at last, so that no orphan waits for ever.
function wait_at(string $folder): void
{
    file_put_contents("$folder/" . getmypid(), getmypid());
    rename("$folder/" . getmypid(), "$folder/reached");
    for ($end = time() + 60; !file_exists("$folder/open") && time() < $end;) {
        usleep(2000);
    }
}

// The keys that an iterator gives, in order of their names.
function keys_of(APCUIterator $iterator): array
{
    $keys = [];
    foreach ($iterator as $key => $_) {
        $keys[] = $key;
    }
    sort($keys, SORT_STRING);
    return $keys;
}
