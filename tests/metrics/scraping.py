"""Reads metrics as Prometheus would."""

import http.client
import subprocess
from contextlib import closing
from pathlib import Path

from tests.support.programs import PATIENCE

SOURCE = Path(__file__).parents[2]


def promtool(*words, stdin=b""):
    done = subprocess.run(["promtool", *words], input=stdin, capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def samples_in(page):
    """Each series, as it is written, with its value."""
    lines = [line for line in page.decode("ascii").splitlines() if not line.startswith("#")]
    samples = {series: float(value) for series, value in (line.rsplit(" ", 1) for line in lines)}
    assert len(samples) == len(lines), "a series appears twice"
    return samples


def scrape(port):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request("GET", "/metrics")
        response = connection.getresponse()
        assert response.status == 200
        assert response.getheader("Content-Type").startswith("text/plain; version=0.0.4")
        return response.read()
