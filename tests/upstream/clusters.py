"""A private Redis Cluster, and the steps that change its shape."""

import binascii
from contextlib import ExitStack

from tests.support.programs import wait_until
from tests.support.redis_front import free_port, is_error
from tests.support.upstreams import Server

SLOTS = 16384
# So long that a busy machine never looks like a failure.
NODE_TIMEOUT_MS = 60_000


def slot_of(untagged_key):
    return binascii.crc_hqx(untagged_key.encode(), 0) % SLOTS


class Node(Server):
    def __init__(self, scratch, tls=None):
        self.bus_port = free_port()
        super().__init__(
            scratch,
            *("--cluster-enabled", "yes", "--cluster-port", self.bus_port),
            *("--cluster-node-timeout", NODE_TIMEOUT_MS, "--cluster-allow-replica-migration", "no"),
            *("--cluster-replica-validity-factor", 0, "--repl-diskless-sync-delay", 0),
            *(("--tls-cluster", "yes") if tls else ()),
            tls=tls,
        )
        self.id = self("cluster", "myid").decode()

    def meet(self, *others):
        for other in others:
            self.ok("cluster", "meet", "127.0.0.1", other.port, other.bus_port)

    def view(self):
        """Each node that it knows: its master's id, or else its epoch and its slots."""
        view = {}
        for line in self("cluster", "nodes").decode().splitlines():
            name, _, _, master, _, _, epoch, _, *slots = line.split()
            settled = [each for each in slots if not each.startswith("[")]
            view[name] = master if master != "-" else settled and (epoch, settled)
        return view


class Router:
    """Like a redis_front.Client, but it follows MOVED and ASK. The key is the second word."""

    def __init__(self, nodes):
        self.nodes = {node.port: node for node in nodes}
        self.first_port = nodes[0].port
        self.clients = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self.clients.values():
            client.close()

    def __call__(self, *words):
        port, asking = self.first_port, False
        for _ in range(16):
            if port not in self.nodes:
                raise ConnectionRefusedError(f"the node on port {port} has been killed")
            if port not in self.clients:
                self.clients[port] = self.nodes[port].connect()
            if asking:
                self.clients[port]("asking")
            reply = self.clients[port](*words)
            asking = is_error(reply, "ASK ")
            if not asking and not is_error(reply, "MOVED "):
                break
            port = int(reply.value.rsplit(":", 1)[1])
        return reply


class Cluster:
    """`masters` share the slots evenly. `spares` are masters that have none."""

    def __init__(self, scratch, masters, spares=0, tls=None):
        with ExitStack() as cleanup:
            count = masters + spares
            self.nodes = [cleanup.enter_context(Node(scratch, tls)) for _ in range(count)]
            self.spares = self.nodes[masters:]
            for number, node in enumerate(self.nodes):
                node.ok("cluster", "set-config-epoch", number + 1)
                if number < masters:
                    share = range(SLOTS * number // masters, SLOTS * (number + 1) // masters)
                    node.ok("cluster", "addslots", *share)
                node.meet(*self.nodes[:number])
            self.settle()
            self.cleanup = cleanup.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def __call__(self, *words):
        with self.connect() as router:
            return router(*words)

    def connect(self):
        return Router(self.nodes)

    def settle(self):
        def agrees():
            first, *others = [node.view() for node in self.nodes]
            return (
                all(node.id in first for node in self.nodes)
                and all(view == first for view in others)
                and all(b"cluster_state:ok" in node("cluster", "info") for node in self.nodes)
            )

        wait_until(agrees, "the nodes to agree")

    def masters(self):
        return [node for node in self.nodes if node("role")[0] == b"master"]

    def owner(self, slot):
        ranges = self.nodes[0]("cluster", "slots")
        port = next(master[1] for first, last, master, *_ in ranges if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    def other_master(self, slot):
        owner = self.owner(slot)
        return next(node for node in self.nodes if node is not owner and node not in self.spares)

    def key_of_each_master(self):
        """For each master that has slots, a key that is its own."""
        ranges = self.nodes[0]("cluster", "slots")
        by_port = {}
        for key in map("k{}".format, range(50)):
            port = next(node[1] for low, high, node, *_ in ranges if low <= slot_of(key) <= high)
            by_port.setdefault(port, key)
        return {node: by_port[node.port] for node in self.nodes if node.port in by_port}

    def errors(self, kind):
        """How many such errors the nodes have given."""
        counts = (node.info("errorstats").get(f"errorstat_{kind}", "=0") for node in self.nodes)
        return sum(int(count.split("=")[1]) for count in counts)

    def begin_move(self, slot, target):
        source = self.owner(slot)
        target.ok("cluster", "setslot", slot, "importing", source.id)
        source.ok("cluster", "setslot", slot, "migrating", target.id)

    def move_keys(self, slot, target, *keys):
        words = ("migrate", "127.0.0.1", target.port, "", 0, NODE_TIMEOUT_MS, "keys", *keys)
        reply = self.owner(slot)(*words)
        assert not is_error(reply), reply

    def finish_move(self, slot, target):
        source = self.owner(slot)
        while keys := source("cluster", "getkeysinslot", slot, 100):
            self.move_keys(slot, target, *keys)
        for node in dict.fromkeys([target, source, *self.masters()]):
            node.ok("cluster", "setslot", slot, "node", target.id)
        self.settle()

    def move(self, slot, target):
        self.begin_move(slot, target)
        self.finish_move(slot, target)

    def replicate(self, replica, master):
        replica.ok("cluster", "replicate", master.id)
        replica.wait_for_master(master)
        self.settle()

    def kill(self, node):
        self.nodes.remove(node)
        node.kill()

    def reset_statistics(self):
        for node in self.nodes:
            node.ok("config", "resetstat")

    def set_node_timeout(self, milliseconds):
        for node in self.nodes:
            node.ok("config", "set", "cluster-node-timeout", milliseconds)

    def wait_for_promotion(self, replica):
        wait_until(lambda: replica in self.masters(), "the replica to take over")
