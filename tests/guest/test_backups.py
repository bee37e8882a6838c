"""Backups and restores, in the service's sandbox."""

from tests.guest.guest import CLI
from tests.guest.machine import wait_until


def test_a_restore_keeps_the_service_running(guest):
    guest.run(f"{CLI} set key old; {CLI} backup /root/backup; {CLI} set key new")
    process = guest.show("MainPID")
    assert guest.run(f"{CLI} restore /root/backup") == "OK"
    assert guest.run(f"{CLI} get key") == "old"
    wait_until(lambda: guest.show("ActiveState") == "active", "the end of the reload")
    assert (guest.show("MainPID"), guest.show("StatusText")) == (process, "serving")


def test_a_service_with_a_damaged_snapshot_comes_back_after_a_restore(guest):
    guest.run(f"{CLI} set key old; {CLI} backup /root/backup; systemctl stop larderd")
    guest.run("echo damaged >/var/lib/larder/snapshot")
    assert not guest.succeeds("systemctl start larderd")
    guest.run(f"{CLI} restore /root/backup /var/lib/larder")
    assert guest.run(f"{CLI} get key") == "old"
