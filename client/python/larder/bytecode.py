"""What a function's compiled code does. Its source may be absent, or newer than what runs."""

import dis
import re
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_NO_EFFECT = frozenset({"NOP", "EXTENDED_ARG", "RESUME", "NOT_TAKEN"})
_VARIABLE = re.compile(r"(LOAD|STORE|DELETE)_(?:FAST(?!_AND_CLEAR)|DEREF)")


class Step(NamedTuple):
    """An instruction. Every version's ways to use a variable become LOAD, STORE or DELETE."""

    operation: str
    operand: Any
    stack_effect: int


def with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


def steps_of(code: CodeType) -> list[Step]:
    """The steps of the code, followed by those of the functions that it defines."""
    return [step for part in with_nested(code) for step in _own_steps(part)]


def _own_steps(code: CodeType) -> Iterator[Step]:
    cells = code.co_cellvars + code.co_freevars
    previous = ""
    for instruction in dis.get_instructions(code):
        name, operand = instruction.opname, instruction.argval
        if uses := _VARIABLE.findall(name):
            # Python 3.13 joins two uses in one instruction, and loads a cell as it does a variable.
            for use, variable in zip(uses, operand if len(uses) > 1 else [operand]):
                if use == "LOAD" and "FAST" in name and variable in cells:
                    yield Step("LOAD_CLOSURE", variable, 1)
                else:
                    yield Step(use, variable, {"LOAD": 1, "STORE": -1, "DELETE": 0}[use])
        elif name not in _NO_EFFECT:
            effect = dis.stack_effect(instruction.opcode, instruction.arg)
            ends_loop = (previous, name) == ("END_FOR", "POP_TOP")
            yield Step("POP_ITER" if ends_loop else name, operand, effect)
        previous = name


def globals_read(code: CodeType) -> list[str]:
    return sorted({step.operand for step in steps_of(code) if step.operation == "LOAD_GLOBAL"})


def variables_assigned(code: CodeType) -> set[str]:
    return {step.operand for step in steps_of(code) if step.operation == "STORE"}


def behaviour(code: CodeType) -> tuple[Any, ...]:
    """All that decides what the code does, without its file, line numbers or docstring."""
    instructions = [
        # A docstring is a constant too, so the others' positions would depend on it.
        (opcode, code.co_consts[operand] if opcode in dis.hasconst else operand)
        for opcode, operand in ((i.opcode, i.arg or 0) for i in dis.get_instructions(code))
    ]
    return (
        code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount,
        [flag for bit, flag in dis.COMPILER_FLAG_NAMES.items()
         if code.co_flags & bit and flag.startswith("VAR")],
        code.co_varnames, code.co_cellvars, code.co_freevars, code.co_names,
        getattr(code, "co_exceptiontable"), instructions,
    )
