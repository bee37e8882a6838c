"""rate-limiter-flexible, unchanged, against larderd through each of Node's two Redis clients."""

from itertools import chain
from pathlib import Path

import pytest

from tests.libraries.targets import run_alone, run_together, target_fixture  # noqa: F401

PROGRAMS = Path(__file__).parents[1] / "node/libraries"


@pytest.fixture(params=["ioredis", "node-redis"])
def limiter(request, target):
    """The command line of the program, up to its scenario."""
    assert (PROGRAMS / "../node_modules").is_dir(), "run npm ci in tests/node"
    return "node", PROGRAMS / "rate_limiter.js", target.port, request.param


def test_limiter_of_30_lets_30_of_150_concurrent_requests_through(limiter, target):
    attempts = sorted(chain(*run_together(3, *limiter, "burst")), key=lambda each: each["count"])
    assert attempts == [{"passed": count <= 30, "count": count} for count in range(1, 151)]
    assert target("get", "limit:user") == b"150"
    assert 0 < target("ttl", "limit:user") <= 1000


def test_limiter_penalises_rewards_blocks_and_forgets(limiter, target):
    seen = run_alone(*limiter, "adjust")
    assert 1_000_000 < seen.pop("blockedMs") <= 5_000_000
    assert seen == {
        "penalty": 3,
        "reward": 2,
        "attempts": [{"passed": True, "count": 3}, {"passed": False, "count": 4}],
        "deleted": True,
        "afterDelete": {"passed": True, "count": 1},
    }
    assert target("get", "limit:user") == b"1"
