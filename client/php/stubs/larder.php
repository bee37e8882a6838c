<?php
// What the extension declares, for editors and static analysers. Never load this file. For apcu_*
// and APCUIterator, use the stubs that your tool has for APCu.

namespace Larder;

/** Its message names the cause and the remedy, and its code is one of these. */
class Exception extends \RuntimeException
{
    public const OUT_OF_MEMORY = 3;
    /** Not applied, and never will be. */
    public const UNAVAILABLE = 4;
    /** A timeout or a crash came after the write was queued: it may have applied, or still may. */
    public const OUTCOME_UNKNOWN = 5;
    public const INVALID_ARGUMENT = 7;
    public const NOT_INTEGER = 8;
    public const TOO_LARGE = 9;
    public const PERMISSION_DENIED = 10;
    public const INCOMPATIBLE = 11;
    public const COMMAND_FAILED = 13;
    public const WRONG_TYPE = 14;
}

/**
 * Keys and values are bytes. Times are seconds, and a TTL of null is for ever. Any method may throw
 * an Exception.
 */
final class Client
{
    /** Null stands for php.ini's setting. It does not wait: the first call connects. */
    public function __construct(
        ?string $socket = null,
        ?int $database = null,
        ?string $prefix = null,
        ?float $timeout = null
    ) {
    }

    /** Null if the key is absent. */
    public function get(string $key): ?string
    {
    }

    /**
     * @param array<string|int> $keys
     * @return array<string> the values that were found, by key
     */
    public function getMany(array $keys): array
    {
    }

    public function exists(string $key): bool
    {
    }

    /** The time left; null if the key never expires, and false if it is absent. */
    public function ttl(string $key): float|false|null
    {
    }

    public function set(string $key, string $value, ?float $ttl = null): void
    {
    }

    /** Sets the key only if it is absent, and gives whether it was. */
    public function add(string $key, string $value, ?float $ttl = null): bool
    {
    }

    /** Gives whether the key was there. */
    public function delete(string $key): bool
    {
    }

    /**
     * Deletes the keys under the prefix that match a Redis glob, and counts them. It may outlast
     * the timeout.
     */
    public function deleteMatching(string $pattern): int
    {
    }

    /** Gives whether the key is there. */
    public function expire(string $key, ?float $ttl): bool
    {
    }

    /** An absent key counts as 0, and only then is the TTL used. */
    public function increment(string $key, int $by = 1, ?float $ttl = null): int
    {
    }

    /** As set(), but it returns once the write is queued. A read may overtake it. */
    public function post(string $key, string $value, ?float $ttl = null): void
    {
    }

    /** Waits for this worker's posts, and throws if one has failed since the last sync(). */
    public function sync(): void
    {
    }

    /**
     * On a miss, one process on the host calls the function, and the others wait for its value. For
     * $staleFor after the TTL, the others get the old value at once instead.
     *
     * @param callable(string): string $compute is given the key
     */
    public function getOrCompute(
        string $key,
        callable $compute,
        ?float $ttl = null,
        float $staleFor = 0.0
    ): string {
    }

    /**
     * Runs a Redis command. No prefix is added to its keys.
     *
     * @return null|int|string|array<mixed> where an error inside an array is an Exception
     */
    public function command(string|int|float ...$words): mixed
    {
    }

    public function ping(): void
    {
    }
}
