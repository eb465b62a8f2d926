"""An instruction as a line: its mnemonic, its operands in order, then its other fields by name."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from msgspec import structs

from npusim import isa
from npusim.errors import Location
from npusim.isa import Barrier, Control, Copy, CopyView, Elementwise, Extent, Instruction, Operand, SetValue
from npusim.isa.arithmetic import BINARY, UNARY, WITH_SCALAR
from npusim.isa.instruction import VENDOR_PIPE_NAMES
from npusim.isa.ordering import FlagInstruction
from npusim.isa.vector import VectorInstruction
from npusim.numerics import parse_mode
from npusim.numerics.chains import parse_chain
from npusim.trace import fields
from npusim.trace.expressions import Expression
from npusim.trace.fields import EXTENT_KEYS, Codec, spelled
from npusim.trace.scope import Arguments, Scope, parsed
from npusim.trace.tokens import Mistake


class Form(NamedTuple):
    kind: type[Instruction]
    sources: int = 1  # of a vector instruction
    op: str | None = None  # where one class has several mnemonics


def _snake_case(kind: type) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", kind.__name__).lower()


def _forms() -> Iterator[tuple[str, Form]]:
    for kind in map(partial(getattr, isa), isa.__all__):
        if isinstance(kind, type) and issubclass(kind, Instruction) and kind not in (Instruction, Elementwise):
            yield _snake_case(kind), Form(kind)
    for sources, ops in enumerate((("duplicate",), UNARY + WITH_SCALAR, BINARY)):
        yield from ((op, Form(Elementwise, sources, op)) for op in ops)


MNEMONICS = dict(_forms())

# Fields whose annotation allows more than the instruction can take.
_NARROWER: dict[tuple[str, str], Codec] = {
    ("Cast", "mode"): Codec(lambda value, _: parsed(value.column, parse_mode, value.word("a rounding mode")), str),
    ("SetControl", "field"): fields.one_of("control field", Control._fields),
    ("SetValue", "code"): Codec(lambda value, variables: value.integer(variables, 0, 2**128 - 1), hex),
    ("ScalarWork", "duration"): fields.CYCLES,
}


@cache
def _fields(kind: type[Instruction]) -> tuple[structs.FieldInfo, ...]:
    return tuple(field for field in structs.fields(kind) if field.name != "where")


@cache
def _codec(kind: type[Instruction], name: str) -> Codec:
    (field,) = (field for field in _fields(kind) if field.name == name)
    return _NARROWER.get((kind.__name__, name)) or fields.codec_for(name, field.type)


def read_instruction(mnemonic: str, arguments: Arguments, scope: Scope, where: Location) -> Instruction:
    form = MNEMONICS[mnemonic]
    kind: Any = form.kind
    if issubclass(kind, FlagInstruction):
        arguments.allow_only()
        event, *number = _positional(arguments, f"'{mnemonic} EVENT, ID'", 1, 2)
        return kind(fields.read_flag(event, number[0] if number else None, scope.variables), where=where)
    if kind is Barrier:
        arguments.allow_only()
        return Barrier(fields.read_pipe(*_positional(arguments, "'barrier PIPE' or 'barrier ALL'", 1)), where=where)
    values: dict[str, Any] = _read_operands(mnemonic, form, arguments, scope) | ({"op": form.op} if form.op else {})
    rest = [field for field in _fields(kind) if field.name not in values]
    keys = [key for field in rest for key in (EXTENT_KEYS if field.type == Extent else (field.name,))]
    arguments.allow_only(*keys, *["count"] * issubclass(kind, Copy))
    if issubclass(kind, Copy):
        values["length"] = _copy_length(arguments, values["src"], scope)
    for field in rest:
        if field.name not in values and (field.required or field.name in arguments.named):
            values[field.name] = _read_field(kind, field, values, arguments, scope)
    instruction = kind(**values, where=where)
    if isinstance(instruction, CopyView) and not instruction.is_tile:
        raise Mistake(
            arguments.column, "Expected a stride for each axis, no empty axis, and the tile's size as length=."
        )
    if isinstance(instruction, SetValue) and instruction.code >> 8 * instruction.element.dtype.sizeof():
        raise Mistake(arguments.named["code"].column, f"Expected a code that fits in {instruction.element.dtype}.")
    return instruction


def _positional(arguments: Arguments, usage: str, least: int, most: int | None = None) -> list[Expression]:
    extra = arguments.values[most or least :]
    if extra or len(arguments.values) < least:
        raise Mistake(extra[0].column if extra else arguments.column, f"Expected {usage}.")
    return arguments.values


def _read_operands(mnemonic: str, form: Form, arguments: Arguments, scope: Scope) -> dict[str, Any]:
    single = [field.name for field in _fields(form.kind) if field.type is Operand]
    sources = ["src"] * form.sources if issubclass(form.kind, VectorInstruction) else []
    usage = " ".join([mnemonic, ", ".join(single + sources).upper()]).strip()
    given = _positional(arguments, f"'{usage}', with anything more as NAME=VALUE", len(single + sources))
    operands = [scope.operand(value) for value in given]
    values: dict[str, Any] = dict(zip(single, operands, strict=False))
    return values | {"sources": tuple(operands[len(single) :])} if issubclass(form.kind, VectorInstruction) else values


def _copy_length(arguments: Arguments, src: Operand, scope: Scope) -> int:
    if ("count" in arguments.named) == ("length" in arguments.named):
        raise Mistake(arguments.column, "Expected either count= in elements or length= in bytes.")
    if "length" in arguments.named:
        return arguments.named["length"].integer(scope.variables)
    return src.dtype.nbytes(arguments.named["count"].integer(scope.variables))


def _read_field(
    kind: type[Instruction], field: structs.FieldInfo, values: dict[str, Any], arguments: Arguments, scope: Scope
) -> Any:
    if field.type == Extent:
        strided = [values["dst"], *values["sources"]] if "sources" in values else [values["src"]]
        return fields.read_extent(arguments, [operand.dtype for operand in strided], scope.variables)
    if field.type == Operand | None:  # it may be left out even where the class has no default
        return scope.operand(arguments.named[field.name]) if field.name in arguments.named else None
    value = arguments.require(field.name)
    if field.name == "steps":
        src, dst = values["sources"][0] if "sources" in values else values["src"], values["dst"]
        steps = parsed(value.column, partial(parse_chain, src=src.dtype), value.word("steps in quotes"))
        if steps[-1].dst is not dst.dtype:
            raise Mistake(value.column, f"Expected steps that end in {dst.dtype}, not in {steps[-1].dst}.")
        return steps
    return _codec(kind, field.name).read(value, scope.variables)


def write_instruction(instruction: Instruction, operand: Callable[[Operand], str]) -> str:
    kind = type(instruction)
    mnemonic = instruction.op if isinstance(instruction, Elementwise) else _snake_case(kind)
    if isinstance(instruction, FlagInstruction):
        return f"{mnemonic} {instruction.flag.event}, {instruction.flag.id}"
    if isinstance(instruction, Barrier):
        return f"barrier {VENDOR_PIPE_NAMES[instruction.on] if instruction.on else 'ALL'}"
    positional: list[str] = []
    named: list[str] = []
    for field in _fields(kind):
        name, value = field.name, getattr(instruction, field.name)
        if field.type is Operand or name == "sources":
            positional += map(operand, value if name == "sources" else [value])
        elif field.type == Extent:
            named.append(fields.write_extent(value))
        elif isinstance(value, Operand):
            named.append(f"{name}={operand(value)}")
        elif name == "steps":
            named.append(f"steps={spelled(' '.join(map(str, value)))}")
        # By its spelling, since -0.0 equals the default 0.
        elif value is not None and repr(value) != repr(field.default) and not (name == "op" and value == mnemonic):
            named.append(f"{name}={_codec(kind, name).write(value)}")
    return f"{mnemonic} {', '.join(positional + named)}".rstrip()
