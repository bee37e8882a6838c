"""The keys of @cached: different calls never share one, and one call has only one."""

import asyncio
import contextlib
import contextvars
import copy
import dataclasses
import enum
import functools
import inspect
import io
import logging
import os
import pickle
import py_compile
import sqlite3
import struct
import subprocess
import sys
import tempfile
import threading
import time
import typing
import zipfile
from collections import Counter, OrderedDict, defaultdict, namedtuple
from collections.abc import Sized
from datetime import date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal, localcontext
from pathlib import Path, PurePosixPath
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
import pytz
from dateutil import tz
from hypothesis import HealthCheck, configuration, given, settings
from hypothesis import strategies as st

import larder
from tests.support.programs import PATIENCE, die_with_parent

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


# Arguments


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


def test_values_that_look_alike_have_different_keys():
    assert_all_differ(map(one.key, ATOMS))


@examples(max_examples=120)
@given(recipes)
def test_a_key_stands_for_exactly_one_value(recipe):
    assert one.key(build(recipe)) == one.key(build(recipe))
    assert_all_differ(one.key(build(other)) for other in set(near(recipe)))


@examples(max_examples=60)
@given(st.text("a,'\"\\()", max_size=6))
def test_text_cannot_pass_for_structure(text):
    splits = [(text[:at], text[at:]) for at in range(len(text) + 1)]
    assert_all_differ(map(one.key, [text, (text,), *splits, *({a: b} for a, b in splits)]))


@examples(max_examples=60)
@given(st.lists(st.binary(min_size=8, max_size=8), unique=True))
def test_every_bit_of_a_float_counts(patterns):
    nans = [struct.pack("<Q", 0x7FF8 << 48 | payload) for payload in (0, 1)]
    assert_all_differ(one.key(struct.unpack("<d", bits)[0]) for bits in {*patterns, *nans})


@examples(max_examples=30)
@given(st.permutations([0, 8, 16, 24]))
def test_order_counts_in_a_dict_and_not_in_a_set(order):
    assert one.key(set(order)) == one.key({0, 8, 16, 24})
    is_same = one.key(dict.fromkeys(order)) == one.key(dict.fromkeys([0, 8, 16, 24]))
    assert is_same == (order == [0, 8, 16, 24])


def test_an_ordered_dict_has_its_own_order():
    moved = OrderedDict(a=1, b=2)
    moved.move_to_end("a")
    assert one.key(moved) == one.key(OrderedDict(b=2, a=1)) != one.key(OrderedDict(a=1, b=2))


def test_using_a_value_does_not_change_its_key():
    @dataclasses.dataclass
    class Order:
        total: Decimal
        folder: Path

        def __post_init__(self):
            self.lock, self.log, self.itself = threading.Lock(), logging.getLogger("a"), self

        @functools.cached_property
        def tax(self):
            return self.total / 5

    order = Order(Decimal("1E+9"), Path("a"))
    before = one.key(order)
    assert order.tax and hash(order.folder) and copy.copy(order)
    with localcontext() as context:
        context.capitals = 0
        assert one.key(order) == one.key(Order(Decimal("1E+9"), Path("a"))) == before


def test_classes_of_one_name_have_different_keys():
    def with_attribute(n):
        return type("Plan", (), {"rate": n})

    def with_method(n):
        @dataclasses.dataclass
        class Plan:
            def rate(self):
                return n
        return Plan()

    def with_bases(n):
        @dataclasses.dataclass(slots=True)
        class Plan(Sized, typing.Generic[typing.AnyStr]):
            rate: int = dataclasses.field(default=n)
        return Plan

    makers = [
        with_attribute, with_method, lambda n: enum.Enum("Size", f"S{n}")(1),
        lambda n: enum.Enum("Size", {"S": 0, "M": n}).S, lambda n: namedtuple("Row", f"a{n}")(0),
        lambda n: dataclasses.make_dataclass("Row", [f"a{n}"])(0),
        lambda n: type("Row", (), {"__tablename__": f"t{n}"}),
        lambda n: type("Row", (), {"__table_args__": {"schema": n}}),
        lambda n: type("Row", (), {"_table_": n}),
        with_bases,
    ]
    for f in one, larder.cached(60, name="f")(lambda value: None):
        assert_all_differ(f.key(make(n)) for make in makers for n in (1, 2))
        assert [f.key(make(1)) for make in makers] == [f.key(make(1)) for make in makers]


