"""Fixtures and steps for tests of a near cache in front of a Cluster."""

import json
import tempfile

import pytest

from tests.support.programs import wait_until
from tests.support.upstreams import DATABASE, connect, link_count, start_near_cache
from tests.upstream.clusters import Cluster


class Cache:
    """A daemon whose bound is so long that only an invalidation can explain a new value."""

    def __init__(self, start_daemon, scratch, url, max_stale="60s", **keys):
        self.front = start_near_cache(start_daemon, scratch, url, max_stale=max_stale, **keys)
        self.daemon = self.front.daemon

    def __call__(self, *words):
        with connect(self.front) as client:
            return client(*words)

    def cli(self, *words):
        return self.daemon.cli("-n", DATABASE, *words)

    def ok(self, *words):
        return self.daemon.ok("-n", DATABASE, *words)

    def get_many(self, keys):
        done = self.cli("--json", "mget", *keys)
        assert not done.stderr
        return [json.loads(line)["value"] for line in done.stdout.splitlines()]

    def count(self, field):
        return link_count(self.daemon, field)

    def has_copy(self, key):
        return key.encode() in self("keys", "*")

    def wait_for_copy(self, key, value):
        wait_until(lambda: self("get", key) == value and self.has_copy(key), f"a copy of {key}")


@pytest.fixture(name="shared_cluster", scope="module")
def shared_cluster_fixture():
    """Shared, because a new master serves nothing for two seconds."""
    with tempfile.TemporaryDirectory(prefix="larder-scratch-", dir="/tmp") as folder:
        with Cluster(folder, masters=3, spares=1) as started:
            yield started


@pytest.fixture(name="cluster")
def cluster_fixture(shared_cluster):
    """Three masters have slots, but not always the same ones."""
    for master in shared_cluster.masters():
        master.ok("flushall")
    shared_cluster.reset_statistics()
    yield shared_cluster
    for node in shared_cluster.nodes:
        node.resume()
