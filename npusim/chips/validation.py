"""Refuses unknown keys and impossible values, saying what would be valid."""

from collections.abc import Iterable
from typing import Any, NamedTuple, get_args

import msgspec

from npusim.chips.catalogue import architecture_entries
from npusim.chips.record import Chip
from npusim.chips.routes import AclnnTables
from npusim.errors import UsageError, unknown_name
from npusim.numerics import MODES, TYPES, effective_mode
from npusim.numerics.formats import STORED_TYPES


class Parameter(NamedTuple):
    unit: str
    meaning: str
    allowed: str


def _describe(kind: type, meta: msgspec.Meta) -> Parameter:
    if kind is bool:
        allowed = "true or false"
    else:
        number = "a whole number" if kind is int else "a number"
        allowed = f"{number} from {meta.ge:,.16g} to {meta.le:,.16g}"
        allowed += f", in steps of {meta.multiple_of}" if meta.multiple_of else ""
    return Parameter(str(meta.title), str(meta.description), allowed)


PARAMETERS = {
    name: _describe(*get_args(hint)) for name, hint in Chip.__annotations__.items() if hasattr(hint, "__metadata__")
}
TABLES = (
    "casts",
    "cast_routines",
    "cast_rates",
    "scalar_casts",
    "arithmetic",
    "atomics",
    "repeat_cycles",
    "quirks",
    "register_casts",
    "register_types",
    "register_cycles",
    "aclnn",
    "quantisers",
)
_FORMS = {
    "casts": 'casts.float32.int8 = "rint trunc"',
    "scalar_casts": 'scalar_casts.float32.int32 = "rint floor"',
    "cast_routines": 'cast_routines.int32.float16 = "dequantise"',
    "cast_rates": "cast_rates.float32.float16 = 64",
    "arithmetic": 'arithmetic.add = "float16 float32"',
    "atomics": 'atomics.add = "float16 float32"',
    "repeat_cycles": 'repeat_cycles.div = 2, or = { value = 2, basis = "measured", source = "my card" }',
    "quirks": 'quirks.compare = "ignores-mask"',
    "aclnn": 'aclnn.routes."float32 > int8" = "cvt:int32:trunc low:int8"',
    "quantisers": 'quantisers.dynamic = { sources = "float16", targets = "int8 int4", scales = "row" }',
    "evidence": 'cores = { value = 24, basis = "measured", source = "my card" }, '
    "with a basis of documented, measured, fitted or assumed",
}


def check_keys(layer: dict[str, Any]) -> None:
    _check_names("chip parameter", layer, [*PARAMETERS, *TABLES, "name", "title"])
    # The shipped files say which operations there are, and a test holds them to the instruction table.
    for table in ("register_types", "register_cycles", "arithmetic", "repeat_cycles", "quirks"):
        if isinstance(layer.get(table), dict):
            _check_names("operation", layer[table], dict(architecture_entries(table)))
    if isinstance(layer.get("aclnn"), dict):
        _check_names("aclnn key", layer["aclnn"], AclnnTables.__struct_fields__)


def validated(fields: dict[str, Any], check_tables: bool = False) -> Chip:
    try:
        chip = msgspec.convert(fields, Chip, strict=False)
    except msgspec.ValidationError as error:
        for name, value in fields.items():
            _check_field(name, value)
        raise UsageError(f"Bad entry in the chip: {error}.") from None
    if check_tables:
        _check_tables(chip)
    return chip


def _check_field(name: str, value: Any) -> None:
    try:
        msgspec.convert(value, Chip.__annotations__[name], strict=False)
    except msgspec.ValidationError as error:
        if name in PARAMETERS:
            unit, _, allowed = PARAMETERS[name]
            raise UsageError(f"{name} cannot be {value!r}: it must be {allowed} ({unit}).") from None
        form = f" Write it as in: {_FORMS[name]}" if name in _FORMS else ""
        raise UsageError(f"Bad entry in {name}: {error}.{form}") from None


def _check_tables(chip: Chip) -> None:
    for table in (chip.casts, chip.cast_routines, chip.cast_rates, chip.scalar_casts):
        _check_names("type", [*table, *(dst for row in table.values() for dst in row)], TYPES)
    for src, row in chip.casts.items():
        for dst, modes in row.items():
            _check_names("rounding mode", modes.split(), MODES)
            _check_cast(chip, src, dst, modes.split())
    _check_names("rounding mode", " ".join(" ".join(row.values()) for row in chip.scalar_casts.values()).split(), MODES)
    for cost in chip.repeat_cycles.values():
        _check_names("type", cost.by_type, TYPES)
    for operation, quirks in chip.quirks.items():
        shipped = " ".join(words for name, words in architecture_entries("quirks") if name == operation)
        _check_names(f"quirk of {operation}", quirks.split(), shipped.split())
    aclnn = chip.aclnn
    for names in (
        *chip.arithmetic.values(),
        *(f"{each.sources} {each.targets}" for each in chip.quantisers.values()),
        *chip.atomics.values(),
        aclnn.types,
        aclnn.output_only_types,
        aclnn.cpu_types,
        aclnn.cpu_copies,
    ):
        _check_names("type", names.replace("*", "").replace(">", " ").split(), STORED_TYPES)
    for pair in [*aclnn.chains, *aclnn.exact_ranges]:
        aclnn.route(*pair)


def _check_cast(chip: Chip, src: str, dst: str, modes: list[str]) -> None:
    routine = chip.cast_routine(TYPES[src], TYPES[dst])
    if routine == "dequantise" and (src, dst) != ("int32", "float16"):
        raise UsageError(f"Only int32 to float16 can dequantise, not {src} to {dst}.")
    if routine == "nan-gives-largest" and not (TYPES[src].is_float and TYPES[dst].is_float):
        raise UsageError(f"nan-gives-largest is for a pair of floats, not {src} to {dst}.")
    if routine == "software" and (TYPES[src].bits != 64 or TYPES[src].part or TYPES[dst].part):
        raise UsageError(f"The software routines take a real source of 64 bits, not {src} to {dst}.")
    if src == dst and (TYPES[src].part or TYPES[src]).name != "float32":
        raise UsageError(f"A Cast from a type to itself rounds float32 to whole numbers; {src} has none.")
    for mode in modes if routine != "dequantise" else ():
        effective_mode(mode, TYPES[src], TYPES[dst])


def _check_names(what: str, names: Iterable[str], choices: Iterable[str]) -> None:
    for name in names:
        if name not in choices:
            raise unknown_name(what, name, choices)
