"""staleness_reader.py LIBRARY SOCKET DATABASE KEY...: reads through liblarder until it is killed.

Each read is a line: when it began and ended, the key, how it was answered, and the value.
"""

import ctypes
import random
import sys
import time
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p

OK, MISS, UNAVAILABLE = 0, 1, 4
ANSWERS = {OK: "fetched", MISS: "missed", UNAVAILABLE: "unavailable"}
TIMEOUT_MS = 200  # short, so that the copies are still read while a fetch hangs


class LarderRead(ctypes.Structure):
    _fields_ = [
        ("key", c_char_p),
        ("key_len", c_size_t),
        ("buf", c_void_p),
        ("cap", c_size_t),
        ("len", c_size_t),
        ("deadline_ms", c_int64),
        ("status", c_int),
    ]


def open_client(larder, socket, database):
    larder.larder_options_new.restype = c_void_p
    options, client = c_void_p(larder.larder_options_new()), c_void_p()
    larder.larder_options_set_database(options, database)
    larder.larder_options_set_timeout(options, c_int64(TIMEOUT_MS))
    larder.larder_options_set_lazy_connect(options, 1)
    assert larder.larder_open(socket.encode(), options, byref(client)) == OK
    return client


def main(library, socket, database, *keys):
    larder = ctypes.CDLL(library)
    client = open_client(larder, socket, int(database))
    value = ctypes.create_string_buffer(32)

    def read(key, from_segment):
        asked = LarderRead(key.encode(), len(key), ctypes.addressof(value), len(value))
        began = time.monotonic()
        if from_segment:
            if larder.larder_try_read(client, byref(asked)) != OK:
                return False
            answer, status = "hit", OK
        else:
            status = larder.larder_get_many(client, byref(asked), c_size_t(1)) or asked.status
            answer = ANSWERS.get(status, "failed")
        found = value.raw[: asked.len].decode() if status == OK else 0
        sys.stdout.write(f"{began} {time.monotonic()} {key} {answer} {found}\n")
        return status in (OK, MISS)

    while True:
        uncopied = [key for key in random.sample(keys, len(keys)) if not read(key, True)]
        for key in uncopied:
            if not read(key, False):
                break
        sys.stdout.flush()
        time.sleep(0.003)


if __name__ == "__main__":
    main(*sys.argv[1:])
