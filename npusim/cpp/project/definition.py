"""What a project's host side declares: its operators, tiling structs and template parameters."""

import struct
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from npusim.cpp.calls import TYPES_BY_NUMBER
from npusim.errors import NpusimError, UsageError
from npusim.numerics import DType, parse_type

_OPTIONAL, _DYNAMIC = 1, 3
_TYPE, _INDEXED, _ABSENT = 1, 2, 3  # kinds of template parameter
_LISTED = 1
_ITEM_FORMATS = {"int": "q", "float": "f", "bool": "?"}
_SWITCHES = {"true": True, "1": True, "false": False, "0": False}
NUMBERS_BY_TYPE = {dtype: int(number) for number, dtype in TYPES_BY_NUMBER.items()}
_CPP_NAMES = {
    "float64": "double",
    "float32": "float",
    "float16": "half",
    "bool": "bool",
    "int4": "int4b_t",
    "complex32": "complex32",
    "complex64": "complex64",
    "float8_e4m3fn": "float8_e4m3_t",
    "float8_e8m0fnu": "float8_e8m0_t",
    "float4_e2m1": "float4_e2m1x2_t",
    "float4_e1m2": "float4_e1m2x2_t",
}


class OperatorError(NpusimError):
    """An operator does not take these arguments, or one of its host functions says that it failed."""


def cpp_name(dtype: DType) -> str:
    return _CPP_NAMES.get(dtype.name, f"{dtype.name}_t")


class Parameter(NamedTuple):
    """An input or output. Position i of each one's `types` makes a legal combination, unless it takes any of them."""

    name: str
    option: int
    types: list[int]
    takes_any: bool
    type_follows: str
    shape_follows: str
    host_form: str  # what the aclnn call takes for it: tensor, scalar or list

    @property
    def is_optional(self) -> bool:
        return self.option == _OPTIONAL

    @property
    def is_list(self) -> bool:
        return self.option == _DYNAMIC

    def types_in(self, column: int) -> list[int]:
        return self.types if self.takes_any or column >= len(self.types) else [self.types[column]]


class Attribute(NamedTuple):
    name: str
    kind: str
    default: str | None

    def packed_default(self) -> bytes:
        return self.packed(self.default or (0 if self.kind in _ITEM_FORMATS else ""))

    def packed(self, value: Any) -> bytes:
        """As the host functions read it. The value may be text, as on the command line."""
        if self.kind == "string":
            return str(value).encode()
        kind = self.kind.removeprefix("list of ")
        items = value if isinstance(value, list | tuple) else [value]
        if isinstance(value, str):
            items = value.strip("[]()").replace(",", " ").split()
        try:
            numbers = [_item(kind, item) for item in items]
            if kind == self.kind:
                return struct.pack(f"<{_ITEM_FORMATS[kind]}", *numbers)
            return struct.pack(f"<Q{len(numbers)}{_ITEM_FORMATS[kind]}", len(numbers), *numbers)
        except (ValueError, KeyError, OverflowError, struct.error):
            raise UsageError(
                f"The attribute {self.name} is of the kind {self.kind}, so it cannot be {value!r}."
            ) from None


def _item(kind: str, item: Any) -> Any:
    if kind == "bool":
        return _SWITCHES[str(item).lower()]
    if kind == "int" and isinstance(item, str) and item[:1].isalpha():  # such as dst_type=float16
        return NUMBERS_BY_TYPE[parse_type(item)]
    return int(item) if kind == "int" else float(item)


class Configuration(NamedTuple):
    inputs: list[Parameter]
    outputs: list[Parameter]
    file: str
    function: str


@dataclass
class Definition:
    name: str
    attributes: list[Attribute]
    infers_types: bool
    infers_shapes: bool
    has_tiling: bool
    configurations: dict[str, Configuration] = field(default_factory=dict)  # by chip; the common one has no name

    def on(self, chip_names: list[str]) -> Configuration | None:
        """None if it lists chips, but none of these."""
        common = self.configurations[""]
        own = next((self.configurations[name] for name in chip_names if name in self.configurations), None)
        if own is None:
            return common if len(self.configurations) == 1 else None
        changed = {each.name: each for each in [*own.inputs, *own.outputs] if each.types}
        inputs, outputs = ([changed.get(each.name, each) for each in side] for side in common[:2])
        return Configuration(inputs, outputs, own.file, own.function)


class TilingField(NamedTuple):
    name: str
    type: int
    struct_name: str | None
    length: int

    def declaration(self) -> str:
        if self.struct_name:
            return f"alignas(8) {self.struct_name.rpartition('::')[2]} {self.name};"
        extent = f"[{self.length}]" if self.length else ""
        return f"{cpp_name(TYPES_BY_NUMBER[self.type])} {self.name}{extent} = {{}};"


class TemplateParameter(NamedTuple):
    name: str
    kind: int
    bits: int
    listed: list[int]

    @property
    def values(self) -> list[int]:
        """Those of an indexed one. A list may start with a number of ranges, and the two ends of each."""
        manner, *rest = self.listed
        if manner == _LISTED:
            return rest
        count, *rest = rest
        ends = zip(rest[: 2 * count : 2], rest[1 : 2 * count : 2], strict=True)
        return [value for low, high in ends for value in range(low, high + 1)] + rest[2 * count :]


def packed_key(parameters: list[TemplateParameter], values: list[int]) -> int:
    """The first is in the lowest bits."""
    key = shift = 0
    for parameter, value in zip([each for each in parameters if each.kind != _ABSENT], values, strict=False):
        if parameter.kind == _INDEXED and value not in parameter.values:
            raise OperatorError(f"The tiling gives {parameter.name} the value {value}, which its declaration lacks.")
        key |= (parameter.values.index(value) if parameter.kind == _INDEXED else value) << shift
        shift += parameter.bits
    return key


def template_arguments(parameters: list[TemplateParameter], key: int) -> list[str]:
    arguments = []
    for parameter in parameters:
        key, stored = divmod(key, 1 << parameter.bits)
        if parameter.kind == _INDEXED and stored < len(parameter.values):
            arguments.append(str(parameter.values[stored]))
        elif parameter.kind == _TYPE and stored in TYPES_BY_NUMBER:
            arguments.append(cpp_name(TYPES_BY_NUMBER[stored]))
        elif parameter.kind in (_INDEXED, _TYPE):
            raise OperatorError(f"The tiling key has no valid {parameter.name}. Make it with GET_TPL_TILING_KEY.")
        elif parameter.kind != _ABSENT:
            arguments.append(str(stored))
    return arguments
