"""Old values that the Django backend must still delete, since an outage kept it from doing so.

The cache outlives the daemon, so without this they would be served again once it is back.
"""

import os
from collections.abc import Collection
from typing import Any

from .errors import Error, OutcomeUnknown, Unavailable
from .outages import MAX_DROPPED_KEYS

OUTAGE = (Unavailable, OutcomeUnknown)


class Outdated:
    """A client that fails open remembers its own keys, so with one there are only patterns here.

    Each entry maps to an object of its own, which tells a delete whether it was added again
    meanwhile. `client` is the async client, or the blocking one behind the same interface.
    """

    def __init__(self) -> None:
        self.keys: dict[str, object] = {}
        self.patterns: dict[str, object] = {}
        # By process, since a thread that is scanning at a fork is not in the child to finish.
        self._scanners: dict[int, object] = {}

    def remember_keys(self, keys: Collection[str], failure: Exception) -> None:
        if len(self.keys) < MAX_DROPPED_KEYS:
            self.keys.update(dict.fromkeys(keys, object()))
        else:
            failure.add_note("The old value stays too; clear the cache once larderd is back.")

    def remember_pattern(self, glob: str) -> bool:
        """False if there are too many."""
        if len(self.patterns) < MAX_DROPPED_KEYS or glob in self.patterns:
            self.patterns[glob] = object()
        return glob in self.patterns

    async def allows_reading(self, client: Any, keys: Collection[str]) -> bool:
        """If it is False, the keys may have outdated values, and must be taken as misses."""
        if self.patterns or (self.keys and any(key in self.keys for key in keys)):
            await self.delete(client)
        return not self.patterns

    async def delete(self, client: Any) -> None:
        """An outage is raised if there are keys to delete, and ignored if there are patterns."""
        if self.keys:
            await self._delete_keys(client)
        if self.patterns:
            await self._delete_patterns(client)

    async def _delete_keys(self, client: Any) -> None:
        for key, mark in self.keys.copy().items():
            if self.keys.get(key) is not mark:
                continue  # Another thread or task has deleted it, and may have set it since.
            try:
                await client.delete(key)
            except OUTAGE:
                raise
            except Error:
                pass  # No later try could delete it either, and it must not fail every write.
            _forget(self.keys, key, mark)

    async def _delete_patterns(self, client: Any) -> None:
        """One caller does this, and the others go on."""
        turn, process = object(), os.getpid()
        if self._scanners.setdefault(process, turn) is not turn:
            return
        try:
            await client.ping()  # It fails sooner than a long list is copied.
            for glob, mark in self.patterns.copy().items():
                async for key in client.scan(glob):
                    await client.delete(key)
                _forget(self.patterns, glob, mark)
        except OUTAGE:
            pass
        except Error:
            self.patterns.clear()  # No later try could succeed, so this is raised only once.
            raise
        finally:
            del self._scanners[process]


def _forget(entries: dict[str, object], entry: str, mark: object) -> None:
    if entries.get(entry) is mark:
        entries.pop(entry, None)
