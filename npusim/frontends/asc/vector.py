"""The vector calls, made from the rows of the instruction table. `NAMES` has them and their enumerations."""

import inspect
from collections.abc import Callable
from enum import IntEnum
from functools import cache, partial
from typing import Any

from npusim.frontends.asc import enums
from npusim.frontends.asc.enums import BinaryRepeatParams, UnaryRepeatParams, expect
from npusim.frontends.asc.tensors import operand_of
from npusim.isa import TABLE, Operand, Stride
from npusim.isa.calls import STRIDE_PARAMETERS, Call
from npusim.isa.row import Choice, Row
from npusim.jit.block import current_block
from npusim.jit.scalars import converted, whole
from npusim.jit.source import caller
from npusim.kernel.errors import KernelTypeError

_SPELLINGS = {"repeat_time": "repeat_times"}


@cache
def _enumeration(choice: Choice) -> type[IntEnum]:
    members = [word.upper() for word in choice.words]
    return getattr(enums, choice.enum, None) or IntEnum(choice.enum, members, start=0)  # type: ignore[return-value]


def _word(choice: Choice, parameter: str, value: object) -> str:
    return choice.words[expect(value, _enumeration(choice), parameter)]


def _optional_operand(what: str, tensor: object) -> Operand | None:
    return None if tensor is None else operand_of(tensor, what)


def _mask(mask: object) -> int | list[int]:
    return [whole(word, "A mask word") for word in mask] if isinstance(mask, list | tuple) else whole(mask, "mask")


def _strides(kind: type[UnaryRepeatParams | BinaryRepeatParams], params: Any) -> tuple[Stride, ...]:
    expect(params, kind, "repeat_params")
    return tuple(params.strides)


def _converters(call: Call) -> dict[str, Callable[[Any], Any]]:
    """How to turn each of the user's arguments into what `Call.instruction` takes."""
    row = call.row
    is_binary = sum(role.strided for role in row.roles) == 3
    numbers = "count", "repeat_times", *STRIDE_PARAMETERS
    converters: dict[str, Callable[[Any], Any]] = {name: partial(whole, what=name) for name in numbers}
    converters["repeat_params"] = partial(_strides, BinaryRepeatParams if is_binary else UnaryRepeatParams)
    converters["is_set_mask"] = bool
    for name, role in zip(call.operands, row.roles, strict=True):
        what = f"Each operand of {row.asc}"
        converters[name] = partial(_optional_operand, what) if role.optional else partial(operand_of, what=what)
    for name, option in call.options.items():
        if isinstance(option.kind, Choice):
            converters[name] = partial(_word, option.kind, name)
        else:
            converters[name] = bool if option.kind is bool else partial(whole, what=name)
    return converters


def _function(row: Row) -> Callable[..., None]:
    call = Call(row)
    converters = _converters(call)
    endings = ", or ".join(", ".join(ending) for ending in call.endings)
    typed_operand = next(name for name, role in zip(call.operands, row.roles, strict=True) if role.dtype == "shared")

    @cache
    def fitting(positional: int, keywords: tuple[str, ...]) -> list[tuple[tuple[str, ...], int]]:
        """For each overload that such arguments fit: their names, and where its optional parameters start."""
        found = []
        for required, optional in call.overloads:
            names = (*required, *optional)[:positional] + tuple(_SPELLINGS.get(key, key) for key in keywords)
            are_distinct = len(set(names)) == positional + len(keywords)
            if are_distinct and set(required) <= set(names) <= {*required, *optional}:
                found.append((names, len(required)))
        return found

    def function(*args: Any, **named: Any) -> None:
        for names, first_optional in fitting(len(args), tuple(named)):
            # A number in a switch's place belongs to another overload.
            if len(args) <= first_optional or all(isinstance(each, bool | IntEnum) for each in args[first_optional:]):
                pairs = zip(names, (*args, *named.values()), strict=True)
                given = {name: converters[name](value) if name in converters else value for name, value in pairs}
                break
        else:
            raise KernelTypeError(f"After {', '.join(call.leading)}, {row.asc} takes either {endings}.")
        if "mask" in given and given.get("is_set_mask", True):
            given["mask"] = _mask(given["mask"])
        if row.has_scalar:
            given["scalar"] = converted(given["scalar"], given[typed_operand].dtype)
        block = current_block()
        block.issue(call.instruction(block.chip, block.registers, given, caller()))

    function.__name__ = function.__qualname__ = row.asc
    function.__doc__ = f"After {', '.join(call.leading)} comes {endings}."
    function.__signature__ = _signature(call)  # type: ignore[attr-defined]
    return function


def _signature(call: Call) -> inspect.Signature:
    parameter = inspect.Parameter
    leading = [parameter(name, parameter.POSITIONAL_OR_KEYWORD) for name in call.leading]
    rest = [parameter("args", parameter.VAR_POSITIONAL), parameter("named", parameter.VAR_KEYWORD)]
    return inspect.Signature([*leading, *rest])


_ROWS = [row for row in TABLE.values() if row.asc]
_CHOICES = [option.kind for row in _ROWS for option in row.options if isinstance(option.kind, Choice)]
NAMES: dict[str, Any] = {row.asc: _function(row) for row in _ROWS}
NAMES |= {choice.enum: _enumeration(choice) for choice in _CHOICES}
globals().update(NAMES)
