"""The check on dependencies, run on small trees that keep and break its rules."""

import subprocess
from pathlib import Path

import pytest

CHECK = Path(__file__).resolve().parents[2] / "scripts/check_includes.py"
HEADERS = ["shm/a.hpp", "base/a.hpp", "config/a.hpp", "client/include/larder/a.h"]


@pytest.mark.parametrize(
    "source, header, fault",
    [
        ("daemon/server/x.cpp", '"shm/a.hpp"', ""),
        ("client/cli/x.cpp", '"base/a.hpp"', ""),
        ("shm/x.hpp", "<vector>", ""),
        ("shm/x.hpp", '"base/a.hpp"', "x.hpp:1: shm may not include base/a.hpp"),
        ("client/src/x.cpp", "<base/a.hpp>", "may not include"),
        ("daemon/store/x.cpp", '"../../config/a.hpp"', "may not include config/a.hpp"),
        ("daemon/ipc/x.cpp", "<larder/a.h>", "may not include"),
        ("daemon/new/x.cpp", "<vector>", "has no row"),
    ],
)
def test_rules(tmp_path, source, header, fault):
    for name in [*HEADERS, source]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#include {header}\n")
    result = subprocess.run([CHECK, source], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == (1 if fault else 0), result.stderr
    assert fault in result.stderr
