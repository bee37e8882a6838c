"""What the tests of @cached's keys share: values that look alike, and decorators to wrap with."""

import dataclasses
import enum
import functools
import io
import logging
import tempfile
import time
from collections import Counter, OrderedDict, defaultdict, namedtuple
from datetime import datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from pathlib import Path, PurePosixPath
from uuid import UUID
from zoneinfo import ZoneInfo

import pytz
from dateutil import tz
from hypothesis import HealthCheck, configuration, settings
from hypothesis import strategies as st

import larder

# Hypothesis writes its table of characters even when it has no database.
HYPOTHESIS_HOME = tempfile.TemporaryDirectory()
configuration.set_hypothesis_home_dir(HYPOTHESIS_HOME.name)
examples = functools.partial(
    settings, derandomize=True, database=None, deadline=None,
    suppress_health_check=list(HealthCheck))
cached = larder.cached(60)


@cached
def one(value):
    pass


def assert_all_differ(keys):
    keys = list(keys)
    assert [keys.index(key) for key in keys] == list(range(len(keys)))


@dataclasses.dataclass
class Point:
    x: object


@dataclasses.dataclass
class Report:
    tenant: dataclasses.InitVar[object]

    def __post_init__(self, tenant):
        self.owner = tenant


class Slotted(Point):
    __slots__ = ("__hidden",)

    def __init__(self, hidden):
        self.x, self.__hidden = 0, hidden


class Secret(str):
    def __str__(self):
        return "***"


class Tagged(list):
    def __init__(self, tag):
        self.tag = tag


class Tenant:
    def __init__(self, name):
        self.name = name


class Zone(tzinfo):
    def __init__(self, summer):
        self.summer = summer

    def utcoffset(self, moment):
        return timedelta(hours=self.summer if moment.month == 7 else 0)

    def tzname(self, moment):
        return "Z"


Pair = namedtuple("Pair", "left right")
Colour = enum.Enum("Colour", "RED GREEN")
NOON = datetime(2026, 1, 5, 12)
ZONES = "America/Denver", "America/Phoenix"

# No two of these are alike to a function, though many are equal or print alike.
ATOMS = [
    None, "None", True, 1, "1", "0x1", b"1", 1.0, 1 + 0j, Decimal(1), Decimal("1.0"), 0.0, -0.0,
    float("nan"), -float("nan"), Decimal("NaN"), Decimal("-0"), Decimal(0), 10**5000, 10**5000 + 1,
    "", ",", "'", "','", "a,b", "tuple()", "\ud800", "\\ud800", Secret("a"), Secret("b"), "a", "b",
    UUID(int=1), PurePosixPath("a"), Path("a"), int, Point, Colour, Colour.RED, Colour.GREEN,
    NOON, NOON.replace(fold=1), NOON.date(), NOON.time(), NOON.time().replace(fold=1), timedelta(1),
    *(pytz.timezone(zone).localize(NOON) for zone in ZONES),
    *(NOON.replace(tzinfo=zone) for zone in [
        *map(tz.gettz, ZONES), *map(ZoneInfo, ZONES), Zone(1), Zone(2),
        tz.tzstr("MST7"), tz.tzstr("MST7MDT"), tz.tzrange("A", 0), tz.tzrange("A", 0, "B"),
        *(tz.tzfile(io.BytesIO(Path("/usr/share/zoneinfo", z).read_bytes())) for z in ZONES),
        timezone.utc, timezone(timedelta(0), "GMT"), timezone(timedelta(hours=1)),
    ]),
    *(time.struct_time((2026, 1, 5, 12, 0, 0, 0, 5, 0, zone, 0)) for zone in ("GMT", "WET")),
]
BUILDERS = {
    "tuple": tuple, "list": list, "point": Point, "report": Report, "slots": Slotted,
    "tagged": Tagged, "pair": lambda items: Pair(items[:1], items[1:]),
    "object": lambda items: Report(Tenant(items)),
    "dict": lambda items: dict(enumerate(items)),
    "ordered": lambda items: OrderedDict(enumerate(items)),
    "counter": lambda items: Counter(dict(enumerate(items))),
    "of lists": lambda items: defaultdict(list, enumerate(items)),
    "of sets": lambda items: defaultdict(set, enumerate(items)),
}
# A recipe is the model: two values differ to a function exactly when their recipes do.
recipes = st.recursive(
    st.integers(0, len(ATOMS) - 1),
    lambda part: st.tuples(st.sampled_from(list(BUILDERS)), st.lists(part, max_size=3).map(tuple)),
    max_leaves=5)


