"""The types and ranks of each feature level. The device and `check` both ask here."""

from typing import NamedTuple

from npusim.chips import Chip, products_where
from npusim.errors import unknown_name
from npusim.frontends.directml.constants import DML_FEATURE_LEVEL, DML_TENSOR_DATA_TYPE
from npusim.isa.instruction import offered_by
from npusim.numerics import DType, parse_type

LATEST = max(DML_FEATURE_LEVEL)
ELEMENT_TYPES: dict[int, DType] = {
    code: parse_type(code.name.removeprefix("DML_TENSOR_DATA_TYPE_")) for code in DML_TENSOR_DATA_TYPE if code
}


class Tier(NamedTuple):
    """What the cast takes from a level on."""

    level: DML_FEATURE_LEVEL
    ranks: range
    types: tuple[DType, ...]


_NARROW = tuple(map(parse_type, ("float32", "float16", "int16", "int8", "uint16", "uint8")))
_WIDE = (*_NARROW, *map(parse_type, ("int64", "int32", "uint64", "uint32")))
TIERS = (
    Tier(DML_FEATURE_LEVEL.DML_FEATURE_LEVEL_1_0, range(4, 5), _NARROW),
    Tier(DML_FEATURE_LEVEL.DML_FEATURE_LEVEL_3_0, range(4, 5), _WIDE),
    Tier(DML_FEATURE_LEVEL.DML_FEATURE_LEVEL_3_1, range(1, 9), _WIDE),
    Tier(DML_FEATURE_LEVEL.DML_FEATURE_LEVEL_4_1, range(1, 9), (*_WIDE, parse_type("float64"))),
)


def level_name(level: DML_FEATURE_LEVEL) -> str:
    return level.name.removeprefix("DML_FEATURE_LEVEL_")


def parse_level(spec: object) -> DML_FEATURE_LEVEL:
    """A constant, or a spelling such as `3_1`, `3.1` or `0x3100`. None is the latest."""
    if spec is None:
        return LATEST
    text = str(spec).strip().upper().replace(".", "_")
    for level in DML_FEATURE_LEVEL:
        if text in (level.name, level_name(level), level_name(level).removesuffix("_0"), f"{level:#X}", f"{level:d}"):
            return level
    raise unknown_name("feature level", spec, map(level_name, DML_FEATURE_LEVEL))


def tier_of(level: int) -> Tier:
    return next(tier for tier in reversed(TIERS) if tier.level <= level)


def type_refusal(chip: Chip, level: DML_FEATURE_LEVEL, dtype: DType) -> str | None:
    """Needs both a high enough feature level and a chip with the type."""
    if dtype not in tier_of(level).types:
        first = next((tier.level for tier in TIERS if dtype in tier.types), None)
        if first is None:
            return f"DirectML has no {dtype} at any feature level. Use aclnnCast or the Cast instruction."
        return f"{dtype} needs feature level {level_name(first)}, but the device has {level_name(level)}."
    if not chip.aclnn.takes(dtype, as_output=False):
        others = offered_by(products_where(lambda other: other.aclnn.takes(dtype, as_output=False)))
        return f"DirectML runs on aclnnCast here, and {chip.name} has none for {dtype}. {others}"
    return None


def rank_refusal(level: DML_FEATURE_LEVEL, rank: int) -> str | None:
    if rank in tier_of(level).ranks:
        return None
    first = next((tier.level for tier in TIERS if rank in tier.ranks), None)
    if first is None:
        return f"DirectML takes a DimensionCount of 1 to 8, not {rank}. Reshape the tensor; a scalar has sizes of 1."
    return (
        f"A DimensionCount of {rank} needs feature level {level_name(first)}, but the device has "
        f"{level_name(level)}, which takes exactly 4. Reshape the tensor to 4 dimensions."
    )


def cast_refusal(chip: Chip, level: DML_FEATURE_LEVEL, src: DType, dst: DType, rank: int) -> str | None:
    refusal = type_refusal(chip, level, src) or type_refusal(chip, level, dst) or rank_refusal(level, rank)
    if refusal is None and chip.aclnn.route(src, dst) is None:  # only on a user's own chip
        return f"DirectML runs on aclnnCast here, and {chip.name} has no route from {src} to {dst}."
    return refusal
