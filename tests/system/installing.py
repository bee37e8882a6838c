"""For tests that install, package or link to the build, always inside a scratch folder."""

import subprocess
from pathlib import Path

from conftest import program

SOURCE = Path(__file__).resolve().parents[2]
# Compilers and lintian take long on a busy machine.
TOOL_PATIENCE = 300


def build_folder():
    return program("larderd").parents[1]


def succeed(*argv, **options):
    result = subprocess.run(argv, capture_output=True, text=True, timeout=TOOL_PATIENCE, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def install(prefix, *flags, **options):
    succeed("cmake", "--install", build_folder(), "--prefix", prefix, *flags, **options)
