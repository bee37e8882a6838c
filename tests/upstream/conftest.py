"""The fixtures of this folder. Each is defined beside the steps that go with it."""

from tests.support.transparent import connect_fixture, near_fixture, program_fixture  # noqa: F401
from tests.upstream.certificates import authority_fixture  # noqa: F401
from tests.upstream.cluster_steps import cluster_fixture, shared_cluster_fixture  # noqa: F401
from tests.upstream.near_steps import proxy_fixture, start_fixture  # noqa: F401
