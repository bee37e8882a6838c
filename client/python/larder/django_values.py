"""How the Django backend stores a value."""

import pickle
import warnings
from typing import Any

from django.core.exceptions import SynchronousOnlyOperation

# Stands for a value that is absent or cannot be decoded, since None can be cached.
MISSING: Any = object()


def encode(value: Any) -> bytes:
    # Integers are text, so that the daemon can add to them. A bool is not one.
    if type(value) is int and value.bit_length() < 64:
        return b"%d" % value
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def decode(data: bytes | None, default: Any = MISSING) -> Any:
    """Gives `default` for None, and with a warning for bytes that this program cannot load."""
    if data is None:
        return default
    is_pickle = data.startswith(pickle.PROTO)
    try:
        return pickle.loads(data) if is_pickle else int(data)
    except SynchronousOnlyOperation:
        raise  # The value is sound, and the caller loads it again outside the event loop.
    except Exception as error:
        cause = f"{type(error).__name__}: {error}" if is_pickle else "not a pickle or an integer"
    # The key is left out because it may be a session's, which is a secret.
    warnings.warn(
        f"a cached value cannot be decoded ({cause}), so it counts as a miss; if this goes on, "
        "give each program that writes to this cache its own KEY_PREFIX or VERSION",
        RuntimeWarning,
    )
    return default
