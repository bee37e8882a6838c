"""What survives a reboot and a power cut."""

import random
import re
import time
from collections import Counter

import pytest

from tests.guest.guest import CLI, from_manual
from tests.guest.machine import wait_until

ALWAYS = 'persistence = "journal"\nappendfsync = "always"\n'
SNAPSHOT = 'persistence = "snapshot"\n'
JOURNAL = 'persistence = "journal"\n'
# More than client.cpp takes before it begins to delete.
FEWEST_STEPS = 50
MORE_STEPS_THAN_TIME_ALLOWS = 10**9


def acknowledged(guest):
    """The last step that each writer has reported. A line that the cut tore does not count."""
    reports = re.findall(r"^(\S+) (\d+)\n", guest.reports.read_text(), re.MULTILINE)
    return {name: int(step) for name, step in reports}


def wait_for_more_steps(guest, names):
    before = acknowledged(guest)

    def all_went_on():
        now = acknowledged(guest)
        return all(now.get(name, 0) >= before.get(name, 0) + FEWEST_STEPS for name in names)

    wait_until(all_went_on, "the writers")


def start_writers(guest, names):
    for name in names:
        guest.run(f"client write {name} {MORE_STEPS_THAN_TIME_ALLOWS} >/dev/ttyS2 2>/dev/console &")
    wait_for_more_steps(guest, names)


def cut_and_boot(guest):
    """Returns the steps that were acknowledged before the cut."""
    assert guest.run("pidof client | wc -w") == str(len(acknowledged(guest))), "a writer failed"
    time.sleep(random.uniform(0, 2))
    guest.cut_power()
    steps = acknowledged(guest)
    guest.boot()
    return steps


def damage(guest, steps):
    """Counts the keys that are "lost", "wrong" or "back". It is empty if there are none."""
    found = Counter()
    checks = "\n".join(f"client check {name} {last}" for name, last in steps.items())
    for line in guest.run(checks).splitlines():
        found += Counter(dict(zip(("lost", "wrong", "back"), map(int, line.split()), strict=True)))
    return found


def test_with_appendfsync_always_a_power_cut_undoes_nothing_acknowledged(guest, request, capsys):
    guest.configure(ALWAYS + 'maxmemory = "400mb"\n')
    cuts = request.config.getoption("cuts")
    total = 0
    steps = {}
    for cut in range(cuts):
        start_writers(guest, [f"cut{cut}-{writer}" for writer in "abc"])
        # Every other cut falls among snapshots, each of which replaces the journal.
        if cut % 2 == 1:
            guest.run(f"while {CLI} save; do :; done >/dev/null 2>&1 &")
        latest = cut_and_boot(guest)
        steps |= latest
        total += sum(latest.values())
        assert guest.info("last_start") == "disk"
        assert damage(guest, steps) == {}, f"after cut {cut + 1}"
        # However many cuts there are, the keys must fit in the guest's memory.
        if int(guest.info("used_memory")) > 100 << 20:
            guest.run(f"{CLI} flushall")
            steps = {}
    with capsys.disabled():
        print(f" {cuts} cuts, {total} acknowledged steps of two writes and a delete ", end="")


def test_with_snapshots_a_power_cut_loses_keys_and_brings_deleted_ones_back(guest):
    """This is the control: it shows that the test above can fail in both ways."""
    guest.configure(SNAPSHOT + 'maxmemory = "400mb"\n')
    start_writers(guest, ["writer"])
    guest.run(f"{CLI} save")
    wait_for_more_steps(guest, ["writer"])
    assert damage(guest, cut_and_boot(guest)).keys() == {"lost", "back"}


@pytest.mark.parametrize("settings", [SNAPSHOT, JOURNAL], ids=["snapshot", "journal"])
def test_a_clean_reboot_keeps_everything(guest, settings):
    guest.configure(settings)
    guest.run("client write writer 2000 >/dev/null")
    keys = guest.run(f"{CLI} dbsize")
    guest.reboot()
    assert guest.info("last_start") == "disk"
    assert damage(guest, {"writer": 2000}) == {}
    assert guest.run(f"{CLI} dbsize") == keys


def add_application(guest, name, dependencies, seconds_to_stop):
    """A service that needs the cache as it starts, and writes its own name as it ends.

    Before that write it waits for the daemon to exit, for at most `seconds_to_stop`.
    """
    unit = f"""{dependencies}
        [Service]
        Type=oneshot
        RemainAfterExit=yes
        User=nobody
        ExecStart=-larder-cli --timeout 5000 ping
        ExecStop=-timeout {seconds_to_stop} sh -c 'while pidof -q larderd; do sleep 1; done'
        ExecStop=larder-cli --timeout 5000 set {name} stopped
        [Install]
        WantedBy=multi-user.target
    """
    guest.write(f"/etc/systemd/system/{name}.service", unit)
    guest.run(f"systemctl enable --now {name}")
    assert guest.show("ExecMainStatus", name) == "0"


def test_an_application_set_up_as_in_the_manual_runs_only_while_the_cache_does(guest):
    add_application(guest, "advised", from_manual("SupplementaryGroups="), 10)
    # The control, which waits for the socket alone.
    add_application(guest, "hasty", "[Unit]\nAfter=larderd.socket\n[Service]\nGroup=larder", 80)
    # This stands for a load that takes longer than the applications' timeout.
    long_load = "until systemctl -q is-active hasty; do sleep 1; done; sleep 5"
    guest.add_drop_in(f"[Service]\nExecStartPre=+sh -c '{long_load}'\n")
    guest.reboot()
    assert guest.show("ExecMainStatus", "advised") == "0"
    assert guest.run(f"{CLI} get advised") == "stopped"
    assert guest.show("ExecMainStatus", "hasty") == "3"
    assert guest.attempt(f"{CLI} get hasty") == (1, "")
