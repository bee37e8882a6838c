<?php
// Keeps PHP's sessions with phpredis's handler, with locking turned on.

declare(strict_types=1);

require __DIR__ . '/scenario.php';

ini_set('session.save_handler', 'redis');
ini_set('session.save_path', 'tcp://127.0.0.1:' . server_port());
ini_set('session.serialize_handler', 'php');
ini_set('session.gc_maxlifetime', '1000');
ini_set('redis.session.locking_enabled', '1');
// By default a request soon stops waiting and goes on without the lock, which loses writes.
ini_set('redis.session.lock_retries', '-1');
ini_set('redis.session.lock_wait_time', '500');

function open_session(): void
{
    session_id('visitor');
    session_start();
}

// Whether the session's lock exists at each stage of one request.
function watch_lock(): array
{
    $redis = connect();
    $locked = fn () => $redis->exists('PHPREDIS_SESSION:visitor_LOCK') === 1;

    $seen = ['before' => $locked()];
    open_session();
    $_SESSION['name'] = 'Ada';
    $seen['during'] = $locked();
    session_write_close();
    return $seen + ['after' => $locked()];
}

// Each request adds one to a number in the session. Returns the numbers that it wrote.
function count_visits(int $requests): array
{
    $written = [];
    while (count($written) < $requests) {
        open_session();
        $written[] = $_SESSION['visits'] = ($_SESSION['visits'] ?? 0) + 1;
        usleep(1000); // Without the lock, another request would read the old number meanwhile.
        session_write_close();
    }
    return $written;
}

// What the session holds in the requests before and after it is destroyed.
function log_out(): array
{
    open_session();
    $_SESSION['name'] = 'Ada';
    session_write_close();
    open_session();
    $seen = ['before' => $_SESSION];
    session_destroy();
    open_session();
    $seen['after'] = $_SESSION;
    session_destroy();
    return $seen;
}

run_scenario();
