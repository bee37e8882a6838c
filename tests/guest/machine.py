"""A Debian guest in QEMU, with no network: running commands in it, and cutting its power."""

import base64
import os
import select
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

# Only a failure waits this long, so it allows for an emulated CPU on a busy machine.
PATIENCE = 300.0
SAVED_STATE = "saved"
KERNEL_OPTIONS = (
    "root=/dev/vda console=ttyS0 quiet systemd.journald.forward_to_console=1"
    # These shorten the boot.
    " mitigations=off cryptomgr.notests"
)


def wait_until(done, what):
    deadline = time.monotonic() + PATIENCE
    while not done():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.5)


class Machine:
    """`root` is the folder that make-root filled, and `files` a tar file for /run/tests."""

    def __init__(self, folder: Path, root: Path, files: Path):
        self.root = root
        self.files = files
        self.disk = folder / "disk.qcow2"
        self.console = folder / "console.log"
        # What the guest has written to /dev/ttyS2 since its last boot. It outlives a power cut.
        self.reports = folder / "reports.log"
        self.process = None

    # ---- Power ----

    def boot_new(self):
        base = ("-b", self.root / "root.img", "-F", "raw")
        create = ("qemu-img", "create", "-q", "-f", "qcow2", *base, self.disk)
        subprocess.run(create, check=True, timeout=PATIENCE)
        self.boot()

    def boot(self):
        self._start_qemu()
        assert self._read_line("the boot") == b"ready"

    def save(self, copy: Path):
        """Stops the guest, and leaves its disk and its memory in `copy` for resume()."""
        self.monitor.sendall(f"stop\nsavevm {SAVED_STATE}\nquit\n".encode())
        assert self.process.wait(PATIENCE) == 0
        self.cut_power()
        shutil.copyfile(self.disk, copy)

    def resume(self, copy: Path):
        """Goes on from save(), which takes a fraction of the time of a boot."""
        shutil.copyfile(copy, self.disk)
        self._start_qemu("-loadvm", SAVED_STATE)

    def reboot(self):
        self._send("systemctl reboot")
        assert self.process.wait(PATIENCE) == 0
        self.cut_power()
        self.boot()

    def cut_power(self):
        """The guest loses its memory, and with it all that its kernel has not sent to the disk."""
        if self.process is None:
            return
        self.process.kill()
        self.process.communicate(timeout=PATIENCE)
        self.monitor.close()
        self.process = None

    def _start_qemu(self, *options):
        self.monitor, theirs = socket.socketpair()
        argv = [
            *("setpriv", "--pdeathsig", "KILL", "nice", "qemu-system-x86_64", "-accel", "tcg"),
            *("-smp", "1", "-m", "1024", "-nodefaults", "-nic", "none", "-display", "none"),
            *("-kernel", self.root / "vmlinuz", "-initrd", self.root / "initrd.img"),
            *("-append", KERNEL_OPTIONS, "-no-reboot"),
            *("-drive", f"file={self.disk},format=qcow2,if=virtio"),
            *("-drive", f"file={self.files},format=raw,if=virtio,readonly=on"),
            *("-chardev", f"file,id=console,path={self.console},append=on"),
            *("-serial", "chardev:console", "-serial", "stdio", "-serial", f"file:{self.reports}"),
            *("-chardev", f"socket,id=monitor,fd={theirs.fileno()}", "-mon", "monitor"),
            *options,
        ]
        with theirs:
            self.process = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[theirs.fileno()]
            )

    # ---- Commands ----

    def attempt(self, script):
        """Runs bash as root, up to the first command that fails. Returns the status and output."""
        self._send(script)
        status, _, output = self._read_line(script).partition(b" ")
        return int(status), base64.b64decode(output).decode(errors="replace").strip()

    def succeeds(self, script):
        return self.attempt(script)[0] == 0

    def run(self, script):
        status, output = self.attempt(script)
        assert status == 0, f"{script}\nended with {status}:\n{output}"
        return output

    def write(self, path, text):
        self.run(f"mkdir -p {Path(path).parent}; printf %s {shlex.quote(text)} >{path}")

    def _send(self, script):
        self.process.stdin.write(base64.b64encode(script.encode()) + b"\n")
        self.process.stdin.flush()

    def _read_line(self, what):
        deadline = time.monotonic() + PATIENCE
        line = b""
        while not line.endswith(b"\n"):
            left = max(deadline - time.monotonic(), 0)
            assert select.select([self.process.stdout], [], [], left)[0], f"timed out in: {what}"
            more = os.read(self.process.stdout.fileno(), 65536)
            assert more, f"QEMU ended during: {what}"
            line += more
        return line.strip()
