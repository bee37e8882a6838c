"""What today's programs do when the released daemon lacks a feature."""

import json

import pytest
from versions import RELEASED


@pytest.fixture
def released(larderd):
    """The released daemon, with today's larder-cli."""
    larderd.start_version(RELEASED)
    larderd.cli_program = "larder-cli"
    return larderd


def test_a_script_is_refused_as_incompatible(released):
    refused = released.cli("eval", "redis.call('set', 'k', 'v')", 0)
    assert refused.returncode == 3 and b"needs a later daemon" in refused.stderr
    assert released.ok("dbsize") == b"0\n"


def test_top_gives_errors_as_unknown_and_the_rest_as_usual(released):
    released.ok("set", "k", "v")
    sample = json.loads(released.ok("top", "--json", "--interval", "0.05", "--count", 1))
    assert (sample["keys"], sample["writes_per_sec"]) == (1, 0)
    assert sample["errors_per_sec"] is sample["unknown_commands_per_sec"] is None
    assert sample["errors_by_code"] == sample["errors_by_client"] == []
