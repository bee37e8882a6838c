"""The system tests' fixtures, and a client."""

import pytest
from system.conftest import PATIENCE, daemon, scratch, shm_scratch, start_daemon  # noqa: F401

import larder


@pytest.fixture
def cache(daemon):  # noqa: F811
    with larder.Client(daemon.socket, timeout=PATIENCE) as client:
        yield client
