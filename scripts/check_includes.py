#!/usr/bin/python3
"""Checks that #include lines keep the dependencies between folders pointing one way.

Takes files named from the project's root, which must be the working directory.
"""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each row is a folder and those it builds on. It may also include whatever they may.
BUILDS_ON: dict[str, list[str]] = {
    "shm": [],
    "base": ["shm"],
    "config": ["base"],
    "disk": ["base"],
    "client/include": [],
    "client/src": ["client/include", "shm"],
    "client/python": ["client/include"],
    "client/php": ["client/include"],
    "client/node": ["client/include"],
    "client/cli": ["client/include", "disk", "config"],
    "daemon/store": ["base"],
    "daemon/expiry": ["daemon/store", "config"],
    "daemon/eviction": ["daemon/store", "config"],
    "daemon/reply": [],
    "daemon/pubsub": ["daemon/store", "daemon/reply", "config"],
    "daemon/lua": ["daemon/store", "daemon/reply"],
    "daemon/commands": ["daemon/expiry", "daemon/eviction", "daemon/pubsub", "daemon/lua"],
    "daemon/ipc": ["daemon/commands"],
    "daemon/resp": ["daemon/commands"],
    "daemon/persist": ["daemon/commands", "disk"],
    "daemon/upstream": ["daemon/commands"],
    "daemon/advise": ["daemon/commands"],
    "daemon/metrics": ["base"],
    "daemon/server": [
        "daemon/ipc",
        "daemon/resp",
        "daemon/metrics",
        "daemon/persist",
        "daemon/upstream",
    ],
    "tests/support": ["client/include", "base"],
    "bench": ["tests/support"],
    "examples": ["tests/support"],
    "tests": ["daemon/server", "client/src", "client/cli", "bench"],
}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def folder_of(path: str) -> str | None:
    holders = [folder for folder in BUILDS_ON if path.startswith(folder + "/")]
    return max(holders, key=len) if holders else None


def reach(folder: str) -> set[str]:
    return {folder}.union(*(reach(lower) for lower in BUILDS_ON[folder]))


def resolve(header: str, source: str) -> str | None:
    """The project's file that an #include names, or None for a system header."""
    for start in (posixpath.dirname(source), ".", "client/include"):
        path = posixpath.normpath(posixpath.join(start, header))
        if Path(path).is_file():
            return path
    return None


def faults(source: str) -> Iterator[str]:
    folder = folder_of(source)
    if folder is None:
        yield f"{source}: its folder has no row in scripts/check_includes.py; add one"
        return
    allowed = reach(folder)
    for number, line in enumerate(Path(source).read_text(encoding="utf-8").split("\n"), start=1):
        include = INCLUDE.match(line)
        header = resolve(include[1], source) if include else None
        if header is None:
            continue
        if folder_of(header) not in allowed:
            yield (
                f"{source}:{number}: {folder} may not include {header}; "
                f"it may use {', '.join(sorted(allowed))}"
            )


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit("usage: scripts/check_includes.py FILE...")
    found = [fault for source in sys.argv[1:] for fault in faults(posixpath.relpath(source))]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
