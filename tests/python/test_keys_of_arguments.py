"""The keys of @cached: different arguments never share one, and one value has only one."""

import copy
import dataclasses
import enum
import functools
import io
import logging
import sqlite3
import struct
import threading
import typing
from collections import OrderedDict, namedtuple
from collections.abc import Sized
from datetime import date
from decimal import Decimal, localcontext
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import larder
from tests.python.key_support import (
    ATOMS, Point, Report, Secret, Tenant, assert_all_differ, build, examples, near, one, recipes,
)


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
