"""What an operator does with Larder in the guest."""

import re
from pathlib import Path

from tests.guest.machine import Machine

SOURCE = Path(__file__).resolve().parents[2]
# An emulated CPU on a busy machine cannot be held to the default timeout of a second.
CLI = "larder-cli --timeout 240000"
WEB_CLI = f"{CLI} --socket /run/larder@web/larder.sock"
CONFIG = "/etc/larder/larder.toml"
WEB_CONFIG = "/etc/larder/larder@web.toml"
TYPO = 'maxmemroy = "64mb"\n'


def from_manual(text):
    """The one block of code in docs/systemd.md that holds `text`."""
    manual = (SOURCE / "docs/systemd.md").read_text()
    blocks = re.findall(r"^```\w+\n(.*?)^```$", manual, re.MULTILINE | re.DOTALL)
    [block] = [block for block in blocks if text in block]
    return block


class Guest(Machine):
    def install(self, version="today"):
        """Installs or upgrades to "today" or "released". Returns what dpkg printed."""
        return self.run(f"dpkg --install --force-confold /run/tests/{version}/l*.deb")

    def follow_manual(self, text):
        """Runs the manual's commands as root, with `nobody` as the user of the cache."""
        self.run(from_manual(text).replace("sudo ", "").replace("USER", "nobody"))

    def add_web_instance(self):
        self.follow_manual("enable --now larderd@web")

    def configure(self, settings):
        self.write(CONFIG, settings)
        self.run("sync; systemctl restart larderd")

    def add_drop_in(self, text):
        self.write("/etc/systemd/system/larderd.service.d/test.conf", text)
        self.run("systemctl daemon-reload")

    def show(self, name, unit="larderd"):
        return self.run(f"systemctl show --value --property {name} {unit}")

    def info(self, field, cli=CLI):
        return re.search(rf"^{field}:(.*)$", self.run(f"{cli} info"), re.MULTILINE)[1]

    def warnings(self):
        return self.run("journalctl --sync; journalctl -b -u larderd -p warning -o cat")
