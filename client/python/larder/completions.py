"""What each of the extension's methods would have given, had it waited for its answer."""

from collections.abc import Callable
from typing import Any

# The tag, the status, the integer, and the data: an exception, a reply or a value.
Completion = tuple[int, int, int, Any]

_OK = 0
_MISS = 1


def result_of(
    name: str, args: tuple[Any, ...], completion: Completion, loads: Callable[[bytes], Any]
) -> Any:
    _, status, integer, data = completion
    if isinstance(data, BaseException):
        raise data
    match name:
        case "_set" | "_delete" | "_set_many" | "_clear" | "_config_set" | "_fulfil":
            return status == _OK
        case "_incr" | "_time_left" | "_hset" | "_hdel" | "_sadd" | "_srem" | "size":
            return None if status == _MISS else integer
        case "_delete_matching":
            return integer
        case "_expire":
            return status != _MISS
        case "_get_or_lease" | "_getdel" | "_getex":
            return None if status == _MISS else data
        case "get":
            return loads(data) if status == _OK else default_in(args, 1)
        case "hget":
            return loads(data) if data is not None else default_in(args, 2)
        case "_get_many" | "_hmget":
            return {key: loads(value) for key, value in zip(args[-1], data) if value is not None}
        case "hgetall":
            return {field: loads(value) for field, value in zip(data[::2], data[1::2])}
        case "smembers":
            return set(data)
        case "sismember":
            return integer != 0
        case "zscore":
            return None if data is None else float(data)
        case "_command" | "_eval" | "_config_get":
            return data
        case "_scan":
            return integer % 2**64, data
        case "_info":
            return [data]
        case "ping" | "sync" | "save":
            return None
    raise NotImplementedError(name)


def default_in(args: tuple[Any, ...], position: int) -> Any:
    return args[position] if len(args) > position else None
