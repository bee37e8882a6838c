"""Fixtures that run either version."""

import os
import subprocess
from contextlib import ExitStack

import pytest

from tests.release.versions import ClientProgram, EitherDaemon, build_of
from tests.support.programs import die_with_parent, program


@pytest.fixture
def larderd(scratch, shm_scratch):
    """It is not started yet."""
    daemon = EitherDaemon(scratch, shm_scratch)
    yield daemon
    daemon.kill()


@pytest.fixture
def start_client(larderd):
    """start_client(version) gives a connected ClientProgram with that version's library."""
    with ExitStack() as cleanup:

        def start(version):
            folder = build_of(version) / "lib"
            process = subprocess.Popen(
                [program("release-client"), larderd.socket],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, "LD_LIBRARY_PATH": str(folder), "LD_BIND_NOW": "1"},
                preexec_fn=die_with_parent,
            )
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
            client = ClientProgram(process)
            client.step("open")
            assert client.libraries() == {(folder / "liblarder.so.0").resolve()}
            return client

        yield start
