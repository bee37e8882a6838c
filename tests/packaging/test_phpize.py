"""The PHP extension, built as PIE would build it from a copy of the source, and then moved."""

import json
import os
import shutil

from tests.support.installing import SOURCE, succeed


def test_phpize_builds_an_extension_that_needs_nothing_of_the_source(scratch, daemon):
    copy = scratch / "source"
    for name in "client/include", "client/src", "client/php/src", "shm":
        shutil.copytree(SOURCE / name, copy / name, ignore=shutil.ignore_patterns("*.lo", ".libs"))
    for name in "CMakeLists.txt", "client/php/config.m4":
        shutil.copy(SOURCE / name, copy / name)
    pie = json.loads((SOURCE / "composer.json").read_text())["php-ext"]
    folder = copy / pie["build-path"]
    # Not optimised, which would take twice as long.
    environment = {**os.environ, "CXXFLAGS": "-O0"}
    for command in "phpize", "./configure", "make":
        succeed(command, cwd=folder, env=environment)
    module = shutil.move(folder / f"modules/{pie['extension-name']}.so", scratch)
    shutil.rmtree(copy)

    program = "apcu_store('version', phpversion('larder'));"
    succeed("php", "-n", f"-dextension={module}", f"-dlarder.socket={daemon.socket}", "-r", program)
    assert daemon.ok("get", "version").decode().strip() == daemon.info("larder_version")
    dynamic = succeed("readelf", "--dynamic", module).stdout
    assert "NODELETE" in dynamic and "liblarder" not in dynamic and "STATIC_TLS" not in dynamic
    assert succeed("nm", "-D", "--defined-only", "-j", module).stdout.split() == ["get_module"]
