"""fail_open: doing without the cache while its daemon is down or full.

A write that is dropped leaves its key with the old value. So such keys are remembered, read as
misses, and deleted as soon as the daemon takes a write again. After a dropped clear() or
delete_matching(), every key reads as a miss until that call has been made again.
"""

from __future__ import annotations

import itertools
import mmap
import os
import sys
import time
import warnings
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ._core import IF_ABSENT, IF_EQUAL, POST, Handle
from .arguments import NO_SUM, Key
from .completions import default_in
from .errors import Closed, Error, OutageWarning, OutcomeUnknown, OutOfMemory, Unavailable

FAILURES = (Unavailable, OutcomeUnknown, OutOfMemory)
MAX_DROPPED_KEYS = 100_000
# Each costs the daemon a walk of the whole database.
MAX_DROPPED_PATTERNS = 1000
_MAX_KEY_SIZE = 65_536
# A failure that follows the last one within this time belongs to the same outage, unless a write
# has succeeded in between. A full cache takes some writes, so there that proves nothing.
QUIET_SECONDS = 60
# After a try at deleting has failed slowly, the next one waits this many times as long.
_SLOW_SECONDS = 0.1
_RETRY_FACTOR = 10


class Pattern(NamedTuple):
    glob: Key


Args = tuple[Any, ...]
# A key, a pattern, or a clear(): True is of all databases, and False of this one.
Target = bytes | Pattern | bool
Dropped = dict[Target, int]
Inherited = tuple[Dropped, mmap.mmap]
# Makes one of the extension's calls, with no regard for outages.
Call = Callable[[str, Args], Awaitable[Any]]


class Rule(NamedTuple):
    """How one of the extension's methods fails open."""

    result: Callable[[Args], Any]
    writes: bool = False
    # Whether dropping it leaves a value that its caller believes to be gone. A failed condition
    # does not, and deleting then could free another's lock. Nor is a counter better for being 0.
    leaves_old: Callable[[Args], bool] = lambda args: False
    keys: Callable[[Args], Iterable[Key]] = lambda args: args[:1]


def _always(args: Args) -> bool:
    return True


def _first(args: Args) -> Iterable[Key]:
    keys: Iterable[Key] = args[0]
    return keys


RULES = {
    "get": Rule(lambda args: default_in(args, 1)),
    "hget": Rule(lambda args: default_in(args, 2)),
    "_get_many": Rule(lambda args: {}, keys=_first),
    **dict.fromkeys(("_get_if_fresh", "_time_left", "zscore"), Rule(lambda args: None)),
    **dict.fromkeys(("_hmget", "hgetall"), Rule(lambda args: {})),
    "smembers": Rule(lambda args: set()),
    "sismember": Rule(lambda args: False),
    "_set": Rule(lambda args: False, True, lambda args: not args[3] & (IF_ABSENT | IF_EQUAL)),
    "_set_many": Rule(lambda args: False, True, _always, lambda args: (k for k, _ in args[0])),
    "_delete": Rule(lambda args: False, True, lambda args: not args[1] & IF_EQUAL),
    "_expire": Rule(lambda args: False, True, _always),
    "_incr": Rule(lambda args: NO_SUM, True),
    "_clear": Rule(lambda args: False, True, keys=lambda args: ()),
    "_delete_matching": Rule(lambda args: None, True, keys=lambda args: ()),
    **dict.fromkeys(("_getdel", "_getex"), Rule(lambda args: None, True, _always)),
    **dict.fromkeys(("_hset", "_hdel", "_sadd", "_srem"), Rule(lambda args: 0, True, _always)),
}
COMPUTE = Rule(lambda args: None)


def _valid(keys: Iterable[object]) -> Iterator[bytes]:
    for key in keys:
        data = key.encode(errors="replace") if isinstance(key, str) else key
        if isinstance(data, bytes) and len(data) <= _MAX_KEY_SIZE:
            yield data


