"""examples/consumer, built in each way that the manual offers, and the library's interface."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.installing import SOURCE, build_folder, install, succeed

CONSUMER = SOURCE / "examples/consumer"
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror")
DAEMON_PACKAGES = ("fmt", "spdlog", "CLI11", "nlohmann_json", "GTest")


@pytest.fixture
def prefix(scratch):
    for component in ("library", "headers"):
        install(scratch / "staged", "--component", component)
    # Nothing installed may depend on where it was put.
    return (scratch / "staged").rename(scratch / "prefix")


def build_consumer(folder, *options, source=CONSUMER, **environment):
    env = {**os.environ, **environment}
    succeed("cmake", "-GNinja", "-S", source, "-B", folder, *options, env=env)
    succeed("cmake", "--build", folder, env=env)
    return folder / "visits"


def check_it_counts(visits, daemon, **environment):
    daemon.ok("set", "visits", 41)
    env = {"LARDER_SOCKET": daemon.socket, **environment}
    assert succeed(visits, env=env).stdout == "visit 42\n"
    assert daemon.ok("get", "visits").strip() == b"42"


def test_find_package(prefix, scratch, daemon):
    visits = build_consumer(scratch / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert f"liblarder.so.0 => {prefix}/" in succeed("ldd", visits).stdout
    check_it_counts(visits, daemon)


def first_block(language):
    manual = (SOURCE / "docs/client.md").read_text()
    return re.search(rf"^```{language}\n(.*?)^```", manual, re.MULTILINE | re.DOTALL)[1]


# Debian 12's g++ takes C++17 unless it is told otherwise, and its clang++ C++14.
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_the_manuals_project_as_printed(prefix, scratch, daemon, compiler):
    (scratch / "CMakeLists.txt").write_text(first_block("cmake"))
    (scratch / "app.cpp").write_text(first_block("cpp"))
    build_consumer(scratch / "build", f"-DCMAKE_PREFIX_PATH={prefix}", source=scratch,
                   CXX=compiler, CXXFLAGS=shlex.join(STRICT))
    app, env = scratch / "build/app", {"LARDER_SOCKET": daemon.socket}
    assert succeed(app, env=env).stdout == "hello\nallowed\n"
    daemon.ok("set", "calls:alice", "no number")
    assert succeed(app, env=env).stdout == "hello\nrefused\n"


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_one_program_mixes_standards_and_units_without_exceptions(prefix, scratch, compiler):
    folder = SOURCE / "tests/packaging/standards"
    command = (compiler, *STRICT, f"-I{prefix}/include")
    # The linker keeps the first copy of an inline function, so the unit that cannot catch is first.
    units = {
        "in_17_without_exceptions": ("-std=c++17", "-fno-exceptions", "-fno-rtti"),
        "in_17": ("-std=c++17",),
        "in_20": ("-std=c++20",),
    }
    for name, options in units.items():
        succeed(*command, *options, f"-DUNIT={name}", "-c", folder / "unit.cpp", "-o", name,
                cwd=scratch)
    [library] = prefix.rglob("liblarder.a")
    succeed(*command, "-std=c++17", *units, folder / "main.cpp", library, "-o", "all", cwd=scratch)
    succeed(scratch / "all", env={"PATH": build_folder() / "bin"})


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config_from_c(prefix, scratch, daemon, static):
    [description] = prefix.rglob("larder.pc")
    libraries = description.parents[1]
    query = ["pkg-config", "--cflags", "--libs", "larder"]
    if static:
        query.append("--static")
        (libraries / "liblarder.so").unlink()
    flags = succeed(*query, env={**os.environ, "PKG_CONFIG_LIBDIR": description.parent}).stdout
    succeed("cc", CONSUMER / "visits.c", *shlex.split(flags), "-o", scratch / "visits")
    check_it_counts(scratch / "visits", daemon, LD_LIBRARY_PATH="" if static else libraries)


def test_fetch_content_needs_nothing_of_the_daemon(scratch, daemon):
    repository = scratch / "larder"
    for folder in ("cmake", "shm", "client"):
        shutil.copytree(SOURCE / folder, repository / folder)
    shutil.copy(SOURCE / "CMakeLists.txt", repository)
    git = ("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for words in (("init", "-b", "main"), ("add", "."), ("commit", "-m", "Larder")):
        succeed(*git, *words, env={"PATH": os.environ["PATH"]})

    only_xxhash = scratch / "pkgconfig"
    only_xxhash.mkdir()
    found_in = succeed("pkg-config", "--variable=pcfiledir", "libxxhash").stdout.strip()
    shutil.copy(Path(found_in, "libxxhash.pc"), only_xxhash)
    visits = build_consumer(
        scratch / "build",
        f"-DLARDER_GIT_URL={repository.as_uri()}",
        "-DCMAKE_UNITY_BUILD=ON",
        "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0",
        *(f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in DAEMON_PACKAGES),
        PKG_CONFIG_LIBDIR=only_xxhash,
    )
    check_it_counts(visits, daemon)

    # The daemon's headers are on this machine, where the compiler finds them unasked.
    headers = succeed("ninja", "-C", scratch / "build", "-t", "deps").stdout
    assert "xxhash.h" in headers
    assert not re.findall(r"include/(fmt|spdlog|CLI|nlohmann|toml\+\+|systemd|zstd)\W", headers)


def test_the_library_has_a_soname_and_needs_only_the_runtime():
    dynamic = succeed("objdump", "-p", build_folder() / "lib/liblarder.so").stdout
    assert re.findall(r"SONAME +(\S+)", dynamic) == ["liblarder.so.0"]
    needed = set(re.findall(r"NEEDED +lib(\S+)\.so", dynamic))
    assert needed <= {"c", "m", "pthread", "gcc_s", "stdc++"}


def test_the_library_loads_late_beside_others_like_it(scratch):
    """dlopen() has under 2 KiB for the initial-exec storage of all libraries together."""
    copies = [shutil.copy(build_folder() / "lib/liblarder.so", scratch / str(n)) for n in range(16)]
    succeed(sys.executable, "-c", "import ctypes, sys; [*map(ctypes.CDLL, sys.argv[1:])]", *copies)


def test_the_library_exports_its_api_and_nothing_else():
    """A new function goes into liblarder.symbols. Taking one out needs a new soname."""
    pinned = Path(__file__).with_name("liblarder.symbols").read_text().split()
    table = succeed("nm", "-D", "--defined-only", build_folder() / "lib/liblarder.so").stdout
    assert {line.split()[-1] for line in table.splitlines() if " A " not in line} == set(pinned)

    header = "".join(each.read_text() for each in SOURCE.glob("client/include/larder/*.h"))
    declared = re.findall(r"^LARDER_API [^(]*?(\w+)\(", header, re.MULTILINE)
    assert set(declared) == {symbol.partition("@")[0] for symbol in pinned}
