"""The vector calls, made from the rows of the instruction table. `NAMES` has them and their enumerations."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from enum import IntEnum
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from npusim.frontends.asc import enums
from npusim.frontends.asc.enums import RepeatParams, expect
from npusim.frontends.asc.tensors import LocalTensor, operand_of
from npusim.isa import TABLE, Operand, Stride
from npusim.isa.calls import STRIDE_PARAMETERS, Call
from npusim.isa.row import Choice
from npusim.jit.block import current_block
from npusim.jit.scalars import Condition, PlainValue, checked_number, converted, whole
from npusim.jit.source import caller
from npusim.kernel.calls import call_of, issue_call
from npusim.kernel.errors import KernelTypeError
from npusim.numerics.formats import int8

# The vendor's keywords, where an overload has the parameter under another name.
_SPELLINGS = {
    "repeat_time": "repeat_times",
    "repeat": "repeat_times",
    "src1_scalar": "scalar",
    "src1": "scalar",
    "first_value": "scalar",
    "src": "src0",
}
_SWITCHES = bool, IntEnum, np.bool_, Condition
_BY_KEYWORD_ONLY = "round_en", "scalar_operand"
_DEFAULTS = {"cast_deq": {"is_vec_deq": False, "half_block": False}}  # where Python's differ from those of C++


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


def _strides(kind: type, params: Any) -> tuple[Stride, ...]:
    expect(params, kind, "repeat_params")
    return tuple(params.strides)


@cache
def _converters(call: Call) -> dict[str, Callable[[Any], Any]]:
    """How to turn each of the user's arguments into what `Call.instruction` takes."""
    row = call.row
    numbers = "count", "repeat_times", *STRIDE_PARAMETERS
    converters: dict[str, Callable[[Any], Any]] = {name: partial(whole, what=name) for name in numbers}
    converters["repeat_params"] = partial(_strides, getattr(enums, call.repeat_params))
    converters["is_set_mask"] = bool
    for name, role in zip(call.operands, row.roles, strict=True):
        what = f"Each operand of {row.asc or row.title}"
        converters[name] = partial(_optional_operand, what) if role.optional else partial(operand_of, what=what)
    for name, option in call.options.items():
        if isinstance(option.kind, Choice):
            converters[name] = partial(_word, option.kind, name) if option.kind.enum else str
        elif option.kind is int:
            converters[name] = partial(whole, what=name)
        else:
            converters[name] = {bool: bool, float: checked_number, complex: checked_number}.get(option.kind, tuple)
    return converters


def issue(call: Call, arguments: dict[str, Any]) -> int | None:
    """Issues a call from the user's own arguments, by the names of its parameters."""
    converters = _converters(call)
    given = {name: converters[name](value) if name in converters else value for name, value in arguments.items()}
    if "mask" in given and given.get("is_set_mask", True):
        given["mask"] = _mask(given["mask"])
    if call.row.has_scalar:
        given["scalar"] = converted(given["scalar"], given[_typed_operand(call)].dtype)
    return issue_call(current_block(), call, given, caller())


@cache
def _typed_operand(call: Call) -> str:
    """The one whose type the scalar takes."""
    return next(name for name, role in zip(call.operands, call.row.roles, strict=True) if role.dtype == "shared")


def _is_switch(value: object) -> bool:
    """A launch passes a bool as a run-time int8."""
    return isinstance(value, _SWITCHES) or (isinstance(value, PlainValue) and value.dtype is int8)


class _Fit(NamedTuple):
    """An overload that has a parameter for each argument."""

    call: Call
    names: tuple[str, ...]
    first_optional: int

    def takes_switches(self, args: tuple[Any, ...]) -> bool:
        """A number in a switch's place belongs to another overload."""
        first = self.first_optional
        return len(args) <= first or all(map(_is_switch, args[first:]))

    def takes(self, values: tuple[Any, ...]) -> bool:
        """Whether there is a tensor, or a record of strides, just where it wants one."""
        for name, value in zip(self.names, values, strict=True):
            if name in self.call.operands:
                if not (isinstance(value, LocalTensor) or value is None):
                    return False
            elif isinstance(value, LocalTensor) or (name == "repeat_params") != isinstance(value, RepeatParams):
                return False
        return True


def _fits(calls: list[Call], positional: int, keywords: tuple[str, ...]) -> list[_Fit]:
    found = []
    for call in calls:
        for required, optional in call.overloads:
            known = *required, *sorted(optional, key=lambda name: name in _BY_KEYWORD_ONLY)
            names = known[:positional] + tuple(key if key in known else _SPELLINGS.get(key, key) for key in keywords)
            if len(set(names)) == positional + len(keywords) and set(required) <= set(names) <= set(known):
                found.append(_Fit(call, names, len(required)))
    return found


def _usage(call: Call) -> str:
    endings = "; or ".join(", ".join(ending) for ending in call.endings)
    leading = ", ".join(call.leading)
    return f"After {leading}, {call.row.asc} takes {endings}." if endings else f"{call.row.asc} takes {leading}."


def _function(name: str, calls: list[Call]) -> Callable[..., None]:
    fits, defaults = cache(partial(_fits, calls)), _DEFAULTS.get(name, {})

    def function(*args: Any, **named: Any) -> None:
        values, fit = (*args, *named.values()), None
        for candidate in fits(len(args), tuple(named)):
            if candidate.takes_switches(args) and (fit is None or (not fit.takes(values) and candidate.takes(values))):
                fit = candidate
        if fit is None:
            raise KernelTypeError(_usage(calls[0]))
        issue(fit.call, defaults | dict(zip(fit.names, values, strict=True)))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = "\n".join(dict.fromkeys(map(_usage, calls)))
    function.__signature__ = _signature(calls[0])  # type: ignore[attr-defined]
    return function


def _signature(call: Call) -> inspect.Signature:
    parameter = inspect.Parameter
    leading = [parameter(name, parameter.POSITIONAL_OR_KEYWORD) for name in call.leading]
    rest = [parameter("args", parameter.VAR_POSITIONAL), parameter("named", parameter.VAR_KEYWORD)]
    return inspect.Signature([*leading, *rest])


_CALLS: dict[str, list[Call]] = defaultdict(list)
for _row in TABLE.values():
    if _row.asc:
        _CALLS[_row.asc].append(call_of(_row.name))
_OPTIONS = [option for row in TABLE.values() if row.asc for option in row.options]
NAMES: dict[str, Any] = {name: _function(name, calls) for name, calls in _CALLS.items()}
NAMES |= {option.kind.enum: _enumeration(option.kind) for option in _OPTIONS if isinstance(option.kind, Choice)}
NAMES["SelMode"] = NAMES["SELMODE"]
globals().update(NAMES)
