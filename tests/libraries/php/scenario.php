<?php
// How the programs here are run: php PROGRAM PORT SCENARIO [NUMBER...]

declare(strict_types=1);

// Whatever php.ini says, a warning must reach the test, which fails on it.
error_reporting(E_ALL);
ini_set('display_errors', 'stderr');

function server_port(): int
{
    return (int) $_SERVER['argv'][1];
}

function connect(): Redis
{
    $redis = new Redis();
    $redis->connect('127.0.0.1', server_port());
    return $redis;
}

// Calls the function that the command line names, and prints its result as JSON. It first waits for
// its input to end, which lets a test start several processes at the same moment.
function run_scenario(): void
{
    [, , $scenario] = $_SERVER['argv'];
    $numbers = array_map('intval', array_slice($_SERVER['argv'], 3));
    // After an echo, PHP would take the headers to be sent and refuse to start a session.
    fwrite(STDOUT, "ready\n");
    stream_get_contents(STDIN);
    echo json_encode($scenario(...$numbers), JSON_THROW_ON_ERROR);
}