def test_classes_that_differ_only_in_a_connection_have_different_keys():
    def key(connection):
        return one.key(type("Table", (), {"connection": connection}))

    first, second = sqlite3.connect(":memory:"), sqlite3.connect(":memory:")
    assert key(first) == key(first) != key(second)


def test_local_classes_that_refer_to_each_other_are_each_read_once():
    class Probe:
        def __cache_key__(self):
            reads.append(self)

    reads = []
    models = [type(f"Model{n}", (), {"probe": Probe()}) for n in range(6)]
    for model in models:
        model.related = models
    one.key(models[0])
    assert len(reads) == len(models)


def test_a_value_without_a_key_is_refused_with_the_remedy():
    cycle, deep = [], []
    cycle.append(cycle)
    for _ in range(999):
        deep = [deep]
    assert one.key(deep) != one.key(deep[0])
    for value, cause in [
        (object(), "object has no name"), (Tenant("a"), "Tenant has no name"),
        (Report(io.StringIO()), "holds a StringIO"), (Report(object()), "holds .* object"),
        (cycle, "contains itself"), ([deep], "1000"),
    ]:
        with pytest.raises(TypeError, match=f"{cause}.*__cache_key__.*key="):
            one.key(value)


def test_a_lazy_proxy_has_the_key_of_what_is_behind_it():
    from django.utils.functional import SimpleLazyObject

    a, again, b = (one.key(SimpleLazyObject(lambda: Secret(text))) for text in "aab")
    assert a == again != b


def test_cached_tells_arguments_apart(cache):
    calls = []

    @larder.cached(ttl=60, client=cache, name="f")
    def f(a, b=2, **more):
        calls.append(a)
        return repr((a, b, more))

    values = [1, "1", True, 1.0, b"1", None, "None", (1,), [1], {1}, {1: 1}, ("a,b",), ("a", "b"),
              Decimal(1), date(2020, 1, 1), Point(1), Point(2), int]
    for _ in range(2):
        assert [f(value) for value in values] == [repr((value, 2, {})) for value in values]
    assert len(calls) == len(values)
    assert f.invalidate(a=1) and not f.invalidate(1)
    assert f(1) and f("1") and calls[len(values):] == [1]
    assert f(1, self=1, y=2) != f(1, y=2, self=1)
    with pytest.raises(TypeError, match=r"f\(\) missing .* 'a'"):
        f.invalidate()