async def _delete(call: Call, target: Target, flags: int) -> None:
    if isinstance(target, bool):
        await call("_clear", (target, flags))
    elif isinstance(target, bytes):
        await call("_delete", (target, flags, b""))
    else:
        try:
            await call("_delete_matching", (target.glob,))
        except (*FAILURES, Closed):
            raise
        except Error as error:
            # No later try could succeed, and until it is forgotten every read would miss.
            _warn(f"the keys that match {target.glob!r} stay, since deleting them fails: {error}")


class Outage:
    """What the fail-open clients of one database in this process have failed to do."""

    _by_place: dict[tuple[str, int], Outage] = {}

    @classmethod
    def at(cls, place: tuple[str, int]) -> Outage:
        return cls._by_place.setdefault(place, cls())

    def __init__(self) -> None:
        # What is yet to be deleted. Each has a stamp, which tells a delete whether the same target
        # was dropped again meanwhile.
        self.dropped: Dropped = {}
        self._patterns: set[Pattern] = set()  # those among them, so that a read need not search
        self._stamps = itertools.count()
        # What was dropped before the last fork, and a byte in which whichever process deletes that
        # first tells the others. Otherwise each new worker would delete it again.
        self._inherited: Inherited | None = None
        # By process, since a thread that holds this at a fork is not in the child to let go.
        self._deleters: dict[int, object] = {}
        self._next_try = 0.0
        self._quiet_until = 0.0
        self._is_full = False
        self._has_forgotten = False

    def check(self, handle: Handle, rule: Rule, args: Args) -> None:
        """Raises if a read might meet a value that a dropped write has left."""
        # Other processes drop writes too, and this one cannot know their keys.
        if handle._is_down():
            raise Unavailable("the daemon has stopped; check larderd")
        if self.dropped and self._in_the_way(rule, args):
            raise _LeftOver

    def _in_the_way(self, rule: Rule, args: Args) -> Dropped:
        targets: list[Target] = [True, False, *self._patterns, *_valid(rule.keys(args))]
        return {each: stamp for each in targets if (stamp := self.dropped.get(each)) is not None}

    def is_under_way(self) -> bool:
        return time.monotonic() < self._quiet_until

    def on_write(self) -> None:
        if not self._is_full:
            self._quiet_until = 0

    def on_failure(self, error: Exception, name: str = "", args: Args = ()) -> None:
        rule = RULES.get(name, COMPUTE)
        if name == "_clear":
            self.dropped[bool(args[0])] = next(self._stamps)
        elif name == "_delete_matching":
            self._remember_pattern(Pattern(args[0]))
        if rule.leaves_old(args):
            self._remember(rule.keys(args))
        if isinstance(error, _LeftOver):
            return
        now = time.monotonic()
        is_new, self._quiet_until = now >= self._quiet_until, now + QUIET_SECONDS
        self._is_full = isinstance(error, OutOfMemory)
        if is_new:
            _warn(f"doing without the cache since {time.strftime('%F %T')}: {error}")

    def _remember(self, keys: Iterable[Key]) -> None:
        for key in _valid(keys):
            if len(self.dropped) < MAX_DROPPED_KEYS or key in self.dropped:
                self.dropped[key] = next(self._stamps)
            elif not self._has_forgotten:
                self._has_forgotten = True
                _warn(
                    f"writes to over {MAX_DROPPED_KEYS:,} keys were dropped, and the others will "
                    "keep their old values; clear the cache once larderd is back"
                )

    def _remember_pattern(self, pattern: Pattern) -> None:
        if len(self._patterns) < MAX_DROPPED_PATTERNS or pattern in self._patterns:
            self.dropped[pattern] = next(self._stamps)
            self._patterns.add(pattern)
        elif not self._has_forgotten:
            self._has_forgotten = True
            _warn(
                f"deletes by over {MAX_DROPPED_PATTERNS:,} patterns were dropped, and the keys of "
                "the others will stay; clear the cache once larderd is back"
            )

    async def delete_dropped(self, handle: Handle, call: Call) -> None:
        """Makes up for the dropped writes, if it can. One caller does this; the others go on."""
        self._forget_what_others_deleted()
        began, turn, process = time.monotonic(), object(), os.getpid()
        if not self.dropped or began < self._next_try or handle._is_down():
            return
        if self._deleters.setdefault(process, turn) is not turn:
            return
        try:
            if len(self.dropped) > 1:
                await call("ping", ())  # it fails sooner than a long list is copied
            inherited, due = self._inherited, self.dropped.copy()
            await self._delete_each(call, due, POST)
            await call("sync", ())
        except Error:
            took = time.monotonic() - began
            if took > _SLOW_SECONDS and not handle._is_down():
                self._next_try = began + _RETRY_FACTOR * took
        else:
            self._forget_all(due, inherited)
        finally:
            del self._deleters[process]

    async def make_way(self, call: Call, rule: Rule, args: Args) -> None:
        """Deletes what a new write must come after, without waiting for delete_dropped()."""
        if not self._patterns:
            return await self._delete_in_the_way(call, self._in_the_way(rule, args))
        # Only one caller may delete by a dropped pattern. A second walk would outlast the first,
        # and delete what was written after that one had ended. So the others' writes are dropped.
        turn, process = object(), os.getpid()
        if self._deleters.setdefault(process, turn) is not turn:
            raise _LeftOver
        try:
            await self._delete_in_the_way(call, self._in_the_way(rule, args))
        finally:
            del self._deleters[process]

    async def _delete_in_the_way(self, call: Call, due: Dropped) -> None:
        clears = True in due or False in due
        if clears:
            await call("ping", ())  # it fails sooner than a long list is copied
        inherited, covered = self._inherited, self.dropped.copy() if clears else due
        await self._delete_each(call, due, 0)
        if clears:
            self._forget_all(covered, inherited)
        else:
            self._forget(covered)

    async def _delete_each(self, call: Call, targets: Dropped, flags: int) -> None:
        for target in targets:
            # Otherwise another caller has deleted it meanwhile, and may have written it since.
            if target in self.dropped:
                await _delete(call, target, flags)

    def _forget_all(self, deleted: Dropped, inherited: Inherited | None) -> None:
        self._forget(deleted)
        self._has_forgotten = False
        if inherited is not None:
            inherited[1][0] = 1

    def _forget(self, deleted: Dropped) -> None:
        for target, stamp in deleted.items():
            if (latest := self.dropped.pop(target, stamp)) != stamp:
                self.dropped[target] = latest
            if isinstance(target, Pattern):
                # In this order, in case another thread drops the same pattern meanwhile.
                self._patterns.discard(target)
                if target in self.dropped:
                    self._patterns.add(target)

    def _forget_what_others_deleted(self) -> None:
        inherited = self._inherited
        if inherited is not None and inherited[1][0]:
            self._inherited = None
            self._forget(inherited[0])

    @classmethod
    def _before_fork(cls) -> None:
        for outage in list(cls._by_place.values()):
            outage._forget_what_others_deleted()
            inherited = outage._inherited
            if outage.dropped and (inherited is None or inherited[0] != outage.dropped):
                outage._inherited = outage.dropped.copy(), mmap.mmap(-1, 1)


os.register_at_fork(before=Outage._before_fork)


class _LeftOver(Unavailable):
    """The key has yet to be deleted. That is no new failure."""


def _warn(message: str) -> None:
    """Warns, naming the nearest caller outside this package as the source."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, OutageWarning, stacklevel=level)


async def call_or_do_without(
    outage: Outage, handle: Handle, call: Call, name: str, args: Args
) -> Any:
    rule = RULES[name]
    if outage.dropped:
        await outage.delete_dropped(handle, call)
    try:
        if not rule.writes:
            outage.check(handle, rule, args)
        elif outage.dropped:
            await outage.make_way(call, rule, args)
        result = await call(name, args)
    except FAILURES as error:
        outage.on_failure(error, name, args)
        result = rule.result(args)
    else:
        if rule.writes:
            outage.on_write()
    # The cache may only be full, or the daemon may have come back during this call.
    if rule.writes and outage.dropped:
        await outage.delete_dropped(handle, call)
    return result
