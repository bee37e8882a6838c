"""PHP processes that have the extension."""

from contextlib import ExitStack

import pytest

from tests.php.fpm import Fpm
from tests.php.interpreter import Gate, Php


@pytest.fixture
def start_php(daemon):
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
def start_fpm(daemon, scratch):
    """start_fpm(shop={"larder.prefix": "a:"}) gives an Fpm with one pool for each keyword."""
    with ExitStack() as cleanup:

        def start(workers=2, **pools):
            pools = {name: {"larder.socket": daemon.socket, **own} for name, own in pools.items()}
            return cleanup.enter_context(Fpm(scratch, pools, workers))

        yield start


@pytest.fixture
def gate(scratch):
    return Gate(scratch)
