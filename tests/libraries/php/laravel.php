<?php
// Uses Laravel's cache, tags, locks and limiters over phpredis, without the rest of the framework.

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

function open_redis(): RedisManager
{
    $servers = ['default' => ['host' => '127.0.0.1', 'port' => server_port()]];
    return new RedisManager(null, 'phpredis', $servers);
}

function open_cache(): Repository
{
    return new Repository(new RedisStore(open_redis(), 'app'));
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

// What is read before and after the whole cache is flushed.
function flush_all(): array
{
    $cache = open_cache();
    $cache->put('ann', 'Ann', LIFETIME);
    return [$cache->get('ann'), $cache->flush(), $cache->get('ann')];
}

// What one connection reads after each flush. A reply that phpredis left unread would show here as
// the value of another key.
function flush_tags(): array
{
    $cache = open_cache();
    $cache->tags(['people', 'authors'])->put('ann', 'Ann', LIFETIME);
    $cache->tags(['people', 'artists'])->forever('bob', 'Bob');
    $cache->tags('visits')->increment('home', 7);
    $cache->put('cy', 'Cy', LIFETIME);
    $read = fn () => [
        $cache->tags(['people', 'authors'])->get('ann'),
        $cache->tags(['people', 'artists'])->get('bob'),
        $cache->tags('visits')->get('home'),
        $cache->get('cy'),
    ];
    $seen = ['at first' => $read()];
    foreach (['unused', 'authors', 'people', 'visits'] as $tag) {
        $cache->tags($tag)->flush();
        $seen[$tag] = $read();
    }
    return $seen;
}

// How many of a tag's items are served before and after it is flushed.
function flush_large_tag(int $count): array
{
    $pages = open_cache()->tags('pages');
    $keys = array_map(fn ($number) => "page$number", range(1, $count));
    array_map(fn ($key) => $pages->put($key, $key, LIFETIME), $keys);
    $served = fn () => count(array_filter($keys, fn ($key) => $pages->get($key) === $key));
    return [$served(), $pages->flush(), $served()];
}

// Whether each attempt was let through by what an application calls as Redis::throttle().
function throttle(int $limit, int $attempts): array
{
    $throttle = open_redis()->throttle('mail')->allow($limit)->every(LIFETIME)->block(0);
    return array_map(fn () => $throttle->then(fn () => true, fn () => false), range(1, $attempts));
}

// Enters Redis::funnel() from inside itself until it is turned away, twice. Returns the depths.
function fill_funnel(int $limit): array
{
    $funnel = open_redis()->funnel('import')->limit($limit)->releaseAfter(LIFETIME)->block(0);
    $enter = function () use ($funnel, &$enter) {
        return $funnel->then(fn () => 1 + $enter(), fn () => 0);
    };
    return [$enter(), $enter()];
}

run_scenario();
