"""Installing, upgrading, removing and purging the packages."""

import pytest

from tests.guest.guest import CLI, CONFIG, TYPO, WEB_CLI, WEB_CONFIG

CLIS = {"larderd": CLI, "larderd@web": WEB_CLI}
CONFIGS = {"larderd": CONFIG, "larderd@web": WEB_CONFIG}


def fill_both_caches(guest):
    """Adds an instance, stores a key in each cache, and returns the process of each daemon."""
    guest.add_web_instance()
    for unit, cli in CLIS.items():
        guest.run(f"{cli} set owner {unit}")
    return {unit: guest.show("MainPID", unit) for unit in CLIS}


def test_installing_starts_a_cache_that_only_the_group_can_use(guest):
    assert guest.run("systemctl is-active larderd.socket larderd").split() == ["active"] * 2
    assert guest.run("systemctl is-enabled larderd.socket larderd").split() == ["enabled"] * 2
    assert guest.run("stat -c '%U %G %a' /run/larder/larder.sock") == "larder larder 660"
    assert guest.run("stat -c '%U %a' /var/lib/larder") == "larder 700"
    assert guest.attempt(f"runuser -u nobody -- {CLI} ping")[0] == 3
    guest.run("usermod -aG larder nobody")
    assert guest.run(f"runuser -u nobody -- {CLI} ping") == "PONG"


def test_an_upgrade_from_the_release_restarts_each_daemon_with_its_cache(guest_without_larder):
    guest = guest_without_larder
    guest.install("released")
    before = fill_both_caches(guest)
    guest.run("mount --mkdir --bind /run/larder-redis /container")
    guest.install()
    for unit, cli in CLIS.items():
        now = guest.show("MainPID", unit)
        assert now != before[unit]
        assert guest.succeeds(f"test /proc/{now}/exe -ef /usr/bin/larderd")
        assert guest.run(f"{cli} get owner") == unit
        assert guest.info("last_start", cli) == "warm"
    assert guest.succeeds("test /container -ef /run/larder-redis")


@pytest.mark.parametrize(
    "version, mistyped, sound",
    [("released", "larderd", "larderd@web"), ("today", "larderd@web", "larderd")],
)
def test_an_upgrade_leaves_a_daemon_running_if_its_settings_have_a_typo(
    guest_without_larder, version, mistyped, sound
):
    guest = guest_without_larder
    guest.install(version)
    before = fill_both_caches(guest)
    guest.write(CONFIGS[mistyped], TYPO)
    printed = guest.install()
    assert guest.show("MainPID", mistyped) == before[mistyped]
    assert guest.show("MainPID", sound) not in (before[sound], "0")
    assert f"systemctl restart {mistyped}.service" in printed
    assert f"{sound}.service" not in printed
    for unit, cli in CLIS.items():
        guest.run(f"{cli} set owner {unit}")


def test_removing_stops_the_daemons_and_keeps_the_cache(guest):
    fill_both_caches(guest)
    guest.run("dpkg --remove larder")
    assert not guest.succeeds("pidof larderd")
    guest.install()
    assert guest.run(f"{CLI} get owner") == "larderd"


def test_purging_deletes_the_caches_and_exposes_no_password_file(guest):
    fill_both_caches(guest)
    secrets = {"larder": "/etc/larder/password", "larder-web": "/srv/password"}
    for group, path in secrets.items():
        guest.run(f"echo secret | install -m 0640 -g {group} /dev/stdin {path}")
    guest.run("dpkg --purge larder")
    assert not guest.succeeds("pidof larderd")

    # Each new account takes the highest free number, which a deleted one would have left.
    for user in ("first", "second"):
        guest.run(f"systemd-sysusers --inline 'u {user} -'")
        for path in (*secrets.values(), WEB_CONFIG):
            assert "Permission denied" in guest.attempt(f"runuser -u {user} -- cat {path}")[1]
    assert guest.run("find /dev/shm /run /var/lib -maxdepth 1 -name 'larder*'") == ""
    assert not guest.succeeds(f"test -e {CONFIG}")
