"""The keys of @cached: functions that differ, if only in what they hold, never share one."""

import contextlib
import contextvars
import dataclasses
import functools
import sqlite3
import threading

import pytest
from hypothesis import given

import larder
from tests.python.key_support import (
    CHANGING, PLAIN, Counted, Tenant, abc, assert_all_differ, build, cached, examples, logged, near,
    recipes, times,
)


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
