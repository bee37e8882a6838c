"""The Debian packages, unpacked into a scratch folder. Nothing is installed."""

import os
import re
import shlex

import pytest

from tests.support.installing import SOURCE, build_folder, succeed

PROGRAMS = ("larderd", "larder-cli", "larder-advise")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    succeed("cpack", "--config", build_folder() / "CPackConfig.cmake", "-B", folder, umask=0o022)
    return {path.name.partition("_")[0]: path for path in folder.glob("*.deb")}


@pytest.fixture(scope="module")
def root(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    for package in packages.values():
        succeed("dpkg-deb", "-x", package, folder)
    return folder


def field(package, name):
    return succeed("dpkg-deb", "-f", package, name).stdout.strip()


def help_of(root, name):
    return succeed(root / "usr/bin" / name, "--help").stdout


def test_lintian_reports_no_error(packages):
    succeed("lintian", "--fail-on", "error", *packages.values())


def test_each_file_is_in_its_package(packages):
    units = [f"larderd{at}.{kind}" for at in ("", "@") for kind in ("service", "socket")]
    headers = [f"/larder/{path.name}" for path in (SOURCE / "client/include/larder").iterdir()]
    expected = {
        "larder": [
            *(f"./usr/bin/{name}" for name in PROGRAMS),
            *(f"./usr/lib/systemd/system/{unit}" for unit in units),
            "./usr/lib/sysusers.d/larder.conf",
            "./usr/share/larder/network.conf",
            "./usr/share/larder/prometheus-alerts.yml",
            "./etc/larder/larder.toml",
        ],
        "php-larder": ["/larder.so", "/mods-available/larder.ini", "/php/larder/larder.php"],
        "liblarder0": ["/liblarder.so.0"],
        "liblarder-dev": [
            *headers,
            *("/liblarder.so", "/liblarder.a", "/larder.pc", "/larderConfig.cmake"),
        ],
    }
    assert packages.keys() == expected.keys()
    for name, endings in expected.items():
        listed = succeed("dpkg-deb", "-c", packages[name]).stdout.split()
        assert [end for end in endings if not any(path.endswith(end) for path in listed)] == []


def test_dependencies(packages):
    assert "libsystemd0" in field(packages["larder"], "Depends")
    assert "libsystemd0" not in field(packages["liblarder0"], "Depends")
    version = field(packages["liblarder0"], "Version")
    assert field(packages["liblarder-dev"], "Depends") == f"liblarder0 (= {version})"


def test_the_service_reads_the_conffile(packages, root):
    [conffile] = succeed("dpkg-deb", "-I", packages["larder"], "conffiles").stdout.split()
    service = (root / "usr/lib/systemd/system/larderd.service").read_text()
    assert f'ExecStart="/usr/bin/larderd" --config "{conffile}"' in service
    check = succeed(root / "usr/bin/larderd", "--config", f"{root}{conffile}", "--check")
    assert "allkeys-lru" in check.stdout


def test_the_packaged_tool_talks_to_a_daemon(root, daemon):
    succeed(root / "usr/bin/larder-cli", "--socket", daemon.socket, "set", "from", "package")
    assert daemon.ok("get", "from").strip() == b"package"


def test_the_packaged_php_extension_loads_by_its_conffile(packages, root, daemon):
    [conffile] = succeed("dpkg-deb", "-I", packages["php-larder"], "conffiles").stdout.split()
    extensions = succeed("php-config", "--extension-dir").stdout.strip()
    assert f"phpapi-{os.path.basename(extensions)}" in field(packages["php-larder"], "Depends")
    succeed(
        *("php", "-n", "-c", f"{root}{conffile}", "-d", f"extension_dir={root}{extensions}"),
        *("-d", f"larder.socket={daemon.socket}", "-r", "apcu_store('from', 'php');"),
    )
    assert daemon.ok("get", "from").strip() == b"php"


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_man_page_has_all_that_help_says(root, name):
    page = root / f"usr/share/man/man1/{name}.1.gz"
    shown = succeed("man", "--warnings", "--nh", "-l", page, env={**os.environ, "MANWIDTH": "500"})
    assert "warning" not in shown.stderr
    text = " ".join(shown.stdout.split())
    lines = re.split(r"(?im)^usage:.*$", help_of(root, name), maxsplit=1)[1].splitlines()
    assert [line for line in lines if " ".join(line.rstrip(":").split()) not in text] == []


def completions(root, line):
    """What Tab offers at the end of the line."""
    words = line.split(" ")
    script = f"""
        source {shlex.quote(f"{root}/usr/share/bash-completion/completions/{words[0]}")}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        [[ $(complete -p {words[0]}) =~ -F\\ ([a-z_]+) ]]
        "${{BASH_REMATCH[1]}}" {shlex.join([words[0], words[-1], words[-2]])}
        echo "${{COMPREPLY[@]}}"
    """
    env = {"PATH": f"{root}/usr/bin:{os.environ['PATH']}"}
    return set(succeed("bash", "-c", script, env=env).stdout.split())


@pytest.mark.parametrize(
    "line, offered",
    [
        ("larder-cli flush", {"flushdb", "flushall"}),
        ("larder-cli -n 3 --raw mg", {"mget"}),
        ("larder-cli --so", {"--socket"}),
        ("larder-cli --socket ", set()),
        ("larder-cli get ", set()),
        ("larder-cli help dbs", {"dbsize"}),
        ("larder-cli zrevrangeby", {"zrevrangebyscore", "zrevrangebylex"}),
        ("larder-cli import --", {"--from", "--match"}),
        ("larder-cli CONFIG ", {"get", "set", "resetstat"}),
        ("larder-cli metr", {"metrics"}),
        ("larder-cli top --", {"--interval", "--count"}),
        ("larder-cli del --", {"--match"}),
        ("larder-cli config set lfu-l", {"lfu-log-factor"}),
        ("larder-cli advise keys.log --sv", {"--svg"}),
        ("larder-advise --sv", {"--svg"}),
        ("larderd --con", {"--config"}),
        ("larderd --config ", set()),
    ],
)
def test_completion(root, line, offered):
    assert completions(root, line) == offered


def names_in(pattern, *files):
    names = {name for file in files for name in re.findall(pattern, file.read_text(), re.MULTILINE)}
    assert names
    return names


def test_completion_offers_every_command_and_setting(root):
    commands = names_in(r'\{\.name = "([a-z-]+)"', *SOURCE.glob("client/cli/*_commands.cpp"))
    assert commands <= completions(root, "larder-cli ")
    settings = names_in(r"^(?:# )?([a-z-]+) = ", root / "etc/larder/larder.toml")
    assert settings <= completions(root, "larder-cli config get ")
    assert {f"--{name}" for name in settings} <= completions(root, "larderd --")
