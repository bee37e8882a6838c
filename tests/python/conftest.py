"""A client of the `daemon` fixture."""

import pytest

import larder
from tests.support.programs import PATIENCE


@pytest.fixture
def cache(daemon):
    with larder.Client(daemon.socket, timeout=PATIENCE) as client:
        yield client
