"""larder-cli advise, on generated traces."""

import os
import pty
import random
import re
import shutil
import subprocess
from collections import OrderedDict
from xml.etree import ElementTree

import pytest

from tests.support.programs import program, run


def skewed(requests, keys):
    weights = [(rank + 1) ** -0.8 for rank in range(keys)]
    return [f"key:{n}" for n in random.Random(1).choices(range(keys), weights, k=requests)]


def log(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def advise(trace, *flags):
    done = run("larder-cli", "advise", "-", *flags, stdin=trace)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode()


def cells(report):
    """{maxmemory: {policy: cell}}"""
    heading, *rows = map(str.split, report.split("\n\n")[1].splitlines()[1:])
    return {row[0]: dict(zip(heading[3:], row[2:], strict=True)) for row in rows}


def ratio(cell):
    return float(cell.strip("*%"))


def exact_ratio(keys, capacity, reads_count):
    held, misses = OrderedDict(), 0
    for key in keys:
        if key not in held:
            misses += 1
            held[key] = None
            if len(held) > capacity:
                held.popitem(last=False)
        elif reads_count:
            held.move_to_end(key)
    return 100 * misses / len(keys)


def test_lru_and_lrm_match_exact_models_of_what_a_daemon_holds(start_daemon):
    daemon = start_daemon("--maxmemory", "2mb", "--maxmemory-policy", "allkeys-lru")
    value = "v" * 1024
    daemon.ok("import", stdin=log(f'{{"key":"key:{n}","value":"{value}"}}' for n in range(4000)))
    capacity = int(daemon.ok("dbsize"))
    keys = skewed(60_000, 10_000)
    row = cells(advise(log(keys), "--sizes", "2mb"))["2mb"]
    assert ratio(row["allkeys-lru"]) == pytest.approx(exact_ratio(keys, capacity, True), abs=1)
    assert ratio(row["allkeys-lrm"]) == pytest.approx(exact_ratio(keys, capacity, False), abs=1)


def test_default_sizes_fall_to_the_floor_and_the_best_is_marked():
    keys = skewed(20_000, 10_000)
    report = advise(log(keys))
    floor = f"{100 * len(set(keys)) / len(keys):.2f}%"
    rows = list(cells(report).values())
    assert f"Floor: {floor}" in report
    assert set(rows[-1].values()) == {f"*{floor}"}
    best = [min(map(ratio, row.values())) for row in rows]
    assert len(best) > 3 and best == sorted(best, reverse=True) and best[0] > best[-1]
    for row, least in zip(rows, best):
        assert {ratio(cell) for cell in row.values() if cell.startswith("*")} == {least}


def test_a_daemon_takes_the_recommendation(start_daemon):
    loop = log(list(range(3000)) * 10)
    last = advise(loop, "--sizes", "64mb,1mb", "--sizes", "8MB").splitlines()[-1]
    flags = re.fullmatch(r"Recommended: (.*) \(10.00% misses\)", last)[1].split()
    assert start_daemon(*flags).info("maxmemory") == str(8 << 20)


@pytest.mark.parametrize(
    "form",
    ["{},2048", "{}\t2048", "{}  2048 ", "{}, 2kb", "{};2 KB", '"{}","2048"', "{},2048\r\n\r"]
)
def test_ways_of_writing_a_size_agree(form):
    keys = [key.replace(":", " no.") for key in skewed(3000, 2000)]
    expected = cells(advise(log(keys), "--value-size", "2kb", "--format", "keys"))
    assert cells(advise(log(map(form.format, keys)))) == expected


def test_an_untidy_file_reads_as_a_clean_one(scratch):
    keys = skewed(3000, 2000)
    (scratch / "log").write_bytes("\r\n\r\n".join(["Key", *keys]).encode("utf-8-sig"))
    assert run("larder-cli", "advise", scratch / "log").stdout.decode() == advise(log(keys))


def test_format_settles_what_is_ambiguous():
    trace = b"user 1\nuser 2\nuser 3\n"
    assert "for 3 keys" in advise(trace, "--format", "keys")
    assert "for 1 keys" in advise(trace, "--format", "sizes")


def test_a_value_too_large_for_a_size_always_misses():
    report = advise(b"big 2mb\n" * 4, "--sizes", "1mb,4mb")
    assert [ratio(row["allkeys-lru"]) for row in cells(report).values()] == [100, 25]
    assert "At 1mb, 4 requests missed" in report


@pytest.mark.parametrize(
    "trace, message",
    [
        (b"\n \n", "holds no keys"),
        (b"a,1\n\nb\x1b,x\n", r'line 3 ("b\x1b,x") does not end in a size'),
        (b"a\nb 1\n", 'line 2 ("b 1") ends in a size'),
        (b"a,1e3\n", 'line 1 ("a,1e3") does not end in a size'),
        (b"a;1 000\n", "line 1 has more than two columns"),
        (b"a,1\nb,-1\n", "line 2"),
        (b"a,65mb\n", "line 1 has a size over 64 MiB"),
        (b"1700000000,a,10\n", "line 1 has more than two columns"),
        (b"user 1\nuser 2\nuser 3\n", "--format keys"),
        ("a\n".encode("utf-16"), "line 1 holds a NUL"),
        (b"a\rb\r", "line 1 holds a carriage return"),
        pytest.param(b"a\n" + b"k" * 65537, "line 2 has a key over 64 KiB", id="long key"),
        pytest.param(b"k" * 200_000, "line 1 is over 128 KiB", id="long line"),
    ],
)
def test_a_bad_trace_is_explained(trace, message):
    done = run("larder-cli", "advise", "-", stdin=trace)
    assert (done.returncode, done.stdout) == (7, b"")
    assert message in done.stderr.decode()


@pytest.mark.parametrize(
    "words, status, message",
    [
        ([], 2, "name one trace"),
        (["log", "--sizes", "64"], 2, "1mb to 60gb"),
        (["log", "--rate", "0"], 2, "--rate"),
        (["log", "--plot"], 2, 'unknown option "--plot"'),
        (["log", "--svg", "./log"], 2, "would overwrite the trace"),
        (["log", "--svg", "absent/plot.svg"], 6, "No such file"),
        (["absent"], 7, "No such file"),
        (["."], 7, "Is a directory"),
    ],
)
def test_a_bad_command_line_is_explained(scratch, words, status, message):
    (scratch / "log").write_text("a\n")
    done = run("larder-cli", "advise", *words, cwd=scratch)
    assert done.returncode == status and message in done.stderr.decode()


def test_the_plot_shows_the_table(scratch):
    table = cells(advise(log(skewed(10_000, 5000)), "--svg", scratch / "plot.svg"))
    svg = ElementTree.parse(scratch / "plot.svg")
    assert {*table, *table["1mb"]} <= {text.text for text in svg.findall("{*}text")}
    curves = svg.findall("{*}polyline")
    assert len({curve.get("stroke") for curve in curves}) == len(table["1mb"])
    heights = [-float(p.split(",")[1]) for curve in curves for p in curve.get("points").split()]
    ratios = [ratio(row[policy]) for policy in table["1mb"] for row in table.values()]
    assert [r for _, r in sorted(zip(heights, ratios, strict=True))] == sorted(ratios)


def test_a_terminal_gets_a_progress_bar():
    screen, terminal = pty.openpty()
    done = run("larder-cli", "advise", "-", stdin=b"a\na\n", stderr=terminal)
    os.close(terminal)
    assert b"Replaying [" in os.read(screen, 4096)
    os.close(screen)
    assert done.stdout.decode() == advise(b"a\na\n")


def test_a_client_installed_alone_names_what_is_missing(scratch):
    alone = shutil.copy(program("larder-cli"), scratch)
    done = subprocess.run([alone, "advise", "-"], input=b"", capture_output=True, check=False)
    assert done.returncode == 6 and b"installed with larderd" in done.stderr
