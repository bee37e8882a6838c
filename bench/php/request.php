<?php
// One request of an application that uses Symfony's cache: 50 reads, and perhaps some writes.

declare(strict_types=1);

require 'Symfony/Component/Cache/autoload.php';

use Symfony\Component\Cache\Adapter\ApcuAdapter;
use Symfony\Component\Cache\Adapter\RedisAdapter;

const ITEMS = 1000;
const READS = 50;

// Half are texts of 200 bytes, and half are records of 10 fields.
function value_of(int $number): string|array
{
    $fields = array_map(fn ($field) => "field $field of $number", range(0, 9));
    return $number % 2 ? str_pad("$number", 200) : array_combine(range('a', 'j'), $fields);
}

if (extension_loaded('redis')) {
    $redis = new Redis();
    $redis->pconnect($_GET['redis']);
    $cache = new RedisAdapter($redis, 'app', 3600);
} else {
    $cache = new ApcuAdapter('app', 3600);
}

if (isset($_GET['fill'])) {
    $written = range(0, ITEMS - 1);
} else {
    mt_srand((int) $_GET['seed']);
    $first = mt_rand(0, ITEMS - 1);
    $keys = array_map(fn ($step) => 'item' . ($first + 17 * $step) % ITEMS, range(1, READS));
    $items = $_GET['batch'] ? $cache->getItems($keys) : array_map($cache->getItem(...), $keys);
    foreach ($items as $item) {
        $item->isHit() || throw new RuntimeException("lost {$item->getKey()}");
    }
    $written = array_map(fn () => mt_rand(0, ITEMS - 1), array_fill(0, (int) $_GET['writes'], 0));
}
foreach ($written as $number) {
    $item = $cache->getItem("item$number")->set(value_of($number));
    $cache->save($item) || throw new RuntimeException("cannot save item$number");
}
echo 'done';
