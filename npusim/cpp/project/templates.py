"""The template parameters of an operator's kernel, whose values the tiling key holds."""

from dataclasses import dataclass, field
from typing import NamedTuple

from npusim.cpp.calls import TYPES_BY_NUMBER
from npusim.cpp.project.definition import OperatorError, cpp_name

_TYPE, _INDEXED, _ABSENT, _STRUCT = 1, 2, 3, 4  # as `template_arguments.h` numbers the kinds
_LISTED = 1


class TemplateParameter(NamedTuple):
    """An item of a declaration, or of a selection."""

    name: str
    kind: int
    bits: int
    listed: list[int]

    @property
    def values(self) -> list[int]:
        """An indexed one's list may start with a number of ranges, and the two ends of each."""
        if self.kind != _INDEXED:
            return self.listed
        manner, *rest = self.listed
        if manner == _LISTED:
            return rest
        count, *rest = rest
        ends = zip(rest[: 2 * count : 2], rest[1 : 2 * count : 2], strict=True)
        return [value for low, high in ends for value in range(low, high + 1)] + rest[2 * count :]


@dataclass
class Template:
    declared: list[TemplateParameter]
    selections: list[list[TemplateParameter]] = field(default_factory=list)

    @property
    def _parameters(self) -> list[TemplateParameter]:
        return [each for each in self.declared if each.kind != _ABSENT]

    def key_of(self, values: tuple[int, ...]) -> int:
        """The first is in the lowest bits."""
        key = shift = 0
        for parameter, value in zip(self._parameters, values, strict=False):
            if parameter.kind == _INDEXED and value not in parameter.values:
                raise OperatorError(
                    f"The tiling gives {parameter.name} the value {value}, which its declaration lacks."
                )
            key |= (parameter.values.index(value) if parameter.kind == _INDEXED else value) << shift
            shift += parameter.bits
        return key

    def _values_in(self, key: int) -> list[int]:
        values = []
        for parameter in self._parameters:
            key, stored = divmod(key, 1 << parameter.bits)
            is_valid = {_INDEXED: stored < len(parameter.values), _TYPE: stored in TYPES_BY_NUMBER}
            if not is_valid.get(parameter.kind, True):
                raise OperatorError(f"The tiling key has no valid {parameter.name}. Make it with GET_TPL_TILING_KEY.")
            values.append(parameter.values[stored] if parameter.kind == _INDEXED else stored)
        return values

    def arguments_for(self, key: int) -> str:
        pairs = zip(self._parameters, self._values_in(key), strict=True)
        return ", ".join(
            cpp_name(TYPES_BY_NUMBER[value]) if each.kind == _TYPE else str(value) for each, value in pairs
        )

    def struct_for(self, key: int) -> str | None:
        """The tiling struct that the key's selection names, if it names one."""
        values = dict(zip((each.name for each in self._parameters), self._values_in(key), strict=True))
        for items in self.selections:
            if all(values[item.name] in item.values for item in items if item.name in values):
                return next((item.name for item in items if item.kind == _STRUCT), None)
        return None
