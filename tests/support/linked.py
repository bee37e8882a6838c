"""A client that is linked to liblarder. Unlike larder-cli it can post, and outlive its daemon."""

import ctypes
from ctypes import byref, c_int64, c_size_t, c_void_p

import pytest

from tests.support.programs import program

OK, MISS, UNAVAILABLE = 0, 1, 4
NO_TTL = (1 << 63) - 1


class Linked:
    def __init__(self, daemon, database):
        path = program("../lib/liblarder.so")
        if b"__asan_init" in path.read_bytes():
            pytest.skip("Python cannot load a library that needs ASan's runtime")
        self.library = library = ctypes.CDLL(str(path))
        library.larder_options_new.restype = c_void_p
        options, self.handle = c_void_p(library.larder_options_new()), c_void_p()
        library.larder_options_set_database(options, database)
        library.larder_options_set_timeout(options, c_int64(10_000))
        assert library.larder_open(bytes(daemon.socket), options, byref(self.handle)) == OK
        library.larder_options_free(options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.library.larder_close(self.handle)

    def get(self, key):
        """The value, or the status's name."""
        value, size = ctypes.create_string_buffer(100), c_size_t()
        room = c_size_t(len(value))
        status = self.library.larder_get(self.handle, *sized(key), value, room, byref(size))
        return {OK: value.raw[: size.value], MISS: "miss", UNAVAILABLE: "unavailable"}[status]

    def post_set(self, key, value):
        words = (*sized(key), *sized(value), c_int64(NO_TTL))
        assert self.library.larder_post_set(self.handle, *words) == OK

    def sync(self):
        return self.library.larder_sync(self.handle)


def sized(data):
    return data, c_size_t(len(data))