# Spellings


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
# These pass the arguments on in order, but may add to them.
INDIRECT = {
    "helper": wrapper_of("return run(f, *args, **kwargs)"),
    "handed over": wrapper_of("return hand_over(f, args, kwargs)"),
    "reported": wrapper_of("details = {'args': args}\nrun(id, details)\n" + FORWARD),
    "filled": wrapper_of("fill(kwargs)\n" + FORWARD),
    "keyword added": wrapper_of("return f(*args, c=9, **kwargs)"),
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
WRAPPERS = PLAIN | INDIRECT | CHANGING


def abc(a, b=0, c=1):
    return a, b, c


def wrap(names):
    return functools.reduce(lambda f, name: WRAPPERS[name](f), names, abc)


def spellings(values):
    """Each way to give these values to abc."""
    for count in range(len(values) + 1):
        keywords = list(zip("abc", values))[count:]
        yield values[:count], dict(keywords)
        yield values[:count], dict(reversed(keywords))


CALLS = [
    call for values in [(0,), (1,), (0, 0), (0, 1), (1, 0), (0, 0, 1), (0, 1, 0), (1, 0, 1)]
    for call in spellings(values)
] + [((0,), {"c": 1}), ((0,), {"c": 0}), ((), {"b": 0}), ((0, 0), {"b": 0}), ((), {})]


def check_no_other_result(names):
    function = wrap(names)
    f, results = larder.cached(60, name="f")(function), {}
    for args, kwargs in CALLS:
        try:
            result = function(*args, **kwargs)
        except TypeError:
            continue
        assert results.setdefault(f.key(*args, **kwargs), result) == result, (args, kwargs)


@pytest.mark.parametrize("name", WRAPPERS)
def test_calls_with_different_results_have_different_keys(name):
    check_no_other_result([name])


@examples(max_examples=150)
@given(st.lists(st.sampled_from(list(WRAPPERS)), min_size=2, max_size=3))
def test_so_they_do_under_any_stack_of_wrappers(names):
    check_no_other_result(names)


@examples(max_examples=80)
@given(st.lists(st.sampled_from(list(PLAIN)), max_size=3), st.integers())
def test_one_call_has_one_key_however_it_is_spelled(names, a):
    f = larder.cached(60, name="f")(wrap(names))
    calls = [call for values in [(a,), (a, 0), (a, 0, 1)] for call in spellings(values)]
    assert len({f.key(*args, **kwargs) for args, kwargs in calls}) == 1


@pytest.mark.parametrize("name", INDIRECT)
def test_position_and_keyword_are_one_through_a_helper(name):
    f = larder.cached(60, name="f")(wrap([name]))
    assert len({f.key(*args, **kwargs) for args, kwargs in spellings((5, 6))}) == 1


@pytest.mark.parametrize("name", ["setdefault", "merged", "stored", "inspected"])
def test_the_order_of_keywords_does_not_count_where_nothing_sees_it(name):
    f = larder.cached(60, name="f")(wrap([name]))
    assert f.key(a=1, b=2) == f.key(b=2, a=1)


def test_spellings_under_wrappers_with_other_signatures():
    async def fetch(a, b=0):
        pass

    awaited = wrapper_of("return await f(*args, **kwargs)", kind="async def")(fetch)
    assert asyncio.iscoroutinefunction(awaited)
    make_key = larder.keys.KeyMaker(awaited, "f", None, None)
    assert make_key((1,), {}) == make_key((), {"b": 0, "a": 1}) != make_key((2,), {})

    method = wrapper_of("return f(a, *args, **kwargs)", "a, *args, **kwargs")
    f = larder.cached(60, name="f")(method(abc))
    assert f.key(1, 2) == f.key(c=1, b=2, a=1) != f.key(2, 2)
    for function in wrap(["injected"]), functools.partial(logged(abc), 9), cached(abc).__get__(9):
        f = larder.cached(60, name="f")(function)
        assert f.key(2) == f.key(c=1, b=2) != f.key(3)


def test_a_declared_signature_is_believed_unless_keywords_are_edited():
    believed, edited = wrap(["rebound"]), wrap(["setdefault"])
    believed.__signature__ = edited.__signature__ = inspect.signature(abc)
    f, g = (larder.cached(60, name="f")(function) for function in (believed, edited))
    assert f.key(1) == f.key(a=1, c=1) and g.key(1) != g.key(1, c=1)


def test_a_default_without_a_key_is_no_obstacle_under_a_wrapper():
    @cached
    @logged
    def f(text, change=str.lower):
        pass

    assert f.key("A") == f.key(text="A") != f.key("B")


def test_invalidate_under_a_decorator(cache):
    prices = {"A": 1}
    price = larder.cached(60, client=cache, name="price")(logged(lambda sku: prices[sku]))
    assert price("A") == 1
    prices["A"] = 2
    assert price.invalidate(sku="A") and price("A") == 2


# Functions


def times(n):
    def decorate(f):
        @functools.wraps(f)
        def wrapper(*args, **kwargs):
            return f(*args, **kwargs) * n
        return wrapper
    return decorate


class Shop(Tenant):
    @times(1)
    def title(self, a):
        return self.name

    @classmethod
    @times(1)
    def kind(cls, a):
        return cls.__name__


class Outlet(Shop):
    pass


def with_attribute(value):
    wrapper = logged(abc)
    wrapper.setting = value
    return wrapper


HOLDERS = [
    lambda value: times(value)(abc), lambda value: times(Tenant(value))(abc), with_attribute,
    lambda value: times(lambda: value)(abc), lambda value: Counted(times(value)(abc)),
    lambda value: functools.lru_cache(times(value)(abc)),
    lambda value: functools.wraps(abc)(functools.partial(abc, value)),
    lambda value: logged(cached(times(value)(abc))),
]


@examples(max_examples=40)
@given(recipes)
def test_what_a_wrapper_holds_is_in_the_key(recipe):
    def keys(recipe):
        return [cached(hold(build(recipe))).key(0) for hold in HOLDERS]

    assert keys(recipe) == keys(recipe)
    assert_all_differ(keys(recipe) + keys([other for other in near(recipe) if other != recipe][-1]))


def test_a_wrapper_that_is_a_proxy():
    import wrapt

    def adding(n):
        return cached(wrapt.FunctionWrapper(abc, lambda f, _, args, kwargs: f(n, *args)))

    assert adding(1).key(0) == adding(1).key(a=0) != adding(2).key(0)


def test_what_a_wrapper_counts_later_is_not():
    counted = Counted(abc)
    f = cached(counted)
    counted(0)
    assert f.key(0) == cached(Counted(abc)).key(a=0)


def test_bound_methods_of_wrapped_functions():
    methods = Shop("a").title, Shop("b").title, Shop.kind, Outlet.kind
    assert_all_differ(cached(method).key(0) for method in methods)
    with pytest.raises(TypeError, match="holds a Shop.*name="):
        cached(Shop("a").title)


def test_functions_that_need_a_name():
    def closure():
        return functions

    functions = [lambda: 1, closure, functools.partial(abc, 1), Tenant("a").__init__, Tenant, len]
    for function in functions:
        with pytest.raises(TypeError, match="name="):
            cached(function)


def test_a_wrapper_that_holds_a_connection_needs_a_name_unless_it_is_the_only_one():
    def define(held):
        @cached
        @times(held)
        def query():
            pass
        return query.key()

    first, second = sqlite3.connect(":memory:"), sqlite3.connect(":memory:")
    assert define(first) == define(first)
    assert define(threading.Lock()) == define(threading.Lock())
    for refused in lambda: define(second), lambda: cached(times(first)(abc)):
        with pytest.raises(TypeError, match="holds a Connection.*name="):
            refused()


def test_the_settings_of_common_decorators_are_in_the_key():
    from django.db import transaction
    from django.utils import translation

    @contextlib.contextmanager
    def tenant(name):
        yield

    makers = transaction.atomic, translation.override, tenant

    def keys(setting):
        return [cached(make(setting)(abc)).key(0) for make in makers]

    assert keys("a") == keys("a")
    assert_all_differ(keys("a") + keys("b"))


def test_the_settings_of_tenacity_are_in_the_key():
    import tenacity

    def key(n):
        return cached(tenacity.retry(stop=tenacity.stop_after_attempt(n))(abc)).key(0)

    assert key(1) == key(1) != key(2)


def test_an_object_whose_key_is_not_ready_does_not_stop_a_definition():
    class CurrentUser:
        def __cache_key__(self):
            raise RuntimeError("outside a request")

    @cached
    @times(CurrentUser())
    def f(user=CurrentUser()):
        pass

    assert f.key(1) != f.key(2)


def test_a_wrapper_that_holds_flasks_request_has_one_key_inside_and_outside_a_request():
    from werkzeug.local import LocalProxy

    def define():
        @cached
        @times(request)
        def view():
            pass
        return view.key()

    current = contextvars.ContextVar("request")
    request = LocalProxy(current)
    outside = define()
    current.set(Tenant("a"))
    assert define() == outside


def test_functions_of_one_name_have_different_keys():
    functions = []

    @functions.append
    def _(x):
        return 1

    @functions.append
    def _(x):
        return 1.0

    @functions.append
    def _(x):
        return [y + 1 for y in x]

    @functions.append
    def _(x):
        return [y - 1 for y in x]

    for n in 1, 2:
        @functions.append
        def _(x, n=n):
            return n

    assert_all_differ(
        larder.cached(60, key=key)(decorate(function)).key(0) for function in functions
        for key in (None, lambda x: x, lambda x: -x)
        for decorate in (PLAIN["none"], logged, CHANGING["setdefault"]))


def test_a_name_shares_calls_and_not_positions():
    def key(function, *args, **options):
        return larder.cached(60, name="area", **options)(function).key(*args)

    shared = key(lambda width, height: 0, 1, 2)
    assert shared.startswith("area:") and shared == key(lambda height, width: 1, 2, 1)
    assert shared != key(lambda height, width: 0, 1, 2) != key(lambda x, y: 0, 1, 2)
    assert key(lambda x: 0, 1, key=abs) == key(lambda y: 0, 1, key=int)


def test_cached_methods(cache):
    @dataclasses.dataclass
    class Account:
        number: int
        balance: int

        def __cache_key__(self):
            return self.number

        @larder.cached(60, client=cache)
        def plus(self, amount):
            return self.balance + amount

        @larder.cached(60, client=cache, key=lambda self: self.balance)
        def owner(self):
            return self.number

        @classmethod
        @larder.cached(60, client=cache)
        def kind(cls):
            return cls.__name__

    assert [Account(1, 10).plus(1), Account(2, 20).plus(1), Account(1, 0).plus(1)] == [11, 21, 11]
    assert Account(1, 0).plus.invalidate(1)
    assert Account.plus(Account(1, 0), 1) == 1
    assert Account(1, 5).owner() == Account(2, 5).owner() == 1
    assert Account.kind() == "Account" and Account.kind.invalidate()


def test_code_given_to_exec_is_known_by_its_globals():
    def key(before, after=""):
        namespace = {"cached": cached, "__name__": "rules"}
        exec(f"{before}\n@cached\ndef f(): return RATE\n{after}", namespace)
        return namespace["f"].key()

    assert key("RATE = 1") == key("RATE = 1")
    assert_all_differ([key("RATE = 1"), key("RATE = 2"), key("", "RATE = 1"), key("", "RATE = 2")])


# Processes

APP = """
import enum, larder
class Size(enum.Enum): S = 1
@larder.cached(60)
def f(*values): "A docstring."
def key(): return f.key(Size.S, Size, set("abcdefgh"))
"""
SHOW = "import app; print(app.key())"


def python(*words, cwd, path=(), stdin="", **variables):
    """The words that a new interpreter prints."""
    environment = {**os.environ, **variables}
    environment["PYTHONPATH"] = os.pathsep.join([*map(str, path), os.environ["PYTHONPATH"]])
    # Outside any virtual environment, which would count as the application.
    return subprocess.run(
        [os.path.realpath(sys.executable), *words], cwd=cwd, env=environment, input=stdin,
        text=True, stdout=subprocess.PIPE, check=True, timeout=PATIENCE, preexec_fn=die_with_parent,
    ).stdout.split()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_one_call_has_one_key_however_the_program_starts(scratch):
    write(scratch / "shop/__init__.py", "")
    app = write(scratch / "shop/app.py", APP + """
if __name__ == "__main__":
    import multiprocessing
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(key(), pool.apply(key))
""")
    (scratch / "link").symlink_to("shop")
    moving = "import app, os; os.chdir('/'); print(app.key())"
    keys = [
        *python("shop/app.py", cwd=scratch, PYTHONHASHSEED="1"),
        *python("-m", "shop.app", cwd=scratch, PYTHONHASHSEED="2"),
        *python("-OO", "-c", SHOW, cwd=app.parent),
        *python("-c", moving, cwd=scratch, path=["link"]),
    ]
    write(app, "# Lines have moved.\n" + APP)
    keys += python("-c", SHOW, cwd=app.parent)
    assert keys == [keys[0]] * 7 and keys[0].startswith("shop.app.f:")


WRAPPED_APP = """
import functools, io, larder, logging, threading, time
def holding(*held):
    def decorate(f):
        @functools.wraps(f)
        def wrapper(*args, **kwargs): return held and f(*args, **kwargs)
        return wrapper
    return decorate
"""


def test_a_wrapper_has_one_key_in_a_script_a_module_and_a_gevent_worker(scratch):
    write(scratch / "app.py", WRAPPED_APP + """
@larder.cached(60)
@holding(logging.getLogger(__name__).info, threading.Lock(), threading.RLock(), time.sleep)
def f(): pass
print(f.key())
""")
    patched = "from gevent import monkey; monkey.patch_all(); import app"
    assert python("app.py", cwd=scratch) == python("-c", "import app", cwd=scratch)
    assert python("app.py", cwd=scratch) == python("-c", patched, cwd=scratch)


@pytest.mark.parametrize("decorator", ["metrics.timed", "metrics.span()", "throttled"])
def test_what_a_process_has_done_so_far_is_not_in_a_key(scratch, decorator):
    write(scratch / "tools.py", """
import contextlib, functools, time
class Metrics:
    def __init__(self): self.calls = {}
    def timed(self, f):
        self.calls[f.__name__] = 0
        @functools.wraps(f)
        def wrapper(*args, **kwargs):
            self.calls[f.__name__] += 1
            return f(*args, **kwargs)
        return wrapper
    @contextlib.contextmanager
    def span(self): yield
metrics = Metrics()
def throttled(f):
    last = time.monotonic()
    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        nonlocal last
        last = time.monotonic()
        return f(*args, **kwargs)
    return wrapper
""")
    for name in "app", "views":
        write(scratch / f"{name}.py", f"""
import larder, tools
@larder.cached(60)
@tools.{decorator}
def {name}(): pass
key = {name}.key
tools.metrics.calls["{name}"] = 1
""")
    assert python("-c", SHOW, cwd=scratch) == python("-c", "import views;" + SHOW, cwd=scratch)


def test_a_def_in_a_loop_never_shares_keys_between_its_settings(scratch):
    write(scratch / "app.py", WRAPPED_APP + """
class Tenant(dict):
    def scoped(self, f): return functools.wraps(f)(lambda: self)
for tenant in Tenant(name="a"), Tenant(name="b"):
    @larder.cached(60)
    @holding(tenant)
    def f(): pass
    print(f.key())
    try:
        @larder.cached(60)
        @tenant.scoped
        def g(): pass
    except TypeError:
        print("refused")
""")
    first, second, refusal = python("app.py", cwd=scratch)
    assert first != second and refusal == "refused"


def test_a_module_may_wrap_its_own_function_by_a_call(scratch):
    write(scratch / "app.py", WRAPPED_APP + """
def f(): pass
print(larder.cached(60)(holding(io.StringIO())(f)).key())
try:
    larder.cached(60)(holding(io.StringIO())(f))
except TypeError:
    print("refused")
""")
    keys = python("app.py", cwd=scratch)
    assert keys == python("-c", "import app", cwd=scratch) and keys[1] == "refused"


def test_values_have_the_same_keys_in_another_process(scratch):
    drawn = []

    @examples(max_examples=40)
    @given(recipes, st.frozensets(st.text() | st.frozensets(st.binary())))
    def draw(recipe, words):
        drawn.append((recipe, words))

    draw()
    (scratch / "drawn").write_bytes(pickle.dumps(drawn))
    # In the opposite order, as a key must not depend on those that were made before it.
    keys = python("-c", """
import pickle
from tests.python.test_keys import *
for recipe, words in reversed(pickle.loads(Path("drawn").read_bytes())):
    print(one.key([build(recipe), words]), cached(times(build(recipe))(abc)).key(words))
""", cwd=scratch, path=sys.path, PYTHONHASHSEED="1")
    assert keys == [
        key for recipe, words in reversed(drawn)
        for key in (one.key([build(recipe), words]), cached(times(build(recipe))(abc)).key(words))]


def test_a_local_attrs_class_has_one_key_in_every_process(scratch):
    write(scratch / "app.py", APP + """
import attr
def make(): return attr.make_class("Row", ["a"], frozen=True)
print(f.key(make()))
""")
    assert len({key for n in "12" for key in python("app.py", cwd=scratch, PYTHONHASHSEED=n)}) == 1


def test_applications_share_only_by_name(scratch):
    keys, named = [], set()
    for site in "shop", "blog":
        app = write(scratch / site / "app.py", APP + """
print(key(), larder.cached(60, name="f")(f.__wrapped__).key(Size.S))
""")
        # Both are compiled under one name, as they would be in a build's folder.
        compiled = py_compile.compile(app, scratch / "app.pyc", "/build/app.py")
        with zipfile.ZipFile(scratch / f"{site}.zip", "w") as archive:
            archive.write(compiled, "app.pyc")
        os.unlink(compiled)
        for key, by_name in (
            python("-c", "import app", cwd=app.parent),
            python("-c", "import app", cwd=scratch, path=[f"{site}.zip"]),
            python("app.py", cwd=app.parent, LARDER_APPLICATION="staging"),
        ):
            keys.append(key)
            named.add(by_name)
    assert_all_differ(keys)
    assert len(named) == 1


def test_applications_that_share_an_installed_library(scratch):
    library = write(scratch / "site-packages/app.py", APP).parent

    def key(script, **variables):
        return python(write(scratch / script, SHOW), cwd=scratch, path=[library], **variables)

    # A server can import the library before the application, and is not itself the application.
    launcher = write(scratch / "home/bin/run", "import app, sys; sys.path += ['shop']; import web")
    shop = key("shop/web.py")
    assert shop == key("shop/cron.py") != key("blog/web.py")
    assert shop == python(
        launcher, cwd=scratch, path=[library], PYTHONUSERBASE=str(scratch / "home"))
    assert key("a/a.py", LARDER_APPLICATION="x") == key("b/b.py", LARDER_APPLICATION="x") != shop


def test_programs_without_a_file(scratch):
    program = APP.replace('"A docstring."', "return RATE") + "RATE = {}\nprint(key())\n"
    first, again, other = (python("-c", program.format(n), cwd=scratch) for n in (1, 1, 2))
    assert first == again
    assert_all_differ(
        [first, other, *(python(cwd=scratch, stdin=program.format(n)) for n in (1, 2))])


def test_definitions_that_run_again(scratch):
    write(scratch / "app.py", """
import functools, io, larder
@larder.cached(60)
def f(value): pass
class Plan: rate = 1
print(f.key(Plan))
class Plan: rate = 2
print(f.key(Plan))
def holding(stream): return lambda f: functools.wraps(f)(lambda: stream)
@larder.cached(60)
@holding(io.StringIO())
def g(): pass
print(g.key())
""")
    keys = python("-c", "import app, importlib; importlib.reload(app)", cwd=scratch)
    assert_all_differ([*keys[:3], keys[5]])


def test_cached_keys_are_stable_across_processes_but_not_across_scripts(daemon, scratch):
    def result(name, seed):
        script = write(scratch / name, (
            "import larder, os\n"
            "@larder.cached(ttl=60)\n"
            "def f(words): return os.getpid()\n"
            "print(f(set('abcdefgh')))\n"))
        return python(script, cwd=scratch, LARDER_SOCKET=str(daemon.socket), PYTHONHASHSEED=seed)

    assert result("a.py", "1") == result("a.py", "2") != result("b.py", "1")
