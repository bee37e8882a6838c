"""The daemon under MemoryMax=."""

import pytest

from tests.guest.guest import CLI

LIMIT = "[Service]\nMemoryMax=256M\n"
EVICTING = 'maxmemory-policy = "allkeys-lru"\n'
# 320 MiB in values of 64 KiB.
FILL = "client fill filler 5120"


@pytest.mark.parametrize(
    "settings", ["", 'maxmemory = 0\npersistence = "journal"\n'], ids=["default", "zero-journal"]
)
def test_a_cache_that_is_fitted_to_the_limit_fills_without_being_killed(guest, settings):
    guest.add_drop_in(LIMIT)
    guest.configure(EVICTING + settings)
    guest.run(f"{FILL}; {CLI} save")
    assert int(guest.info("evicted_keys")) > 0
    assert int(guest.info("used_memory")) > 128 << 20
    assert guest.show("NRestarts") == "0"


def test_a_maxmemory_just_below_the_limit_is_warned_of_and_gets_the_daemon_killed(guest):
    """This is also the control: it shows that the guest enforces the limit."""
    guest.add_drop_in(LIMIT)
    guest.configure(EVICTING + 'maxmemory = "255mb"\n')
    assert "MemoryMax=" in guest.warnings()
    guest.attempt(f"{FILL}; {CLI} save")
    guest.run(f"{CLI} ping")
    assert "oom-kill" in guest.warnings()
