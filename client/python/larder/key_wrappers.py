"""What a wrapper does with its *args and **kwargs, as far as its code shows.

functools.wraps says nothing of that. A wrapper that logs a call and one that gives it other
defaults look the same from outside, yet only for the first are f() and f(x=default) one call.
"""

import functools
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from .bytecode import steps_of

_READING_METHODS = frozenset({"items", "keys", "values", "get", "copy"})
_BY_NAME_METHODS = frozenset({"get", "pop", "setdefault", "update"})
# A statement that calls one of these is taken only to report the arguments, and not to change them.
_LOGGING_NAMES = frozenset({
    "print", "log", "debug", "info", "warning", "error", "exception", "critical", "write", "append",
    "format", "repr", "str", "len",
})
_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")


class Forwarding(NamedTuple):
    """The wrapper passes its arguments on, and its result does not depend on their spelling."""

    # How many positional arguments it puts before them.
    leading: int
    # False if keywords may be added on the way, so that the function's defaults may not apply.
    keeps_defaults: bool


class _StarCall(NamedTuple):
    """A call that is given all of the wrapper's *args and **kwargs."""

    # A variable's name and its attributes.
    callee: tuple[str, ...]
    forwarding: Forwarding
    own_parameters_passed: set[str]
    is_discarded: bool


class _Wrapper:
    """What a wrapper's code shows. Each `at`, `start` and `end` is an index into its steps."""

    def __init__(self, code: CodeType) -> None:
        stars = inspect.getargs(code)
        self._args, self._kwargs = stars.varargs, stars.varkw
        self._stars = {name for name in (stars.varargs, stars.varkw) if name}
        self._positional = code.co_varnames[:code.co_argcount]
        self._steps = steps_of(code)
        # The positions of the steps that load *args or **kwargs only to pass them on.
        self._passed_on: set[int] = set()
        self.calls = list(self._star_calls()) or list(self._handed_over())
        self.edits_keywords = any(map(self._edits, self._loads(self._kwargs)))
        self.depends_on_spelling = self.edits_keywords or self._spelling_matters()
        self.sees_order = any(
            step[:2] == ("LOAD", self._kwargs) and self._may_iterate(at)
            for at, step in enumerate(self._steps))
        self.lends_keywords = any(map(self._lends, self._loads(self._kwargs)))

    def _loads(self, name: str | None) -> list[int]:
        """Where a variable is used, other than to pass it on."""
        return [at for at, step in enumerate(self._steps)
                if step[:2] == ("LOAD", name) and at not in self._passed_on]

    def _operand_start(self, end: int) -> int:
        """Where the expression starts whose last step comes just before `end`."""
        pushed = 0
        while pushed < 1 and end > 0:
            end -= 1
            pushed += self._steps[end].stack_effect
        return end

    def _star_calls(self) -> Iterator[_StarCall]:
        steps = self._steps
        for end, step in enumerate(steps):
            if step.operation != "CALL_FUNCTION_EX":
                continue
            middle = end if step.operand == 0 else self._operand_start(end)
            start = self._operand_start(middle)
            if any("JUMP" in operation for operation, _, _ in steps[start:end]):
                continue
            positional = self._positional_part(start, middle)
            merges = [at for at in range(middle, end) if steps[at][:2] == ("LOAD", self._kwargs)
                      and steps[at + 1].operation == "DICT_MERGE"]
            if positional is None or self._kwargs and not merges:
                continue
            leading, loads = positional
            self._passed_on.update(loads, merges)
            yield _StarCall(
                self._callee(start),
                Forwarding(leading, end - middle == 3 if merges else end - middle <= 1),
                {s.operand for s in steps[start:middle]
                 if s.operation == "LOAD" and s.operand in self._positional},
                steps[end + 1].operation == "POP_TOP")

    def _positional_part(self, start: int, end: int) -> tuple[int, list[int]] | None:
        """How many arguments come before *args, and where that is loaded, if it comes last."""
        steps = self._steps[start:end]
        if self._args is None:
            return steps[-1].operand if steps[-1].operation == "BUILD_TUPLE" else 0, []
        if [step[:2] for step in steps] == [("LOAD", self._args)]:
            return 0, [start]
        if (
            len(steps) > 4 and steps[-4].operation == "BUILD_LIST"
            and steps[-3][:2] == ("LOAD", self._args) and steps[-2].operation == "LIST_EXTEND"
        ):
            return steps[-4].operand, [end - 3]
        return None

    def _callee(self, end: int) -> tuple[str, ...]:
        names: list[str] = []
        for step in reversed(self._steps[:end]):
            if step.operation in ("LOAD", "LOAD_GLOBAL"):
                return step.operand, *names
            if step.operation in _ATTRIBUTE:
                names.insert(0, step.operand)
            elif step.operation != "PUSH_NULL":
                break
        return ()

    def _handed_over(self) -> Iterator[_StarCall]:
        """Calls such as retry(function, args, kwargs)."""
        for at in self._loads(self._args):
            if self._steps[at + 1][:2] == ("LOAD", self._kwargs):
                if self._steps[self._statement_end(at)].operation != "POP_TOP":
                    self._passed_on.update((at, at + 1))
                    yield _StarCall((), Forwarding(0, False), set(), False)

    def _ends_statement(self, at: int) -> bool:
        operation = self._steps[at].operation
        if operation == "STORE":
            # From Python 3.12, a comprehension restores its variable in the midst of a statement.
            return self._steps[at - 1].operation != "SWAP"
        return "_IF_" in operation or operation.startswith(
            ("POP_TOP", "STORE", "DELETE", "RETURN", "RAISE", "RERAISE"))

    def _statement_end(self, at: int) -> int:
        last = len(self._steps) - 1
        return next((end for end in range(at, last) if self._ends_statement(end)), last)

    def _is_logged(self, at: int) -> bool:
        start = next((i for i in range(at, 0, -1) if self._ends_statement(i)), 0)
        return any(
            operation in ("LOAD", "LOAD_GLOBAL", *_ATTRIBUTE) and operand in _LOGGING_NAMES
            for operation, operand, _ in self._steps[start:at])

    def _is_indexed(self, at: int) -> bool:
        """Whether the load starts an expression such as args[0], or kwargs["a"] += 1."""
        index, use = self._steps[at + 1], self._steps[min(at + 2, len(self._steps) - 1)]
        return index.operation.startswith("LOAD") and (
            "SUBSCR" in use.operation or use.operation == "COPY")

    def _may_iterate(self, at: int) -> bool:
        """Whether this use of **kwargs could show the keywords' order."""
        following = self._steps[at + 1:at + 3]
        if following[0].operation in _ATTRIBUTE:
            return following[0].operand not in _BY_NAME_METHODS
        return not self._is_indexed(at) and not any(
            step.operation in ("DICT_MERGE", "CONTAINS_OP") for step in following)

    def _edits(self, at: int) -> bool:
        following = self._steps[at + 1]
        if following.operation in _ATTRIBUTE:
            return following.operand not in _READING_METHODS
        return self._steps[self._statement_end(at)].operation in ("STORE_SUBSCR", "DELETE_SUBSCR")

    def _lends(self, at: int) -> bool:
        """Whether the dict itself goes to other code, which could add to it."""
        if self._steps[at + 1].operation.startswith((*_ATTRIBUTE, "FORMAT", "CONVERT", "GET_ITER")):
            return False
        return not self._is_logged(at)

    def _spelling_matters(self) -> bool:
        """Whether anything made from the arguments is kept, tested, passed on or returned."""
        steps = self._steps
        if any(s.operation in ("STORE", "DELETE") and s.operand in self._stars for s in steps):
            return True
        # The variables that are made from the arguments, each with whether it holds only a part of
        # them. The list grows as more are found.
        derived = [(name, False) for name in self._stars]
        for name, holds_part in derived:
            for at in self._loads(name):
                end = self._statement_end(at)
                if steps[end].operation not in ("STORE", "POP_TOP", "RAISE_VARARGS"):
                    return True
                is_part = (
                    holds_part or steps[at + 1].operation in _ATTRIBUTE or self._is_indexed(at))
                # A call such as activate(kwargs.get("language")) acts through its side effects.
                if is_part and steps[end].operation == "POP_TOP" and not self._is_logged(at):
                    return True
                while steps[end].operation == "STORE":
                    if (steps[end].operand, is_part) not in derived:
                        derived.append((steps[end].operand, is_part))
                    end += 1
        return False