def build(recipe):
    if isinstance(recipe, int):
        return ATOMS[recipe]
    return BUILDERS[recipe[0]]([build(part) for part in recipe[1]])


def near(recipe):
    """The recipe, and others that differ from it in one place."""
    yield recipe
    if isinstance(recipe, int):
        yield recipe - 1 if recipe else 1
        return
    kind, parts = recipe
    yield from ((other, parts) for other in BUILDERS)
    yield kind, parts[::-1]
    yield kind, ((kind, parts[:1]), *parts[1:])
    for at, part in enumerate(parts):
        yield from ((kind, (*parts[:at], other, *parts[at + 1:])) for other in near(part))


def wrapper_of(body, parameters="*args, **kwargs", kind="def"):
    """A decorator whose wrapper has these statements. It calls the function `f`."""
    namespace = {
        "functools": functools, "logger": logging.getLogger("keys"), "run": run, "fill": fill,
        "hand_over": lambda f, args, kwargs: f(*args, **kwargs),
    }
    exec(f"def decorate(f):\n @functools.wraps(f)\n {kind} wrapper({parameters}):\n  "
         + body.replace("\n", "\n  ") + "\n return wrapper", namespace)
    return namespace["decorate"]


def run(f, /, *args, **kwargs):
    return f(*args, **kwargs)


def fill(keywords):
    keywords.setdefault("c", 9)


class Counted:
    def __init__(self, function):
        functools.update_wrapper(self, function)
        self.function, self.calls = function, 0

    def __call__(self, *args, **kwargs):
        self.calls += 1
        return self.function(*args, **kwargs)


FORWARD = "return f(*args, **kwargs)"
logged = wrapper_of("logger.debug('%s %s', args, kwargs)\n" + FORWARD)
# These leave the call as it is.
PLAIN = {
    "none": lambda f: f, "logged": logged, "class": Counted, "lru_cache": functools.lru_cache,
    "staticmethod": staticmethod, "partial": lambda f: functools.wraps(f)(functools.partial(f)),
    "formatted": wrapper_of("logger.debug(f'{args} {kwargs!r}')\n" + FORWARD),
    "joined": wrapper_of(
        "words = [repr(a) for a in args] + [f'{k}={v}' for k, v in kwargs.items()]\n"
        "line = ', '.join(words)\nlogger.debug(line)\n" + FORWARD),
    "retried": wrapper_of(
        "for _ in range(3):\n try:\n  result = f(*args, **kwargs)\n  return result\n"
        " except OSError:\n  logger.exception('%s', kwargs)"),
    "deferred": wrapper_of("return run(lambda: f(*args, **kwargs))"),
}
CHANGING = {
    "setdefault": wrapper_of("kwargs.setdefault('c', 9)\n" + FORWARD),
    "merged": wrapper_of("return f(*args, **{'c': 9, **kwargs})"),
    "stored": wrapper_of("if 'a' in kwargs:\n kwargs['a'] += 1\n" + FORWARD),
    "rebound": wrapper_of("args = [a + 1 for a in args]\n" + FORWARD),
    "reversed": wrapper_of("return f(*args[::-1], **kwargs)"),
    "inspected": wrapper_of("b = kwargs.get('b')\nreturn b, f(*args, **kwargs)"),
    "counted": wrapper_of("return len(args), f(*args, **kwargs)"),
    "flattened": wrapper_of("return f(*args, *kwargs.values())"),
    "injected": wrapper_of("return f(9, *args, **kwargs)"),
    "helper injects": wrapper_of("return run(f, 9, *args, **kwargs)"),
    "first taken": wrapper_of("return first, f(*args, **kwargs)", "first, *args, **kwargs"),
    "own default": wrapper_of("return f(*args, c=c, **kwargs)", "*args, c=9, **kwargs"),
    "in order": wrapper_of("return list(kwargs), f(*args, **kwargs)"),
    "through a setting": wrapper_of(
        "setting = {}\nsetting.update(b=kwargs.get('b'))\nreturn setting, f(*args, **kwargs)"),
    "through a variable": wrapper_of(
        "setting, b = {}, None\nb = kwargs.get('b')\nsetting.update(b=b)\n"
        "return setting, f(*args, **kwargs)"),
    "builtin's name": wrapper_of(
        "kwargs.pop('d', 0)\n" + FORWARD, "*args, sorted=False, dict=None, **kwargs"),
    "explicit": wrapper_of("return f(b, a, c)", "a, b=1, c=0"),
}


def abc(a, b=0, c=1):
    return a, b, c


def times(n):
    def decorate(f):
        @functools.wraps(f)
        def wrapper(*args, **kwargs):
            return f(*args, **kwargs) * n
        return wrapper
    return decorate
