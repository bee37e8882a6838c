"""The sockets that the daemon opens itself, inside the service's sandbox."""

from tests.guest.guest import CLI, from_manual
from tests.guest.machine import wait_until

AS_NOBODY = "setpriv --reuid nobody --regid nogroup --init-groups"


def log_in(guest, address, password):
    connect = f"exec 3<>/dev/tcp/{address}/6379"
    return guest.run(f"{connect}; printf 'AUTH %s\\r\\n' {password} >&3; head -n 1 <&3")


def test_the_password_file_of_the_manual_is_private_and_is_read_at_a_reload(guest):
    guest.follow_manual("network.conf")
    guest.follow_manual("/dev/urandom")
    guest.configure("port = 6379\n" + from_manual("requirepass-file ="))
    first = guest.run("cat /etc/larder/password")
    assert log_in(guest, "127.0.0.1", first) == "+OK"
    assert "Permission denied" in guest.attempt(f"{AS_NOBODY} cat /etc/larder/password")[1]

    guest.run("echo second >/etc/larder/password; systemctl reload larderd")
    wait_until(lambda: log_in(guest, "127.0.0.1", "second") == "+OK", "the new password")
    assert log_in(guest, "127.0.0.1", first).startswith("-WRONGPASS")


def test_a_bind_address_that_comes_up_late_is_served_and_is_warned_of(guest):
    address = "203.0.113.7"
    guest.follow_manual("network.conf")
    guest.configure(f'port = 6379\nbind = "127.0.0.1 {address}"\nrequirepass = "secret"\n')
    guest.run(f"{CLI} set key value")
    [warning] = guest.warnings().splitlines()
    assert address in warning and "bind" in warning

    guest.run(f"ip address add {address}/32 dev lo")
    assert log_in(guest, address, "secret") == "+OK"
    assert guest.show("NRestarts") == "0"


def test_folders_that_a_container_has_mounted_outlive_the_daemon(guest):
    guest.follow_manual("groupadd --system cache-readers")
    guest.configure(from_manual("readonly-socket =") + from_manual("unixsocket ="))
    guest.run(f"{CLI} set key value")
    for folder in ("larder", "larder-readonly", "larder-redis"):
        guest.run(f"mount --mkdir --bind /run/{folder} /container/{folder}")
    reader = f"{AS_NOBODY} {CLI} --socket /container/larder-readonly/larder.sock"

    for interruption in (
        "systemctl restart larderd",
        "systemctl stop larderd.socket larderd; systemctl start larderd",
        "systemctl kill --signal KILL larderd",
    ):
        before = guest.show("MainPID")
        guest.run(interruption)
        wait_until(lambda: guest.show("MainPID") not in (before, "0"), "a new daemon")
        guest.run(f"{CLI} --socket /container/larder/larder.sock ping")
        assert guest.run(f"{reader} get key") == "value", interruption
        assert guest.succeeds("test -S /container/larder-redis/redis.sock"), interruption
