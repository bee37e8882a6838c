"""The keys of @cached: the processes of one application share them, and no others do."""

import os
import pickle
import py_compile
import subprocess
import sys
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.python.key_support import (
    abc, assert_all_differ, build, cached, examples, one, recipes, times,
)
from tests.support.programs import PATIENCE, die_with_parent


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
from pathlib import Path
from tests.python.key_support import abc, build, cached, one, times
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
