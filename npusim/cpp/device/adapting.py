"""For calls whose C++ form differs from any row's: their records and template arguments become a row's parameters."""

from collections.abc import Callable
from typing import Any

from npusim.cpp.device.launch import PREPARERS, Prepared
from npusim.cpp.device.tensors import Local
from npusim.cpp.device.vector import converted, issue_given, prepare_row
from npusim.errors import Location, refusal
from npusim.kernel.calls import call_of

Adapted = tuple[str, dict[str, Any]] | None  # a row's name and its arguments, or None for the row's own form


def adapts(*names: str) -> Callable[[Callable[..., Adapted]], None]:
    """The adapter takes the call's name, its template arguments and its arguments."""

    def register(adapter: Callable[..., Adapted]) -> None:
        def prepare(name: str, where: Location, templates: list[Any], *listed: Any) -> Prepared:
            try:
                adapted = adapter(name, templates, [each for each in listed if each is not None])
            except (ValueError, IndexError):  # the arguments did not unpack
                raise refusal("unsupported", "npusim does not model this form of {call}.", where, call=name) from None
            if adapted is None:
                return prepare_row(name, where, templates, *listed)
            call = call_of(adapted[0])
            given = {parameter: value for parameter, value in adapted[1].items() if value is not None}
            return issue_given, where, (call, converted(call, given))

        PREPARERS.update(dict.fromkeys(names, prepare))

    return register


def take_scratch(arguments: list[Any], position: int) -> Local | None:
    """Removes the optional sharedTmpBuffer, which is a tensor of bytes."""
    candidate = arguments[position] if -len(arguments) <= position < len(arguments) else None
    if type(candidate) is Local and candidate.operand.dtype.name == "uint8":
        return arguments.pop(position)
    return None


def template_values(templates: list[Any]) -> list[int]:
    return [each for each in templates if type(each) is not list]
