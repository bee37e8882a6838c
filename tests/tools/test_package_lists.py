"""No package in scripts/packages starts a service when it is installed, nor does one that it needs.

This reads the packages' own scripts, so it covers those that this machine has installed.
"""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.installing import SOURCE, succeed

pytestmark = pytest.mark.skipif(not shutil.which("dpkg-query"), reason="the lists are Debian's")

# The two commands with which Debian's packages start things.
STARTS = re.compile(r"^[^#\n]*\b(?:deb-systemd-invoke|invoke-rc\.d)\s.*", re.MULTILINE)
# These have timers that tidy up files now and then. Nothing of theirs keeps running or listens.
HOUSEKEEPING = {"man-db", "php-common"}


def names_in(relations):
    """Those in a field such as "a (>= 1) | b:any", in order."""
    return re.findall(r"(?:^|[,|])\s*([^\s:,|]+)", relations)


def added_by(wanted):
    """What installing these packages adds to the required ones, which every Debian has."""
    layout = "${db:Status-Status};${Priority};${Package};${Provides};${Pre-Depends},${Depends}\n"
    needs, providers, required = {}, {}, set()
    for line in succeed("dpkg-query", "--show", f"--showformat={layout}").stdout.splitlines():
        status, priority, package, provides, depends = line.split(";")
        if status == "installed":
            if priority == "required":
                required.add(package)
            needs[package] = [names_in(choice) for choice in depends.split(",")]
            for name in package, *names_in(provides):
                providers.setdefault(name, []).append(package)
    everything = with_dependencies(required | (wanted & set(needs)), needs, providers)
    return everything - with_dependencies(required, needs, providers)


def with_dependencies(packages, needs, providers):
    """Like apt, it takes the first of several choices unless it has one of them already."""
    chosen = sorted(packages)
    for package in chosen:
        for names in needs[package]:
            choices = [name for name in names if name in needs]
            choices += [each for name in names for each in providers.get(name, [])]
            if choices and set(choices).isdisjoint(chosen):
                chosen.append(choices[0])
    return set(chosen)


def test_no_listed_package_starts_a_service():
    lists = (SOURCE / "scripts/packages").glob("*.txt")
    listed = {name for path in lists for name in re.sub("#.*", "", path.read_text()).split()}
    packages = added_by(listed)
    starting = {
        package for script in Path("/var/lib/dpkg/info").glob("*.postinst")
        if (package := script.stem.partition(":")[0]) in packages
        and STARTS.search(script.read_text(errors="replace"))
    }
    assert "php-common" in starting, "the search misses a dependency that is known to start a timer"
    assert starting <= HOUSEKEEPING, "take the program from scripts/unpack-tools instead"
