"""Glob patterns over the keys of one Django cache, whatever its KEY_PREFIX and KEY_FUNCTION."""

import re
from collections.abc import Callable
from typing import Any

from django.core.exceptions import ImproperlyConfigured

# Only digits, which a key function that changes case or quotes characters leaves as they are.
_SAMPLE_KEY = "7305918246"


def _escape(text: str) -> str:
    return re.sub(r"[*?\[\]\\]", r"\\\g<0>", text)


def _wildcards(text: str) -> list[str]:
    return re.findall(r"[*?\[]", text)


class KeyPattern:
    """`glob` matches the keys that make_key() makes from those that match `pattern`."""

    def __init__(self, pattern: str, make_key: Callable[[str], Any]) -> None:
        self._before, found, self._after = make_key(_SAMPLE_KEY).partition(_SAMPLE_KEY)
        made = make_key(pattern)
        middle = self.original_key(made)
        is_kept = found and made == self._before + middle + self._after
        if not is_kept or _wildcards(middle) != _wildcards(pattern):
            raise ImproperlyConfigured(
                f"no key can match {pattern!r}, since the cache's KEY_FUNCTION hashes or rewrites "
                "it; use one that keeps the key's text, or delete the keys by name"
            )
        self.glob = _escape(self._before) + middle + _escape(self._after)

    def original_key(self, made: str) -> str:
        return made.removeprefix(self._before).removesuffix(self._after)
