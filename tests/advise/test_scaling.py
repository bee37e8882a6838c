"""What advise makes of a recording, on generated ones."""

import random
import zlib

import pytest

from tests.advise.test_advise import advise, ratio, skewed
from tests.support.programs import run

TOTALS = """elapsed-ms reads misses hit-bytes used-memory reports lost old-clients unreported-reads
    garbled-clients refused-clients cut-short"""


def recording(accesses, one_in=1, policy="allkeys-lru", **totals):
    """Takes "KIND SIZE TTL KEY" for each access to any key. They come a millisecond apart."""
    accesses = [each.split() for each in accesses]
    lines = [
        f'{1000 * time} {kind} 0 {size} {ttl} "{key}"'
        for time, (kind, size, ttl, key) in enumerate(accesses)
        if zlib.crc32(key.encode()) % one_in == 0
    ]
    hits = [int(size) for kind, size, _, _ in accesses if kind == "hit"]
    misses = sum(each[0] == "miss" for each in accesses)
    counts = dict(reads=len(hits) + misses, misses=misses, hit_bytes=sum(hits), reports=len(lines))
    totals = counts | totals
    heading = (
        f"#larder-recording version=1 one-in={one_in} database=all maxmemory={8 << 20} "
        f"maxmemory-policy={policy} own-limits=0"
    )
    end = " ".join(f"{name}={totals.get(name.replace('-', '_'), 0)}" for name in TOTALS.split())
    return "\n".join([heading, *lines, f"#end {end}\n"]).encode()


def cache_aside(keys, size=1000):
    """What an application does whose cache holds everything."""
    seen = set()
    for key in keys:
        if key in seen:
            yield f"hit {size} - {key}"
        else:
            yield from (f"miss 0 - {key}", f"set {size} - {key}")
        seen.add(key)


def rows(report):
    """{maxmemory: the five ratios}"""
    lines = map(str.split, report.split("\n\n")[1].splitlines()[2:])
    return {words[0]: [*map(ratio, words[2:7])] for words in lines}


def test_a_recording_of_every_key_replays_as_its_key_log():
    keys = skewed(5000, 5000)
    plain = advise("".join(f"{key} 1000\n" for key in keys).encode(), "--sizes", "1mb,8mb")
    recorded = advise(recording(cache_aside(keys)), "--sizes", "1mb")
    for size, expected in rows(plain).items():
        assert rows(recorded)[size] == pytest.approx(expected, abs=1)


def test_a_sample_predicts_what_all_keys_would_give():
    generator = random.Random(1)
    keys = [f"k{generator.randrange(25_000)}" for _ in range(50_000)] + ["hot"] * 40_000
    generator.shuffle(keys)
    whole = rows(advise(recording(cache_aside(keys, 500)), "--sizes", "8mb"))["8mb"]
    report = advise(recording(cache_aside(keys, 500), one_in=4), "--sizes", "8mb")
    assert rows(report)["8mb"] == pytest.approx(whole, abs=2)
    assert "too small" not in report and "Recommended:" in report


def with_unsampled_key(access):
    key = next(f"other{n}" for n in range(99) if zlib.crc32(f"other{n}".encode()) % 2)
    accesses = [*cache_aside([*range(400)] * 20), *[f"{access} - {key}"] * 2000]
    return recording(accesses, one_in=2, used_memory=7 << 20)


@pytest.mark.parametrize(
    "log, remedy",
    [
        (recording(cache_aside([*range(100)] * 50), one_in=2), "larger share"),
        (recording(cache_aside([*range(300)] * 2, 300_000), one_in=2), "larger share"),
        (with_unsampled_key("miss 0"), "larger share"),
        (with_unsampled_key("hit 6000000"), "may need up to 7mb more"),
        (recording(cache_aside("abab"), lost=1), "smaller share"),
        (recording(cache_aside("abab"), old_clients=1, unreported_reads=1), "too old"),
        (recording(cache_aside("abab"), garbled_clients=1), "garbled"),
        (recording(cache_aside("abab"), refused_clients=1), "maxclients"),
    ],
    ids=["few keys", "large values", "hot miss", "hot hit", "lost", "old", "garbled", "refused"],
)
def test_a_sample_that_may_mislead_is_called_too_small(log, remedy):
    report = advise(log, "--sizes", "8mb")
    assert "The sample is too small" in report and remedy in report
    assert report.splitlines()[-1].startswith("Best guess:")


