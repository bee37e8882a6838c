"""Old values that the Django backend must still delete, since an outage kept it from doing so.

The cache outlives the daemon, so without this they would be served again once it is back.
"""

from collections.abc import Collection
from typing import Any

from .errors import Error, OutcomeUnknown, Unavailable
from .outages import MAX_DROPPED_KEYS

OUTAGE = (Unavailable, OutcomeUnknown)


class Outdated:
    """A client that fails open remembers its own keys, so with one this stays empty.

    Each key maps to an object of its own, which tells a delete whether the key was added again
    meanwhile. `client` is the async client, or the blocking one behind the same interface.
    """

    def __init__(self) -> None:
        self.keys: dict[str, object] = {}

    def remember_keys(self, keys: Collection[str], failure: Exception) -> None:
        if len(self.keys) < MAX_DROPPED_KEYS:
            self.keys.update(dict.fromkeys(keys, object()))
        else:
            failure.add_note("The old value stays too; clear the cache once larderd is back.")

    async def delete_before_reading(self, client: Any, keys: Collection[str]) -> None:
        if self.keys and any(key in self.keys for key in keys):
            await self.delete(client)

    async def delete(self, client: Any) -> None:
        """Raises if the outage is not over."""
        for key, mark in self.keys.copy().items():
            if self.keys.get(key) is not mark:
                continue  # Another thread or task has deleted it, and may have set it since.
            try:
                await client.delete(key)
            except OUTAGE:
                raise
            except Error:
                pass  # No later try could delete it either, and it must not fail every write.
            if self.keys.get(key) is mark:
                self.keys.pop(key, None)
