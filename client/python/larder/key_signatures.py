"""One list of arguments for all the ways to spell a call."""

import functools
import inspect
import keyword
from collections.abc import Callable
from inspect import Parameter, Signature
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from .key_origins import is_larder, module_of
from .key_values import Describer, Omitted
from .key_wrappers import Forwarding, edits_keywords, forwarding_of, sees_order

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_STARS: dict[int, str] = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}
_PASS_ALL_ON = (staticmethod, type(functools.cache(len)))


class Shape(NamedTuple):
    """The parameters that a call has, once its wrappers are taken into account."""

    signature: Signature
    # Whether the order of extra keywords can reach a function's **kwargs and be used there.
    sees_order: bool
    # Whether the signature has all the defaults of the innermost function.
    has_defaults: bool = True
    # Whether it was worked out from a wrapper's code, which may accept calls that do not fit it.
    is_inferred: bool = False


def shape_of(function: Any) -> Shape:
    kind = type(function)
    if kind is MethodType:
        return _applied(shape_of(function.__func__), lambda f: MethodType(f, function.__self__))
    if kind is functools.partial:
        return _applied(
            shape_of(function.func),
            lambda f: functools.partial(f, *function.args, **function.keywords),
        )._replace(has_defaults=False)
    if kind in _PASS_ALL_ON:
        return shape_of(function.__wrapped__)
    if is_larder(module_of(kind)):
        return shape_of(functools.partial(function.__wrapped__, *function._bound))
    if not isinstance(function, type) and hasattr(function, "__wrapped__"):
        return _shape_of_wrapper(function)
    if hasattr(kind.__call__, "__wrapped__"):
        return shape_of(MethodType(kind.__call__, function))
    signature = inspect.signature(function, follow_wrapped=False)
    kinds = [parameter.kind for parameter in signature.parameters.values()]
    return Shape(signature, Parameter.VAR_KEYWORD in kinds)


def _applied(shape: Shape, apply: Callable[[Any], Any]) -> Shape:
    """The shape that is left when `apply` has supplied some of the arguments."""
    def stand_in() -> None:
        pass

    setattr(stand_in, "__signature__", shape.signature)
    return shape._replace(signature=inspect.signature(apply(stand_in)))


def _shape_of_wrapper(wrapper: Any) -> Shape:
    wrapped = wrapper.__wrapped__
    try:
        inner = shape_of(wrapped)
    except (TypeError, ValueError):
        # Some functions that are written in C have no signature.
        return Shape(inspect.signature(wrapper, follow_wrapped=False), True, False)
    instance = None if type(wrapper) is FunctionType else wrapper
    code = wrapper if instance is None else type(wrapper).__call__
    if type(code) is not FunctionType:
        return Shape(inspect.signature(wrapper, follow_wrapped=False), inner.sees_order, False)

    # A copy has no __signature__, which functools.wraps may have taken from the wrapped function.
    bare = FunctionType(code.__code__, {}, None, code.__defaults__, code.__closure__)
    bare.__kwdefaults__ = code.__kwdefaults__
    own = inspect.signature(bare) if instance is None else inspect.signature(
        MethodType(bare, instance))
    if any(parameter.kind in _STARS for parameter in own.parameters.values()):
        forwarding = forwarding_of(code, wrapped, instance)
        if forwarding and (joined := _joined(own, inner, forwarding)):
            return joined
        declared = getattr(wrapper, "__signature__", None)
        if isinstance(declared, Signature) and not edits_keywords(code):
            if declared is not getattr(wrapped, "__signature__", None):
                return Shape(declared, inner.sees_order, False)
    return Shape(own, inner.sees_order or sees_order(code), False)


def _joined(own: Signature, inner: Shape, forwarding: Forwarding) -> Shape | None:
    """The wrapper's named parameters, and in place of its stars those that they are passed to."""
    parameters = [p for p in own.parameters.values() if p.kind not in _STARS]
    has_defaults = inner.has_defaults and forwarding.keeps_defaults
    for position, parameter in enumerate(inner.signature.parameters.values()):
        if position < forwarding.leading and parameter.kind in _POSITIONAL:
            continue
        if parameter.kind in _STARS:
            pass
        elif parameter.default is Parameter.empty:
            # A required parameter cannot follow one of the wrapper's that has a default.
            parameter = parameter.replace(default=Omitted())
        elif not (forwarding.keeps_defaults and _has_key(parameter.default)):
            has_defaults = False
            parameter = parameter.replace(default=Omitted())
        parameters.append(parameter)
    # This moves the wrapper's keyword-only parameters back, and keeps the others in order.
    parameters.sort(key=lambda parameter: max(parameter.kind, Parameter.POSITIONAL_OR_KEYWORD))
    try:
        return Shape(Signature(parameters), inner.sees_order, has_defaults, is_inferred=True)
    except ValueError:
        return None


def _has_key(value: Any) -> bool:
    try:
        return bool(Describer(portable=True).describe([value]))
    except Exception:
        # The default's __cache_key__() may not work yet, as outside a request.
        return False


def binder_of(shape: Shape, name: str) -> tuple[str, Callable[..., tuple[Any, ...]]]:
    """The parameters' sorted names, and a function that gives a call's arguments in that order.

    The function has the shape's signature, so Python binds the arguments itself, many times faster
    than Signature.bind does.
    """
    parameters = list(shape.signature.parameters.values())
    bare, results = [], {}
    for parameter in parameters:
        # A positional-only parameter of a function in C may be named by a keyword.
        variable = parameter.name + "_" * keyword.iskeyword(parameter.name)
        bare.append(Parameter(variable, parameter.kind))
        if parameter.kind is Parameter.VAR_KEYWORD and not shape.sees_order:
            variable = f"_larder_sorted({variable})"
        results[_STARS.get(parameter.kind, parameter.name)] = variable
    names = sorted(results)
    values = "".join(f"{results[each]}," for each in names)
    bind = FunctionType(
        _compile(f"def bind{Signature(bare)}: return ({values})"),
        {"_larder_sorted": lambda keywords: dict(sorted(keywords.items()))})
    with_default = [p for p in parameters if p.default is not Parameter.empty]
    bind.__defaults__ = tuple(p.default for p in with_default if p.kind in _POSITIONAL)
    bind.__kwdefaults__ = {p.name: p.default for p in with_default if p.kind not in _POSITIONAL}
    # For the message of a call that does not fit.
    bind.__qualname__ = name
    return ascii(names), bind


@functools.lru_cache(maxsize=256)
def _compile(definition: str) -> CodeType:
    module = compile(definition, "<larder>", "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))
