"""A session of today's library, with the released daemon, which has no sessions."""

import ctypes
import select
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p

from tests.release.versions import RELEASED, TODAY
from tests.support.linked import MISS, NO_TTL, OK, Linked, sized
from tests.support.programs import PATIENCE

INCOMPATIBLE, PENDING = 11, 16


class Completion(ctypes.Structure):
    _fields_ = [
        ("tag", c_uint64), ("status", c_int), ("message", c_char_p), ("value", c_void_p),
        ("size", c_size_t), ("integer", c_int64),
    ]


class Session(Linked):
    def __init__(self, daemon):
        super().__init__(daemon, 0)
        self.library.larder_session_client.restype = c_void_p
        self.library.larder_session_next.restype = ctypes.POINTER(Completion)
        self.session = c_void_p()
        assert self.library.larder_session_open(self.handle, byref(self.session)) == OK
        self.client = c_void_p(self.library.larder_session_client(self.session, c_uint64(0)))

    def __exit__(self, *exception):
        self.library.larder_session_close(self.session)
        super().__exit__(*exception)

    def exists(self, key):
        return self.library.larder_exists(self.client, *sized(key))

    def incr(self, key, flags=0):
        """The status, the count and the message of its completion."""
        words = (*sized(key), c_int64(1), c_int64(NO_TTL), flags, None, None)
        assert self.library.larder_incr_with(self.client, *words) == PENDING
        descriptor = self.library.larder_session_fd(self.session)
        results = []
        while not results:
            assert select.select([descriptor], [], [], PATIENCE)[0]
            while done := self.library.larder_session_next(self.session):
                results.append((done[0].status, done[0].integer, done[0].message))
        (result,) = results
        return result


def test_reads_are_local_and_requests_are_incompatible_until_an_upgrade(larderd):
    larderd.start_version(RELEASED)
    larderd.ok("set", "n", "5")
    with Session(larderd) as session:
        assert (session.exists(b"n"), session.exists(b"absent")) == (OK, MISS)
        post = 1
        for flags in 0, post:
            status, _, message = session.incr(b"n", flags)
            assert status == INCOMPATIBLE and b"upgrade larderd" in message

        larderd.end("SIGTERM")
        larderd.start_version(TODAY)
        assert session.incr(b"n") == (OK, 6, b"")

        larderd.end("SIGTERM")
        larderd.start_version(RELEASED)
        assert session.incr(b"n")[0] == INCOMPATIBLE
        assert larderd.ok("get", "n").strip() == b"6"
