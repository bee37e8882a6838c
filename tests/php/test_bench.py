"""Only that every row of the benchmark runs and every read hits. No figure is judged."""

import subprocess
import sys
from pathlib import Path

from tests.php.fpm import fpm_program
from tests.php.interpreter import module
from tests.support.programs import LONG_PATIENCE, program


def test_every_row_runs():
    output = subprocess.check_output([
        sys.executable, Path(__file__).parents[2] / "bench/php_client.py",
        "--larderd", program("larderd"), "--extension", module(), "--fpm", fpm_program(),
        "--valkey", "redis-server", "--keys", "20", "--calls", "10", "--requests", "2",
        "--rounds", "1",
    ], text=True, timeout=LONG_PATIENCE)
    assert output.count("x)  larder ") == 14, output
