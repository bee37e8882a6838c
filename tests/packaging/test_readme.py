"""The examples in the README and the guide work as printed. tests/node runs the JavaScript ones."""

import os
import pty
import re
import shlex
import sys

import pytest

from tests.support.installing import SOURCE, build_folder, succeed
from tests.support.programs import program

README, GUIDE = "README.md", "docs/guide.md"
COMPILERS = {"c": ("cc", "-std=c99", "-xc"), "cpp": ("c++", "-std=c++17", "-xc++")}
ALIASES = {"c++": "cpp", "cxx": "cpp", "py": "python", "python3": "python"}
FENCED = re.compile(r"^ *```(\S*)[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def blocks(page, *languages):
    text = (SOURCE / page).read_text()
    found = []
    for block in FENCED.finditer(text):
        language = ALIASES.get(block[1].lower(), block[1].lower())
        if language in languages:
            line = text.count("\n", 0, block.start()) + 1
            found.append(pytest.param(language, block[2], id=f"{language}-line-{line}"))
    assert found, f"{page} has no block of {languages}"
    return found


def prepare(language, code, folder):
    """Saves or compiles a program, and returns the command that runs it."""
    if language == "python":
        (folder / "block.py").write_text(code)
        return sys.executable, "-B", "block.py"
    if language == "php":
        module = build_folder() / "lib/php/larder.so"
        strict = "set_error_handler(fn ($level, $message) => throw new Error($message));"
        return "php", "-n", f"-dextension={module}", "-r", strict + code.removeprefix("<?php")
    succeed(
        *COMPILERS[language],
        *("-", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{SOURCE}/client/include"),
        *(f"-L{build_folder()}/lib", f"-Wl,-rpath,{build_folder()}/lib", "-llarder"),
        *("-o", folder / "block"),
        input=code,
    )
    return (folder / "block",)


def output_of(command, folder, daemon):
    env = {**os.environ, "LARDER_SOCKET": daemon.socket, "PYTHONPATH": build_folder() / "python"}
    return succeed(*command, cwd=folder, env=env).stdout


@pytest.mark.parametrize("language, code", blocks(README, *COMPILERS, "python", "php"))
def test_a_program_in_the_readme_runs(language, code, scratch, daemon):
    output_of(prepare(language, code, scratch), scratch, daemon)


@pytest.mark.parametrize("language, code", blocks(GUIDE, *COMPILERS, "python", "php"))
def test_a_program_in_the_guide_computes_only_in_its_first_run(language, code, scratch, daemon):
    command = prepare(language, code, scratch)
    assert output_of(command, scratch, daemon) == "computing\n9.99\n"
    assert output_of(command, scratch, daemon) == "9.99\n"


@pytest.mark.parametrize("language, transcript", blocks(GUIDE, "console"))
def test_a_terminal_shows_what_the_guide_shows(language, transcript, daemon):
    shown = ""
    for command in re.findall(r"^\$ larder-cli (.*)", transcript, re.MULTILINE):
        screen, terminal = pty.openpty()
        with open(screen, "rb", buffering=0) as output, open(terminal, "wb") as device:
            daemon.cli(*shlex.split(command), stdout=device, stderr=device)
            # A terminal delivers its output late, so a last line marks the end.
            os.write(terminal, b"end\n")
            lines = iter(output.readline, b"end\r\n")
            shown += f"$ larder-cli {command}\n" + b"".join(lines).decode().replace("\r", "")
    assert shown == transcript


@pytest.mark.parametrize("language, settings", blocks(GUIDE, "toml"))
def test_the_daemon_takes_the_guides_settings(language, settings, scratch):
    (scratch / "larder.toml").write_text(settings)
    succeed(program("larderd"), "--config", scratch / "larder.toml", "--check")
