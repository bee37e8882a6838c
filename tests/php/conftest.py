"""The system tests' fixtures, and PHP processes that have the extension."""

from contextlib import ExitStack

import pytest
from fpm import Fpm
from interpreter import Gate, Php
from system.conftest import daemon, scratch, shm_scratch, start_daemon  # noqa: F401


@pytest.fixture
def start_php(daemon):  # noqa: F811
    """start_php({"larder.prefix": "a:"}) gives a Php that uses the `daemon` fixture."""
    with ExitStack() as cleanup:

        def start(settings=(), **options):
            settings = {"larder.socket": daemon.socket, **dict(settings)}
            return cleanup.enter_context(Php(settings, **options))

        yield start


@pytest.fixture
def php(start_php):
    return start_php()


@pytest.fixture
def start_fpm(daemon, scratch):  # noqa: F811
    """start_fpm(shop={"larder.prefix": "a:"}) gives an Fpm with one pool for each keyword."""
    with ExitStack() as cleanup:

        def start(workers=2, **pools):
            pools = {name: {"larder.socket": daemon.socket, **own} for name, own in pools.items()}
            return cleanup.enter_context(Fpm(scratch, pools, workers))

        yield start


@pytest.fixture
def gate(scratch):  # noqa: F811
    return Gate(scratch)
