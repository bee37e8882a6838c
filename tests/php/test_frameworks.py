"""Frameworks' own APCu code. Each test also runs on APCu, which shows that it expects no more."""

import pytest

SYMFONY = r"""
    require 'Symfony/Component/Cache/autoload.php';
    class_alias(Symfony\Component\Cache\Adapter\ApcuAdapter::class, 'Adapter');
    class_alias(Symfony\Component\Cache\Adapter\TagAwareAdapter::class, 'Tagged');
    $cache = new Adapter('app');
    $save = fn ($cache, $key, $value) => $cache->save($cache->getItem($key)->set($value));
    $hits = fn ($cache, $keys) => array_map(
        fn ($item) => $item->get(),
        array_filter(iterator_to_array($cache->getItems($keys)), fn ($item) => $item->isHit()),
    );"""
LARAVEL = r"""
    require 'Illuminate/Cache/autoload.php';
    $store = new Illuminate\Cache\ApcStore(new Illuminate\Cache\ApcWrapper(), 'app:');
    $cache = new Illuminate\Cache\Repository($store);"""


@pytest.fixture(params=["larder", "apcu"])
def php(request, start_php):
    others = ["mbstring", "ctype"]
    return start_php({"larder.prefix": "pool:"}, extensions=[request.param, *others])


def test_what_frameworks_check_first(php):
    # MediaWiki, when it chooses a local cache and in its installer.
    assert php("function_exists('apcu_fetch') && ini_get('apc.enabled')") is True
    assert php("PHP_SAPI !== 'cli' || ini_get('apc.enable_cli')") is True
    # Nextcloud and Symfony.
    assert php("[extension_loaded('apcu'), phpversion('apcu'), apcu_enabled()]") == [
        True, "5.1.22", True]
    assert php("[ini_get('apc.enabled'), ini_get('apc.enable_cli')]") == ["1", "1"]
    assert php("class_exists('APCUIterator', false)") is True
    # Composer's check of "ext-apcu".
    assert php("in_array('apcu', get_loaded_extensions())") is True
    assert php("(new ReflectionExtension('apcu'))->getVersion()") == "5.1.22"
    # Nextcloud's setup check divides by these.
    memory = php("apcu_sma_info(true)")
    assert 0 < memory["avail_mem"] <= memory["num_seg"] * memory["seg_size"]
    assert php("apcu_cache_info(true)")["expunges"] == 0


def test_calls_in_the_manner_of_nextcloud(php):
    php("apcu_store(['id/files/a' => 1, 'id/files/b' => 2, 'id/users/a' => 3])")
    assert php("""apcu_delete(new APCUIterator('/^' . preg_quote('id/files/', '/') . '/',
        APC_ITER_KEY))""") is True
    assert php("keys_of(new APCUIterator())") == ["id/users/a"]
    # Its locks count up and down, and are taken exclusively with cas.
    assert php("""[apcu_add('lock', 0), apcu_inc('lock', 1, $ok, 3600), apcu_cas('lock', 0, -1),
        apcu_dec('lock'), apcu_cas('lock', 0, -1), apcu_fetch('lock')]""") == [
        True, 1, False, 0, True, -1]


def test_symfony_items(php):
    assert php(SYMFONY + "return Adapter::isSupported();") is True
    values = {"null": None, "false": False, "digits": "12", "int": 12, "list": [1.5, "x"]}
    php("""foreach (['null' => null, 'false' => false, 'digits' => '12', 'int' => 12,
                     'list' => [1.5, 'x']] as $key => $value) {
            $cache->saveDeferred($cache->getItem($key)->set($value)->expiresAfter(500));
        }""")
    assert php("$cache->commit()") is True
    assert php(f"$hits(new Adapter('app'), {[*values, 'absent']})") == values
    assert 400 < php("apcu_key_info('app:int')")["ttl"] <= 500
    assert php("[$cache->deleteItem('int'), $cache->hasItem('int'), $cache->hasItem('null')]") == [
        True, False, True]
    assert php.attempt("$save($cache, 'closure', fn () => 1)").value is False
    assert php("""[$cache->get('date', fn () => new DateTime('2020-02-29'))->format('md'),
        $cache->get('date', fn () => new DateTime('2021-01-01'))->format('md')]""") == ["0229"] * 2


def test_symfony_namespaces_versions_and_tags(php):
    php(SYMFONY + "$other = new Adapter('other', 0, 'v1'); $save($other, 'k', 'kept');")
    php("$save($cache, 'k', 1); $save($cache, 'user.1', 2);")
    assert php("[$cache->clear('user'), $hits($cache, ['k', 'user.1'])]") == [True, {"k": 1}]
    assert php("[$cache->clear(), $hits($cache, ['k'])]") == [True, []]
    assert php("$hits(new Adapter('other', 0, 'v1'), ['k'])") == {"k": "kept"}
    assert php("$hits(new Adapter('other', 0, 'v2'), ['k'])") == []
    assert php("""
        $tagged = new Tagged($cache);
        foreach (['a' => 'red', 'b' => 'blue'] as $key => $tag) {
            $tagged->save($tagged->getItem($key)->set($key)->tag($tag));
        }
        $tagged->invalidateTags(['red']);
        return $hits(new Tagged($cache), ['a', 'b']);""") == {"b": "b"}


def test_laravel(php):
    php(LARAVEL + "$cache->putMany(['a' => '1', 'b' => [2.5]], 500); $cache->forever('c', 3);")
    assert php("$cache->many(['a', 'b', 'c', 'd'])") == {"a": "1", "b": [2.5], "c": 3, "d": None}
    assert php("[$cache->add('c', 0, 9), $cache->increment('c', 4), $cache->decrement('n')]") == [
        False, 7, -1]
    assert php("[$cache->remember('r', 9, fn () => 1), $cache->remember('r', 9, fn () => 2)]") == [
        1, 1]
    assert php("[$cache->pull('a'), $cache->has('a'), $cache->forget('a')]") == ["1", False, False]
    assert php("""
        $cache->tags('red')->put('k', 'red', 500);
        $cache->tags('blue')->put('k', 'blue', 500);
        $cache->tags('red')->flush();
        return [$cache->tags('red')->get('k'), $cache->tags('blue')->get('k')];
    """) == [None, "blue"]
    assert php(r"""
        $limiter = new Illuminate\Cache\RateLimiter($cache);
        return array_map(fn () => $limiter->attempt('login', 3, fn () => true, 500), range(1, 5));
    """) == [True] * 3 + [False] * 2
    assert php("[$cache->flush(), $cache->get('c')]") == [True, None]
