"""The keys of @cached under other decorators, however a call spells its arguments."""

import asyncio
import functools
import inspect

import pytest
from hypothesis import given
from hypothesis import strategies as st

import larder
from tests.python.key_support import (
    CHANGING, FORWARD, PLAIN, abc, cached, examples, logged, wrapper_of,
)
# These pass the arguments on in order, but may add to them.
INDIRECT = {
    "helper": wrapper_of("return run(f, *args, **kwargs)"),
    "handed over": wrapper_of("return hand_over(f, args, kwargs)"),
    "reported": wrapper_of("details = {'args': args}\nrun(id, details)\n" + FORWARD),
    "filled": wrapper_of("fill(kwargs)\n" + FORWARD),
    "keyword added": wrapper_of("return f(*args, c=9, **kwargs)"),
}
WRAPPERS = PLAIN | INDIRECT | CHANGING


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