@pytest.mark.parametrize(
    "accesses, percent",
    [
        (["miss 0 - k", "miss 0 - k"], 100),
        (["set 9 - k", "miss 0 - k"], 0),
        (["set 9 1 k", "hit 9 0 k", "miss 0 - k"], 50),
        (["set 9 - k", "expire 0 0 k", "miss 0 - k"], 100),
        (["set 9 - k", "hit 9 - k", "delete 0 - k", "miss 0 - k"], 50),
        (["set 9 - k", "flush 0 - any", "miss 0 - k"], 100),
        (["set 9 - k", "swap 1 - any", "miss 0 - k", "swap 1 - any", "hit 9 - k"], 50),
    ],
)
def test_the_replay_follows_writes_and_ttls(accesses, percent):
    assert rows(advise(recording(accesses), "--sizes", "8mb"))["8mb"] == [percent] * 5


def test_a_short_recording_does_not_shrink_a_cache_that_is_in_use():
    hits = [f"hit 100 - {n}" for n in [*range(100)] * 5]
    report = advise(recording(hits, used_memory=7 << 20), "--sizes", "1mb")
    assert "20.00 points of that are keys that the real cache already had" in report
    assert "too short" in report and "Recommended: --maxmemory 8mb" in report


def test_advice_that_would_evict_what_is_safe_today_says_so():
    log = recording(cache_aside("ab" * 200), policy="noeviction", used_memory=7 << 20)
    report = advise(log)
    assert "7mb is in use, and the recording saw 1mb" in report
    assert "evicts keys that noeviction keeps" in report


def test_a_key_log_takes_the_present_setting_from_the_command_line(scratch):
    flags = ("--maxmemory", "2MB", "--maxmemory-policy", "NoEviction", "--svg", scratch / "plot")
    assert list(rows(advise(b"a\na\n", *flags))) == ["1mb", "2mb"]
    assert ">present: 2mb noeviction<" in (scratch / "plot").read_text()


GOOD = recording(["set 9 - k", "hit 9 - k"])


def test_a_recording_survives_an_editor():
    assert advise(b"\xef\xbb\xbf" + GOOD.replace(b"\n", b"\r\n\r\n")) == advise(GOOD)


@pytest.mark.parametrize(
    "log, message",
    [
        (GOOD[: GOOD.index(b"#end")], "lacks its last line"),
        (GOOD + GOOD, "line 5 follows the end"),
        (GOOD.replace(b'0 set 0 9 - "k"\n', b""), "its last line says 2"),
        (GOOD.replace(b"version=1", b"version=2"), "newer format"),
        (GOOD.replace(b"one-in=1", b"one-in=0"), "no valid one-in="),
        (GOOD.replace(b"hit 0", b"hit 16"), "line 3"),
        (GOOD.replace(b"hit 0 9", b"swap 0 16"), "line 3"),
        (GOOD.replace(b'"k"', b'"\\x"'), "line 2"),
        (GOOD.replace(b"0 set", b"2000 set"), "earlier than the line before"),
        (recording(["set 9 - k"]), "no read was reported"),
        (recording(["set 9 - k"], reads=9), "the sample is too small"),
    ],
    ids=range(11),
)
def test_a_bad_recording_is_explained(log, message):
    done = run("larder-cli", "advise", "-", stdin=log)
    assert (done.returncode, done.stdout) == (7, b"") and message in done.stderr.decode()
