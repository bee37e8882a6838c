<?php
// Uses Symfony's Lock, which keeps the holders of each lock in a sorted set, by their deadlines.

declare(strict_types=1);

require __DIR__ . '/scenario.php';
require 'Symfony/Component/Lock/autoload.php';

use Symfony\Component\Lock\Exception\LockConflictedException;
use Symfony\Component\Lock\Exception\LockExpiredException;
use Symfony\Component\Lock\Key;
use Symfony\Component\Lock\LockFactory;
use Symfony\Component\Lock\LockInterface;
use Symfony\Component\Lock\Store\RedisStore;

// In seconds. Nothing with this lifetime expires while a test runs.
const LIFETIME = 1000;

function new_lock(): LockInterface
{
    return (new LockFactory(new RedisStore(connect())))->createLock('job', LIFETIME, false);
}

// A blocking acquire() would sleep for 100 ms between attempts.
function retry(callable $attempt): void
{
    while (!$attempt()) {
        usleep(500);
    }
}

function pass_exclusive_lock(): array
{
    [$first, $second] = [new_lock(), new_lock()];
    $seen = [
        'first takes' => $first->acquire(),
        'first takes again' => $first->acquire(),
        'second takes while held' => $second->acquire(),
        'second reads while held' => $second->acquireRead(),
    ];
    $second->release();
    $seen['first holds after second releases'] = $first->isAcquired();
    $first->release();
    $seen['first holds after it releases'] = $first->isAcquired();
    $seen['second takes'] = $second->acquire();
    $second->refresh(5 * LIFETIME);
    return $seen;
}

function share_lock(): array
{
    [$first, $second, $writer] = [new_lock(), new_lock(), new_lock()];
    $seen = [
        'both read' => $first->acquireRead() && $second->acquireRead(),
        'writer takes from two' => $writer->acquire(),
        'first is promoted beside second' => $first->acquire(),
    ];
    $second->release();
    $seen += [
        'writer takes from one' => $writer->acquire(),
        'first is promoted alone' => $first->acquire(),
        'second reads after promotion' => $second->acquireRead(),
        'first is demoted' => $first->acquireRead(),
        'second reads after demotion' => $second->acquireRead(),
    ];
    $first->release();
    $second->release();
    return $seen;
}

// Takes the lock, cuts its lifetime to a millisecond, and waits for the server to let it lapse.
function let_lapse(RedisStore $store, string $take): Key
{
    $key = new Key('job');
    $store->$take($key);
    try {
        $store->putOffExpiration($key, 0.001);
    } catch (LockExpiredException) {
        // The millisecond passed before the reply came.
    }
    retry(fn () => !$store->exists($key));
    return $key;
}

function outlive_holders(): array
{
    $store = new RedisStore(connect(), LIFETIME);
    $writer = let_lapse($store, 'save');
    $reader = new_lock();
    $seen = ['reads after the writer lapsed' => $reader->acquireRead()];
    try {
        $store->putOffExpiration($writer, LIFETIME);
        $seen['lapsed writer renews'] = true;
    } catch (LockConflictedException) {
        $seen['lapsed writer renews'] = false;
    }
    let_lapse($store, 'saveRead');
    return $seen + [
        'holds after another reader lapsed' => $reader->isAcquired(),
        'is promoted' => $reader->acquire(),
    ];
}

// Adds one to a number under the exclusive lock, and reads it twice under the shared one.
function count_under_lock(int $times): array
{
    [$redis, $lock] = [connect(), new_lock()];
    $seen = ['written' => [], 'changes under a reader' => 0];
    while (count($seen['written']) < $times) {
        retry($lock->acquire(...));
        $seen['written'][] = $number = (int) $redis->get('count') + 1;
        usleep(1000); // Without the lock, another process would read the old number meanwhile.
        $redis->set('count', $number);
        $lock->release();

        retry($lock->acquireRead(...));
        $number = $redis->get('count');
        usleep(1000);
        $seen['changes under a reader'] += (int) ($redis->get('count') !== $number);
        $lock->release();
    }
    return $seen;
}

run_scenario();
