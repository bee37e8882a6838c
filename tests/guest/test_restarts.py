"""How systemd restarts a daemon that crashes, hangs or cannot start."""

from tests.guest.guest import CLI, CONFIG, TYPO
from tests.guest.machine import wait_until

# The pause after a failed start, in larderd.service.
PAUSE_SECONDS = 5
# systemd's default limit is five starts in ten seconds.
MORE_THAN_THE_DEFAULT_LIMIT = 7


def uptime(guest):
    return float(guest.run("cat /proc/uptime").split()[0])


def wait_for_restarts(guest, count):
    def restarted():
        assert guest.show("ActiveState", "larderd.socket") == "active"
        return int(guest.show("NRestarts")) >= count

    wait_until(restarted, f"{count} restarts")


def wait_until_serving(guest):
    wait_until(lambda: guest.show("ActiveState") == "active", "the daemon")


def test_every_kill_is_followed_at_once_by_a_warm_restart(guest):
    guest.run(f"{CLI} set key value")
    gaps = []
    for kills in range(1, MORE_THAN_THE_DEFAULT_LIMIT + 1):
        killed = uptime(guest)
        guest.run(f"kill -KILL {guest.show('MainPID')}")
        wait_for_restarts(guest, kills)
        wait_until_serving(guest)
        gaps.append(int(guest.show("ExecMainStartTimestampMonotonic")) / 1e6 - killed)
    # A busy host can stretch any one gap, but the pause would be in them all.
    assert min(gaps) < PAUSE_SECONDS
    assert guest.info("last_start") == "warm"
    assert guest.run(f"{CLI} get key") == "value"


def test_a_missed_watchdog_is_followed_by_a_warm_restart(guest):
    guest.run(f"{CLI} set key value; kill -STOP {guest.show('MainPID')}")
    wait_for_restarts(guest, 1)
    assert guest.info("last_start") == "warm"
    assert guest.run(f"{CLI} get key") == "value"
    assert "Watchdog timeout" in guest.warnings()


def test_quick_restarts_by_hand_fail_neither_unit(guest):
    # An emulated CPU is too slow for five restarts in ten seconds, so they count for longer.
    guest.add_drop_in("[Unit]\nStartLimitIntervalSec=1h\n")
    guest.run(f"for _ in $(seq {MORE_THAN_THE_DEFAULT_LIMIT}); do systemctl restart larderd; done")
    assert guest.show("ActiveState", "larderd.socket") == "active"
    assert guest.info("last_start") == "warm"


def test_a_daemon_that_cannot_start_is_retried_slowly_and_the_socket_stays(guest):
    guest.run(f"{CLI} set key value")
    guest.write(CONFIG, TYPO)
    began = uptime(guest)
    assert not guest.succeeds("systemctl restart larderd")
    # A waiting client asks systemd for a start too, which must not hurry it.
    guest.run(f"{CLI} set waited yes >/dev/null 2>&1 &")
    wait_for_restarts(guest, MORE_THAN_THE_DEFAULT_LIMIT)
    assert uptime(guest) - began >= MORE_THAN_THE_DEFAULT_LIMIT * PAUSE_SECONDS
    assert "maxmemroy" in guest.warnings()

    guest.write(CONFIG, "")
    wait_until(lambda: guest.succeeds(f"{CLI} get waited"), "the write of the waiting client")
    assert guest.run(f"{CLI} get key") == "value"


def test_a_crash_before_the_daemon_is_ready_is_retried_slowly_until_a_stop(guest):
    guest.add_drop_in("[Service]\nExecStart=\nExecStart=sh -c 'kill -ABRT $$$$'\n")
    began = uptime(guest)
    assert not guest.succeeds("systemctl restart larderd")
    wait_for_restarts(guest, 2)
    assert uptime(guest) - began >= 2 * PAUSE_SECONDS

    guest.run("systemctl stop larderd")
    assert guest.show("ActiveState") in ("inactive", "failed")


def test_the_daemon_starts_by_itself_once_a_full_tmpfs_has_room(guest):
    guest.run(f"{CLI} set key value; systemctl stop larderd; rm /dev/shm/larder-*")
    assert "No space left" in guest.attempt("cat /dev/zero >/dev/shm/filler")[1]
    assert not guest.succeeds("systemctl start larderd")
    wait_for_restarts(guest, 2)
    guest.run("rm /dev/shm/filler")
    wait_until_serving(guest)
    assert guest.run(f"{CLI} get key") == "value"
