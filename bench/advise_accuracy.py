#!/usr/bin/python3
"""Checks what larder-advise makes of a sample against its replay of the whole trace.

Each trace has one key a line, and may be compressed with xz. For each seed, one key in N is written
as a recording, as an application would leave it that fills a large cache on each miss. A size
counts as predicted if all its policies are within 2 points of the whole replay. The exit status is
1 if a size is further off than that without being called too small.
"""

import argparse
import hashlib
import lzma
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

TOLERANCE = 2.0
VALUE_SIZE = 1024

Table = dict[str, list[float]]  # each policy's miss ratio, by maxmemory


def read_keys(path: Path) -> list[str]:
    data = path.read_bytes()
    return (lzma.decompress(data) if path.suffix == ".xz" else data).decode("ascii").split()


def advise(program: Path, log: str, *flags: str) -> tuple[Table, set[str]]:
    """The table, and the sizes for which the sample is said to be too small."""
    report = subprocess.run([program, "-", *flags], input=log, text=True, stdout=subprocess.PIPE,
                            check=True).stdout
    rows = [line.split() for line in report.split("\n\n")[1].splitlines()[2:]]
    table = {row[0]: [float(cell.strip("*%")) for cell in row[2:7]] for row in rows}
    doubted = re.search(r"The sample is too small at (.*), where", report)
    if doubted is None:
        return table, set()
    return table, set(table if doubted[1] == "every size" else doubted[1].split(", "))


def recording(keys: list[str], one_in: int, seed: int) -> str:
    distinct = set(keys)
    digests = {key: hashlib.md5(f"{seed}:{key}".encode()).digest() for key in distinct}
    sample = {key for key in distinct if int.from_bytes(digests[key], "big") % one_in == 0}
    lines: list[str] = []
    stored: set[str] = set()
    for place, key in enumerate(keys):
        time = 100 * place  # the 10,000 requests a second that advise gives a key log
        if key in stored:
            lines.append(f'{time} hit 0 {VALUE_SIZE} - "{key}"')
        elif key in sample:
            stored.add(key)
            lines += [f'{time} miss 0 0 - "{key}"', f'{time} set 0 {VALUE_SIZE} - "{key}"']
    heading = (f"#larder-recording version=1 one-in={one_in} database=all maxmemory=0 "
               "maxmemory-policy=allkeys-lru own-limits=0")
    totals = (f"#end elapsed-ms={len(keys) // 10} reads={len(keys)} misses={len(distinct)} "
              f"hit-bytes={(len(keys) - len(distinct)) * VALUE_SIZE} "
              f"used-memory={len(distinct) * VALUE_SIZE} "
              f"reports={len(lines)} lost=0 old-clients=0 unreported-reads=0 garbled-clients=0 "
              "refused-clients=0 cut-short=0")
    return "\n".join([heading, *lines, totals, ""])


def check(program: Path, path: Path, one_in: int, seeds: range) -> int:
    """Prints a line for the trace, and returns the number of silent misses."""
    keys = read_keys(path)
    whole, _ = advise(program, "\n".join(keys), "--value-size", str(VALUE_SIZE))
    counts: Counter[str] = Counter()
    worst = 0.0
    for seed in seeds:
        log = recording(keys, one_in, seed)
        sampled, doubted = advise(program, log, "--sizes", ",".join(whole))
        for size, expected in whole.items():
            error = max(abs(a - b) for a, b in zip(sampled[size], expected, strict=True))
            if size in doubted:
                counts["too small"] += 1
                counts["rightly"] += error > TOLERANCE
            else:
                counts["silent" if error > TOLERANCE else "predicted"] += 1
                worst = max(worst, error)
    print(f"{path.name}: {len(whole)} sizes, {len(seeds)} seeds: {counts['predicted']} predicted, "
          f"{counts['too small']} too small (of which {counts['rightly']} were over 2 points off), "
          f"{counts['silent']} silent misses; the worst unflagged error is {worst:.2f} points",
          flush=True)
    return counts["silent"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="an optimised larder-advise")
    parser.add_argument("traces", type=Path, nargs="+")
    parser.add_argument("--one-in", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=10, help="how many samples to draw")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    silent = sum(check(options.program, path, options.one_in, seeds) for path in options.traces)
    return 1 if silent else 0


if __name__ == "__main__":
    sys.exit(main())
