<?php
// Uses Symfony's RedisTagAwareAdapter, which keeps the keys of each tag in a set.

declare(strict_types=1);

require __DIR__ . '/scenario.php';
require 'Symfony/Component/Cache/autoload.php';

use Psr\Log\AbstractLogger;
use Symfony\Component\Cache\Adapter\RedisTagAwareAdapter;

// The adapter catches exceptions and logs them. This passes them on to the test, which fails.
class StderrLogger extends AbstractLogger
{
    public function log($level, $message, array $context = []): void
    {
        fwrite(STDERR, "$level: $message\n");
    }
}

function open_cache(string $namespace = 'app'): RedisTagAwareAdapter
{
    $cache = new RedisTagAwareAdapter(connect(), $namespace);
    $cache->setLogger(new StderrLogger());
    return $cache;
}

function save(RedisTagAwareAdapter $cache, string $key, array $tags): bool
{
    return $cache->save($cache->getItem($key)->set("value of $key")->tag($tags));
}

// Saves the items "$prefix1" to "$prefix$count" in one pipeline, and returns their keys.
function save_many(RedisTagAwareAdapter $cache, string $prefix, int $count, array $tags): array
{
    $keys = array_map(fn ($number) => "$prefix$number", range(1, $count));
    foreach ($cache->getItems($keys) as $key => $item) {
        $cache->saveDeferred($item->set(str_pad("value of $key", 500))->tag($tags));
    }
    return $cache->commit() ? $keys : throw new RuntimeException('commit() failed');
}

// Those of the keys that a new connection finds with their own values.
function served(array $keys, string $namespace = 'app'): array
{
    $found = [];
    foreach (open_cache($namespace)->getItems($keys) as $key => $item) {
        if ($item->isHit()) {
            $found[] = rtrim($item->get()) === "value of $key" ? $key : "WRONG $key";
        }
    }
    return $found;
}

function invalidate_tags(): array
{
    $cache = open_cache();
    $tags = ['apple' => ['fruit', 'red'], 'pear' => ['fruit'], 'brick' => ['red'], 'air' => []];
    $keys = array_keys($tags);
    return [
        'saved' => array_map(fn ($key) => save($cache, $key, $tags[$key]), $keys),
        'at first' => served($keys),
        'unused tag' => [$cache->invalidateTags(['blue']), served($keys)],
        'red' => [$cache->invalidateTags(['red']), served($keys)],
        'saved again' => [save($cache, 'brick', ['red']), served($keys)],
        'both' => [$cache->invalidateTags(['red', 'fruit']), served($keys)],
    ];
}

// An item that has left a tag's set, by a delete or a change of tags, outlives that tag.
function leave_tags(): array
{
    $cache = open_cache();
    $keys = ['deleted', 'retagged', 'kept'];
    array_map(fn ($key) => save($cache, $key, ['old']), $keys);
    $seen = ['delete' => [$cache->deleteItem('deleted'), served($keys)]];
    save($cache, 'deleted', []);
    save($cache, 'retagged', ['new']);
    return $seen + [
        'old' => [$cache->invalidateTags(['old']), served($keys)],
        'new' => [$cache->invalidateTags(['new']), served($keys)],
    ];
}

function clear_namespace(): array
{
    save(open_cache(), 'page', ['tag']);
    save(open_cache('other'), 'page', ['tag']);
    return [
        'cleared' => open_cache()->clear(),
        'here' => served(['page']),
        'in the other' => served(['page'], 'other'),
    ];
}

// How many of a tag's items are served before and after it is invalidated.
function invalidate_large_tag(int $count): array
{
    $cache = open_cache();
    $keys = [];
    for ($batch = 0; count($keys) < $count; ++$batch) {
        array_push($keys, ...save_many($cache, "page$batch.", 500, ['pages']));
    }
    save($cache, 'other', ['others']);
    return [
        'before' => count(served($keys)),
        'invalidated' => $cache->invalidateTags(['pages']),
        'after' => served([...$keys, 'other']),
    ];
}

// Each process invalidates the tag that all share. What it saved before that must then be gone.
function race_on_tag(int $rounds): array
{
    $cache = open_cache();
    $stale = [];
    foreach (range(1, $rounds) as $round) {
        $keys = save_many($cache, getmypid() . ".$round.", 50, ['shared']);
        $cache->invalidateTags(['shared']);
        array_push($stale, ...served($keys));
    }
    return $stale;
}

run_scenario();
