"""Fixtures that give each test a guest of its own. scripts/test-guest runs these tests."""

import argparse
import os
import shutil
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.guest.guest import Guest
from tests.guest.machine import PATIENCE

HERE = Path(__file__).parent


def count_of_cuts(text):
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError("give a whole number above 0")
    return int(text)


def pytest_addoption(parser):
    parser.addoption("--cuts", type=count_of_cuts, default=4, help="power cuts with the journal")


def folder_named_by(variable):
    if variable not in os.environ:
        pytest.exit(f"{variable} is not set. Run these tests through scripts/test-guest.")
    return Path(os.environ[variable])


def build_client(packages, folder):
    """Links the client to the packaged library, as a user's program would be."""
    for package in packages.glob("liblarder*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, folder], check=True, timeout=PATIENCE)
    [library] = folder.glob("usr/lib/**/liblarder.so")
    flags = ("-std=c++20", "-O1", "-Wall", "-Wextra", f"-I{folder}/usr/include")
    compiler = ("g++", *flags, HERE / "client.cpp", library, "-o", folder / "client")
    subprocess.run(compiler, check=True, timeout=PATIENCE)
    return folder / "client"


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def new_guest(shared, tmp_path_factory):
    files = shared / "files.tar"
    with tarfile.open(files, "w", dereference=True) as archive:
        archive.add(HERE / "agent.sh", "agent.sh")
        archive.add(build_client(folder_named_by("LARDER_DEBS"), shared), "client")
        archive.add(folder_named_by("LARDER_DEBS"), "today")
        archive.add(folder_named_by("LARDER_RELEASED_DEBS"), "released")

    @contextmanager
    def make():
        made = Guest(tmp_path_factory.mktemp("guest"), folder_named_by("LARDER_GUEST_DIR"), files)
        try:
            yield made
        finally:
            made.cut_power()
            made.disk.unlink(missing_ok=True)
            print(f"The guest's journal is in {made.console}")

    return make


@pytest.fixture(scope="session")
def saved_before_install(new_guest, shared):
    with new_guest() as made:
        made.boot_new()
        made.save(shared / "booted.qcow2")
    return shared / "booted.qcow2"


@pytest.fixture(scope="session")
def saved_after_install(new_guest, shared, saved_before_install):
    with new_guest() as made:
        made.resume(saved_before_install)
        made.install()
        made.save(shared / "installed.qcow2")
    return shared / "installed.qcow2"


@pytest.fixture
def guest_without_larder(new_guest, saved_before_install):
    with new_guest() as made:
        made.resume(saved_before_install)
        yield made


@pytest.fixture
def guest(new_guest, saved_after_install):
    """A running guest, in which today's packages have just been installed."""
    with new_guest() as made:
        made.resume(saved_after_install)
        yield made
