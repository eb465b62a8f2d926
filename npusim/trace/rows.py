"""Rows of the instruction table as lines of a trace. The syntax follows from a row's roles and options."""

from collections import defaultdict
from collections.abc import Callable

from npusim.chips import Chip
from npusim.errors import Location
from npusim.isa import TABLE, Extent, Operand, VectorInstruction
from npusim.isa.lanes import dense_stride
from npusim.isa.row import REQUIRED, Option, Row, numeric_types, repeat_width
from npusim.numerics import DType
from npusim.trace import fields
from npusim.trace.fields import EXTENT_KEYS, Codec
from npusim.trace.scope import Arguments, Scope
from npusim.trace.tokens import Mistake

_SCALAR, _SWITCH = fields.codec_for("scalar", complex), fields.codec_for("library", bool)

ROWS_BY_MNEMONIC: dict[str, list[Row]] = defaultdict(list)
for _row in TABLE.values():
    ROWS_BY_MNEMONIC[_row.mnemonic].append(_row)


def _positional_roles(row: Row) -> list[str]:
    return [role.name for role in row.roles if not role.optional]


def _keys(row: Row) -> list[str]:
    keys = [role.name for role in row.roles if role.optional] + [option.name for option in row.options]
    if row.mask_forms:
        keys += EXTENT_KEYS
    elif row.has_count:
        keys.append("count")
    # Version 1 allows `scalar=` on its element-wise lines that have none, and ignores it.
    if any(each.library for each in ROWS_BY_MNEMONIC[row.mnemonic]):
        keys += ["scalar", "library"]
    elif row.has_scalar:
        keys.append("scalar")
    return keys


def _row_meant(mnemonic: str, arguments: Arguments, scope: Scope) -> Row:
    """Where rows share a mnemonic, the first that the line fits best."""
    library = "library" in arguments.named and _SWITCH.read(arguments.named["library"], scope.variables)

    def fit(row: Row) -> tuple[bool, ...]:
        required = {option.name for option in row.options if option.default is REQUIRED}
        has_operands = len(arguments.values) == len(_positional_roles(row))
        return row.library == library, has_operands, required <= arguments.named.keys()

    row = max(ROWS_BY_MNEMONIC[mnemonic], key=fit)
    if row.library and not library:
        raise Mistake(arguments.column, f"Expected library=true, since only the tile library has {mnemonic}.")
    return row


def _codec(option: Option, types: tuple[DType, ...]) -> Codec:
    if option.name == "steps":
        return fields.steps_between(types[-1], types[0])
    return fields.codec_for(option.name, option.kind)


def read_row(mnemonic: str, arguments: Arguments, scope: Scope, chip: Chip, where: Location) -> VectorInstruction:
    row, named, variables = _row_meant(mnemonic, arguments, scope), arguments.named, scope.variables
    given = fields.read_operands(mnemonic, _positional_roles(row), arguments, scope)
    arguments.allow_only(*_keys(row))
    given |= {role.name: scope.operand(named[role.name]) for role in row.roles if role.optional and role.name in named}
    operands = tuple(given.get(role.name) for role in row.roles)
    types = numeric_types(row, operands)

    extent: Extent = 0
    if row.mask_forms:
        width, strided = repeat_width(row, types), [role for role in row.roles if role.strided]
        strides = [role.dense_stride or dense_stride(given[role.name].dtype, width) for role in strided]
        extent = fields.read_extent(arguments, strides, variables)
    elif row.has_count:
        extent = arguments.require("count").integer(variables)
    values = tuple(
        _codec(option, types).read(arguments.require(option.name), variables)
        if option.default is REQUIRED or option.name in named
        else option.default
        for option in row.options
    )
    scalar = _SCALAR.read(named["scalar"], variables) if "scalar" in named else 0
    return VectorInstruction.of(row, chip, operands, extent, values, scalar, where)


def write_row(instruction: VectorInstruction, spell: Callable[[Operand], str]) -> str:
    form, row = instruction.form, instruction.form.row
    words = [spell(operand) for role, operand in form.given.items() if not role.optional]
    words += [f"{role.name}={spell(operand)}" for role, operand in form.given.items() if role.optional]
    if row.has_count or row.mask_forms:
        words.append(fields.write_extent(form.extent))
    for option, value in zip(row.options, form.arguments, strict=True):
        if value != option.default:
            words.append(f"{option.name}={_codec(option, form.types).write(value)}")
    if instruction.scalar and instruction.scalar.spelling != "0":
        words.append(f"scalar={_SCALAR.write(instruction.scalar.value)}")
    if row.library:
        words.append("library=true")
    return f"{row.mnemonic} {', '.join(words)}"
