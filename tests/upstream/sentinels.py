"""Private Sentinels, and the steps that make them name another master."""

from contextlib import ExitStack, contextmanager, nullcontext

from tests.support.programs import wait_until
from tests.support.redis_front import OK, encode
from tests.support.upstreams import Server

NAME = "main"
# In milliseconds, so that news spreads soon, and a stall does not stop a Sentinel for long.
PERIODS = ("info-period", 100, "ping-period", 100, "publish-period", 100, "tilt-period", 100)


@contextmanager
def replicated(scratch):
    """Gives a master and its replica."""
    with Server(scratch, "--repl-diskless-sync-delay", 0) as master:
        with Server(scratch, "--replicaof", "127.0.0.1", master.port) as replica:
            replica.wait_for_master(master)
            yield master, replica


class Sentinel(Server):
    def arguments(self):
        state = self.folder / "sentinel.conf"
        state.touch()
        return (state, *super().arguments(), "--sentinel")

    def name(self, master):
        """Forgets its master for this one, in one step, and tells neither of them.

        The quorum is out of reach, so a busy machine never causes a failover.
        """
        monitor = ("sentinel", "monitor", NAME, "127.0.0.1", master.port, 99)
        with self.connect() as client:
            client.write(encode("sentinel", "remove", NAME) + encode(*monitor))
            client.read()
            assert client.read() == OK

    def knows_a_replica(self):
        return any(b"ok" in fields for fields in self("sentinel", "replicas", NAME))

    def named_port(self):
        return int(self("sentinel", "get-master-addr-by-name", NAME)[1])


class Sentinels:
    """Called with a command, it runs that on the master."""

    def __init__(self, scratch, master, count=3, tls=None):
        flags = ("--tls-replication", "yes") if tls else ()
        with ExitStack() as cleanup:
            self.all = []
            for _ in range(count):
                self.all.append(cleanup.enter_context(Sentinel(scratch, *flags, tls=tls)))
                self.all[-1].ok("sentinel", "debug", *PERIODS)
            self.name(master)
            self.cleanup = cleanup.pop_all()
        addresses = ",".join(f"127.0.0.1:{each.port}" for each in self.all)
        self.url = f"{'rediss' if tls else 'redis'}+sentinel://{addresses}/{NAME}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def __call__(self, *words):
        return self.master(*words)

    def connect(self):
        return nullcontext(self)

    def name(self, master):
        for each in self.all:
            each.name(master)
        self.master = master

    def fail_over(self, replica, meanwhile=lambda: None):
        """A real failover. `meanwhile` is called once the Sentinels no longer need the master."""
        leader, *followers = self.all
        for each in followers:
            # Or one that hears of it late would make the promoted server a replica again.
            each.ok("sentinel", "set", NAME, "rename-command", "slaveof", "refused")
        for each in self.all:
            wait_until(each.knows_a_replica, "the replica to be found")
        meanwhile()

        def is_promoted():
            if leader.named_port() == replica.port:
                return True
            leader("sentinel", "failover", NAME)  # refused while one is under way, or too early
            return False

        wait_until(is_promoted, "the failover")
        wait_until(lambda: {each.named_port() for each in self.all} == {replica.port}, "the news")
        self.master = replica
