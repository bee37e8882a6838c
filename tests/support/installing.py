"""For tests that install, package or link to the build, always inside a scratch folder."""

import subprocess
from pathlib import Path

from tests.support.programs import LONG_PATIENCE, program

SOURCE = Path(__file__).resolve().parents[2]


def build_folder():
    return program("larderd").parents[1]


def succeed(*argv, **options):
    result = subprocess.run(argv, capture_output=True, text=True, timeout=LONG_PATIENCE, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def install(prefix, *flags, **options):
    succeed("cmake", "--install", build_folder(), "--prefix", prefix, *flags, **options)
