"""What a project's host side declares: its operators and tiling structs."""

import json
import struct
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from npusim.cpp.calls import TYPES_BY_NUMBER
from npusim.errors import NpusimError, UsageError
from npusim.numerics import DType, parse_type

_OPTIONAL, _DYNAMIC = 1, 3
FORMAT_ND = 2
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
    formats: list[int]

    @property
    def is_optional(self) -> bool:
        return self.option == _OPTIONAL

    @property
    def is_list(self) -> bool:
        return self.option == _DYNAMIC

    def types_in(self, column: int) -> list[int]:
        return self.types if self.takes_any or column >= len(self.types) else [self.types[column]]

    def format_in(self, column: int) -> int:
        return self.formats[min(column, len(self.formats) - 1)] if self.formats else FORMAT_ND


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
        try:
            return _packed(self.kind, value)
        except (ValueError, TypeError, KeyError, OverflowError, struct.error):
            raise UsageError(
                f"The attribute {self.name} is of the kind {self.kind}, so it cannot be {value!r}."
            ) from None


def _packed(kind: str, value: Any) -> bytes:
    """A list starts with its length."""
    if kind == "list of lists of int":
        lists = json.loads(value or "[]") if isinstance(value, str) else value
        return struct.pack("<Q", len(lists)) + b"".join(_packed("list of int", each) for each in lists)
    items = value if isinstance(value, list | tuple) else [value]
    if isinstance(value, str):
        items = value.strip("[]()").replace(",", " ").split()
    item_kind = kind.removeprefix("list of ")
    numbers = [_item(item_kind, item) for item in items]
    if item_kind == kind:
        return struct.pack(f"<{_ITEM_FORMATS[kind]}", *numbers)
    return struct.pack(f"<Q{len(numbers)}{_ITEM_FORMATS[item_kind]}", len(numbers), *numbers)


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
