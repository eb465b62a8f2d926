"""An instruction as a line: its mnemonic, its operands in order, then its other fields by name.

The rows of the instruction table are spelt by `rows`. Any other instruction's mnemonic is its class's name in snake
case, and its arguments are its fields.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from msgspec import structs

from npusim import isa
from npusim.chips import Chip
from npusim.errors import Location
from npusim.isa import (
    Barrier,
    Control,
    Copy,
    CopyView,
    Instruction,
    Operand,
    SetValue,
    VectorFunction,
    VectorInstruction,
)
from npusim.isa.instruction import VENDOR_PIPE_NAMES
from npusim.isa.ordering import FlagInstruction
from npusim.trace import fields
from npusim.trace.fields import Codec, positional
from npusim.trace.rows import ROWS_BY_MNEMONIC, read_row, write_row
from npusim.trace.scope import Arguments, Scope
from npusim.trace.tokens import Mistake
from npusim.trace.vector_functions import read_function, write_function


@cache
def _mnemonic(kind: type) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", kind.__name__).lower()


_CLASSES = {
    _mnemonic(kind): kind
    for kind in (getattr(isa, name) for name in isa.__all__)
    if isinstance(kind, type) and issubclass(kind, Instruction) and kind not in (Instruction, VectorInstruction)
}
MNEMONICS = dict.fromkeys([*_CLASSES, *ROWS_BY_MNEMONIC])

_CODE = Codec(lambda value, variables: value.integer(variables, 0, 2**128 - 1), hex)
# Fields whose annotation allows more than the instruction can take.
_NARROWER: dict[tuple[str, str], Codec] = {
    ("SetControl", "field"): fields.one_of("control field", Control._fields),
    ("SetValue", "code"): _CODE,
    ("RawStore", "code"): _CODE,
    ("ScalarWork", "duration"): fields.CYCLES,
}


@cache
def _fields(kind: type[Instruction]) -> tuple[structs.FieldInfo, ...]:
    return tuple(field for field in structs.fields(kind) if field.name != "where")


def _codec(kind: type[Instruction], field: structs.FieldInfo, values: dict[str, Any]) -> Codec:
    if field.name == "steps":
        return fields.steps_between(values["src"].dtype, values["dst"].dtype)
    return _NARROWER.get((kind.__name__, field.name)) or fields.codec_for(field.name, field.type)


def read_instruction(mnemonic: str, arguments: Arguments, scope: Scope, where: Location, chip: Chip) -> Instruction:
    if mnemonic not in _CLASSES:
        return read_row(mnemonic, arguments, scope, chip, where)
    kind: Any = _CLASSES[mnemonic]
    if issubclass(kind, FlagInstruction):
        arguments.allow_only()
        event, *number = positional(arguments, f"'{mnemonic} EVENT, ID'", 1, 2)
        return kind(fields.read_flag(event, number[0] if number else None, scope.variables), where=where)
    if kind is VectorFunction:
        return read_function(arguments, scope, where)
    if kind is Barrier:
        arguments.allow_only()
        return Barrier(fields.read_pipe(*positional(arguments, "'barrier PIPE' or 'barrier ALL'", 1)), where=where)
    instruction = kind(**_read_fields(kind, arguments, scope), where=where)
    if isinstance(instruction, CopyView) and not instruction.is_tile:
        raise Mistake(
            arguments.column, "Expected a stride for each axis, no empty axis, and the tile's size as length=."
        )
    if isinstance(instruction, SetValue) and instruction.code >> 8 * instruction.element.dtype.sizeof():
        raise Mistake(arguments.named["code"].column, f"Expected a code that fits in {instruction.element.dtype}.")
    return instruction


def _read_fields(kind: type[Instruction], arguments: Arguments, scope: Scope) -> dict[str, Any]:
    operands = [field.name for field in _fields(kind) if field.type is Operand]
    values: dict[str, Any] = fields.read_operands(_mnemonic(kind), operands, arguments, scope)
    keys = [field.name for field in _fields(kind) if field.name not in values]
    if issubclass(kind, Copy):
        arguments.allow_only(*keys, "count")
        values["length"] = _copy_length(arguments, values["src"], scope)
    else:
        arguments.allow_only(*keys)
    for field in _fields(kind):
        if field.name not in values and (field.required or field.name in arguments.named):
            values[field.name] = _codec(kind, field, values).read(arguments.require(field.name), scope.variables)
    return values


def _copy_length(arguments: Arguments, src: Operand, scope: Scope) -> int:
    if ("count" in arguments.named) == ("length" in arguments.named):
        raise Mistake(arguments.column, "Expected either count= in elements or length= in bytes.")
    if "length" in arguments.named:
        return arguments.named["length"].integer(scope.variables)
    return src.dtype.nbytes(arguments.named["count"].integer(scope.variables))


def write_instruction(instruction: Instruction, spell: Callable[[Operand], str]) -> str:
    if isinstance(instruction, VectorInstruction):
        return write_row(instruction, spell)
    if isinstance(instruction, VectorFunction):
        return write_function(instruction, spell)
    kind = type(instruction)
    if isinstance(instruction, FlagInstruction):
        return f"{_mnemonic(kind)} {instruction.flag.event}, {instruction.flag.id}"
    if isinstance(instruction, Barrier):
        return f"barrier {VENDOR_PIPE_NAMES[instruction.on] if instruction.on else 'ALL'}"
    values = structs.asdict(instruction)
    words = [spell(values[field.name]) for field in _fields(kind) if field.type is Operand]
    for field in _fields(kind):
        value = values[field.name]
        # By its spelling, since -0.0 equals the default 0.
        if field.type is not Operand and value is not None and repr(value) != repr(field.default):
            words.append(f"{field.name}={_codec(kind, field, values).write(value)}")
    return f"{_mnemonic(kind)} {', '.join(words)}".rstrip()
