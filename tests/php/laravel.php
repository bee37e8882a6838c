<?php
// Uses Laravel's cache, locks and rate limiters over phpredis, without the rest of the framework.

declare(strict_types=1);

require __DIR__ . '/scenario.php';
require 'Illuminate/Cache/autoload.php';
require 'Illuminate/Redis/autoload.php';

use Illuminate\Cache\RateLimiter;
use Illuminate\Cache\RedisStore;
use Illuminate\Cache\Repository;
use Illuminate\Redis\RedisManager;

// In seconds. Nothing expires while a test runs.
const LIFETIME = 1000;

function open_cache(): Repository
{
    $servers = ['default' => ['host' => '127.0.0.1', 'port' => server_port()]];
    return new Repository(new RedisStore(new RedisManager(null, 'phpredis', $servers), 'app'));
}

// Tries to add each key with this process's id. Returns the id, the keys won, and what each holds.
function add_keys(int $count): array
{
    $cache = open_cache();
    $keys = array_map(fn ($number) => "key$number", range(1, $count));
    $won = array_filter($keys, fn ($key) => $cache->add($key, ['owner' => getmypid()], LIFETIME));
    return ['id' => getmypid(), 'won' => array_values($won), 'values' => $cache->many($keys)];
}

function pass_lock(): array
{
    $cache = open_cache();
    [$first, $second] = [$cache->lock('job', LIFETIME), $cache->lock('job', LIFETIME)];
    return [
        'first takes' => $first->get(),
        'second takes while held' => $second->get(),
        'second releases while held' => $second->release(),
        'first releases' => $first->release(),
        'first releases again' => $first->release(),
        'second takes' => $second->get(),
        'restored copy releases' => $cache->restoreLock('job', $second->owner())->release(),
    ];
}

// Adds one to a number with a read and a write, under a lock. Returns the numbers that it wrote.
function count_under_lock(int $times): array
{
    $cache = open_cache();
    $add_one = function () use ($cache) {
        $number = $cache->get('count', 0) + 1;
        usleep(1000); // Without the lock, another process would read the old number meanwhile.
        $cache->forever('count', $number);
        return $number;
    };
    $lock = $cache->lock('job', LIFETIME)->betweenBlockedAttemptsSleepFor(1);
    return array_map(fn () => $lock->block(LIFETIME, $add_one), range(1, $times));
}

// Whether each attempt was let through, and then whether one is after the limiter is cleared.
function attempt_logins(int $limit, int $attempts): array
{
    $limiter = new RateLimiter(open_cache());
    $attempt = fn () => $limiter->attempt('login', $limit, fn () => true, LIFETIME);
    $seen = ['passed' => array_map($attempt, range(1, $attempts))];
    $seen['wait'] = $limiter->availableIn('login');
    $limiter->clear('login');
    return $seen + ['passed after clear' => $attempt()];
}

// The count that the limiter gives for each hit.
function hit_limiter(int $hits): array
{
    $limiter = new RateLimiter(open_cache());
    return array_map(fn () => $limiter->hit('login', LIFETIME), range(1, $hits));
}

run_scenario();
