"""Each block of code in README.md is a whole program, which must build and exit with 0."""

import os
import re
import sys

import pytest

from tests.support.installing import SOURCE, build_folder, succeed

COMPILERS = {"c": ("cc", "-std=c99", "-xc"), "cpp": ("c++", "-std=c++17", "-xc++")}
ALIASES = {"c++": "cpp", "cxx": "cpp", "py": "python", "python3": "python"}
FENCED = re.compile(r"^ *```(\S*)[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def blocks():
    text = (SOURCE / "README.md").read_text()
    for block in FENCED.finditer(text):
        language = ALIASES.get(block[1].lower(), block[1].lower())
        if language in (*COMPILERS, "python", "php"):
            line = text.count("\n", 0, block.start()) + 1
            yield pytest.param(language, block[2], id=f"{language}-line-{line}")


def run_compiled(language, code, folder, env):
    libraries = build_folder() / "lib"
    succeed(
        *COMPILERS[language],
        *("-", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{SOURCE}/client/include"),
        *(f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-llarder", "-o", folder / "block"),
        input=code,
    )
    succeed(folder / "block", cwd=folder, env=env)


def run_python(code, folder, env):
    (folder / "block.py").write_text(code)
    env = {**env, "PYTHONPATH": build_folder() / "python"}
    succeed(sys.executable, "-B", "block.py", cwd=folder, env=env)


def run_php(code, folder, env):
    module = build_folder() / "lib/php/larder.so"
    strict = "set_error_handler(fn ($level, $message) => throw new Error($message));"
    succeed("php", "-n", f"-dextension={module}", "-r", strict + code, cwd=folder, env=env)


def test_the_readme_has_code():
    assert list(blocks())


@pytest.mark.parametrize("language, code", list(blocks()))
def test_block(language, code, scratch, daemon):
    env = {**os.environ, "LARDER_SOCKET": daemon.socket}
    if language == "python":
        run_python(code, scratch, env)
    elif language == "php":
        run_php(code, scratch, env)
    else:
        run_compiled(language, code, scratch, env)