_read = functools.lru_cache(maxsize=256)(_Wrapper)


def edits_keywords(wrapper: FunctionType) -> bool:
    return _read(wrapper.__code__).edits_keywords


def sees_order(wrapper: FunctionType) -> bool:
    return _read(wrapper.__code__).sees_order


def forwarding_of(wrapper: FunctionType, wrapped: Any, instance: Any) -> Forwarding | None:
    """None if spelling may matter. `instance` is the object whose __call__ the wrapper is."""
    read = _read(wrapper.__code__)
    if read.depends_on_spelling:
        return None
    found = []
    for call in read.calls:
        if _resolve(call.callee, wrapper, instance) is wrapped:
            found.append(call.forwarding)
        elif not call.is_discarded:
            # A helper, as in retry(function, *args, **kwargs), is taken to pass them on in order.
            own_self = wrapper.__code__.co_varnames[:instance is not None]
            found.append(Forwarding(len(call.own_parameters_passed.difference(own_self)), False))
    if len({forwarding.leading for forwarding in found}) != 1:
        return None
    keeps_defaults = all(forwarding.keeps_defaults for forwarding in found)
    return Forwarding(found[0].leading, keeps_defaults and not read.lends_keywords)


def _resolve(names: tuple[str, ...], wrapper: FunctionType, instance: Any) -> Any:
    """The object that a dotted name such as self.function has in the wrapper, or None."""
    if not names:
        return None
    code = wrapper.__code__
    if names[0] in code.co_freevars and wrapper.__closure__:
        try:
            found = wrapper.__closure__[code.co_freevars.index(names[0])].cell_contents
        except ValueError:
            return None
    elif names[0] in code.co_varnames + code.co_cellvars:
        found = instance if names[0] == code.co_varnames[0] else None
    else:
        found = wrapper.__globals__.get(names[0])
    for name in names[1:]:
        found = inspect.getattr_static(found, name, None)
    return found
