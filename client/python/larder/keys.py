"""The keys of @cached: one for each call, and the same in every process. See docs/cached.md."""

import os
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

from . import key_origins
from .key_functions import Identity, identify
from .key_signatures import binder_of, shape_of
from .key_values import LITERALS, Describer, digest


class KeyMaker:
    """Gives the key for each call of one function. The other arguments are @cached's options."""

    def __init__(
        self, function: Callable[..., Any], name: str | None, key: Callable[..., object] | None,
        codec: object,
    ) -> None:
        self._key = key
        # One codec may read another's bytes without an error, and give another value.
        self._codec = "" if name else getattr(codec, "__name__", type(codec).__qualname__)
        self._parameters, self._may_not_fit, has_defaults = "key", False, False
        if key is None:
            shape = shape_of(function)
            self._parameters, self._bind = binder_of(
                shape, getattr(function, "__qualname__", type(function).__qualname__))
            self._may_not_fit, has_defaults = shape.is_inferred, shape.has_defaults
        self._is_named = bool(name)
        self._label, self._function, self._needs_application = (
            Identity(name, "", False) if name else identify(function, key, has_defaults))
        self._describe = Describer(portable=self._is_named).describe
        self._start = ""

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        start = self._start or self._make_start()
        if self._key is not None:
            value = self._key(*args, **kwargs)
            # Most key functions return one string or number, which is quicker to write directly.
            write = LITERALS.get(type(value))
            text = start + (write(value) if write else self._describe((value,)))
        else:
            try:
                values = self._bind(*args, **kwargs)
            except TypeError:
                if not self._may_not_fit:
                    raise
                # The wrapper may accept a call that the function behind it would not.
                start, values = start + "as spelled", (args, kwargs)
            text = start + self._describe(values)
        return f"{self._label}:{blake2b(text.encode(), digest_size=16).hexdigest()}"

    def _make_start(self) -> str:
        # This waits for the first call, as a launcher may import a library before the application.
        application = "" if self._is_named else os.environ.get("LARDER_APPLICATION", "")
        if not application and self._needs_application:
            application = key_origins.application()
        self._start = digest(ascii((application, self._function, self._parameters, self._codec)))
        return self._start
