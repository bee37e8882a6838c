"""A real larderd that sees a memory limit of 128 MiB, in a mount namespace of its own."""

import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import Daemon, program, run

MIB = 1 << 20
CGROUPS = Path("/sys/fs/cgroup")
ADVICE = "Lower maxmemory to 42mb, or raise the limit to 217M"


@pytest.fixture
def limited(scratch, shm_scratch):
    """A Daemon, not yet started, for which a folder of limits is mounted over the real ones."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    folders = [Path(mount[1]) for mount in mounts if mount[2] in ("cgroup", "cgroup2")]
    folders = [folder.relative_to(CGROUPS) for folder in folders if folder.is_relative_to(CGROUPS)]
    for folder in folders:
        (scratch / "limits" / folder).mkdir(parents=True, exist_ok=True)
        for name in ("memory.max", "memory.limit_in_bytes"):
            (scratch / "limits" / folder / name).write_text(f"{128 * MIB}\n")

    script = f'mount --bind {scratch}/limits {CGROUPS} && exec "$0" "$@"'
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    if not folders or subprocess.run([*inside, "true"], check=False).returncode != 0:
        pytest.skip("needs mounted cgroups, and the right to make a user namespace")
    wrapper = scratch / "larderd"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([*inside, str(program("larderd"))])} "$@"\n')
    wrapper.chmod(0o700)

    daemon = Daemon(scratch, shm_scratch)
    daemon.daemon_program = wrapper
    yield daemon
    daemon.kill()


def test_zero_fits_the_limit_and_a_larger_size_is_warned_of(limited):
    limited.start("--maxmemory", 0)
    assert limited.info("maxmemory") == str(42 * MIB)
    assert "does not fit" not in limited.log()

    limited.ok("config", "set", "maxmemory", "120mb")
    assert limited.info("maxmemory") == str(120 * MIB)
    assert ADVICE in limited.log()


def test_check_warns_and_succeeds(limited):
    flags = (*limited.arguments(), "--maxmemory", "120mb", "--check")
    result = run(limited.daemon_program, *flags)
    assert result.returncode == 0 and ADVICE in result.stderr.decode()
