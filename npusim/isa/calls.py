"""A kernel's call of a row, in any language: which parameters it takes, and the instruction that they make.

A call names the row's operands, its scalar and the options that have no default. It goes on with `count`, or with
one of the row's mask forms, and may end in the other options. A frontend matches its arguments to these parameters
and turns its own tensors, enumerations and records into operands, words and strides; the rest happens here and in
`kernel.calls`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from msgspec import structs

from npusim.chips import Chip
from npusim.errors import Location
from npusim.isa.lanes import Extent, Repeats, Stride
from npusim.isa.operands import Operand
from npusim.isa.row import REQUIRED, Row, numeric_types, repeat_width
from npusim.isa.vector import VectorInstruction

# The parameters that give one stride each, where a call takes no `repeat_params`: the role, and which stride.
STRIDE_PARAMETERS = {
    "dst_block_stride": ("dst", "block"),
    "dst_repeat_stride": ("dst", "repeat"),
    "dst_blk_stride": ("dst", "block"),
    "dst_rep_stride": ("dst", "repeat"),
    "src_blk_stride": ("src", "block"),
    "src_rep_stride": ("src", "repeat"),
}


class MaskState(Protocol):
    """A running block's vector mask, which calls read and change."""

    def counted(self, count: Any) -> int: ...

    def repeats(self, mask: Any, times: Any, strides: tuple[Stride, ...], sets_mask: bool, width: int) -> Repeats: ...


class Overload(NamedTuple):
    required: tuple[str, ...]
    optional: tuple[str, ...]


class Call:
    def __init__(self, row: Row) -> None:
        self.row = row
        self.operands = tuple(role.parameter or role.name for role in row.roles)
        self.options = {option.parameter or option.name: option for option in row.options}
        self._strided = [role.name for role in row.roles if role.strided]
        usual_record = "BinaryRepeatParams" if len(self._strided) == 3 else "UnaryRepeatParams"
        self.repeat_params = row.repeat_params or usual_record

        operands = [name for name, role in zip(self.operands, row.roles, strict=True) if not role.implicit]
        options = {name: option for name, option in self.options.items() if not option.implicit}
        required = [name for name, option in options.items() if option.default is REQUIRED and not option.template]
        optional = [name for name, option in options.items() if name not in required and not option.template]
        if not row.is_sequence and all("mask" in form for form in row.mask_forms):
            optional.append("is_set_mask")
        optional += [name for name, option in options.items() if option.template]
        usual_leading = (*operands, "scalar", *required) if row.has_scalar else (*operands, *required)
        self.leading = row.leading or usual_leading
        self.endings = [("count",), *row.mask_forms] if row.has_count else list(row.mask_forms) or [()]
        signatures = [tuple(each.split()) for each in row.signatures] or [self.leading + end for end in self.endings]
        self.overloads = [Overload(names, tuple(x for x in optional if x not in names)) for names in signatures]

    def instruction(
        self, chip: Chip, mask_state: MaskState, given: Mapping[str, Any], where: Location | None
    ) -> VectorInstruction:
        """`given` has the arguments of one overload by name. `repeat_params` has a stride for each of its operands."""
        operands = tuple([given.get(name) for name in self.operands])
        if chip.vector_registers:  # such a core keeps its partial results in them
            roles = self.row.roles
            operands = tuple([None if role.access == "scratch" else x for role, x in zip(roles, operands, strict=True)])
        extent = self.extent(mask_state, given, operands)
        arguments = tuple([given.get(name, option.default) for name, option in self.options.items()])
        return VectorInstruction.of(self.row, chip, operands, extent, arguments, given.get("scalar", 0), where)

    def extent(self, mask_state: MaskState, given: Mapping[str, Any], operands: tuple[Operand | None, ...]) -> Extent:
        row = self.row
        if "count" in given:
            return mask_state.counted(given["count"])
        if not row.mask_forms:
            return mask_state.counted(_rest_of(given.get("src") or given["src0"])) if row.has_count else 0
        strides, times = self._strides(given), given.get("repeat_times", 1)
        width = repeat_width(row, numeric_types(row, operands))
        if not row.uses_mask:
            return Repeats(width, times, strides)
        sets_mask = "mask" in given and given.get("is_set_mask", True)
        repeats = mask_state.repeats(given.get("mask"), times, strides, sets_mask, width)
        return structs.replace(repeats, times=times) if row.counts_each_repeat else repeats

    def _strides(self, given: Mapping[str, Any]) -> tuple[Stride, ...]:
        if "repeat_params" not in given:
            return _one_by_one(self._strided, given)
        first = 1 if self.row.roles[0].access == "read" else 0  # the record has a destination that the row lacks
        return tuple(given["repeat_params"][first : first + len(self._strided)])


def _rest_of(operand: Operand) -> int:
    """The count of a library call that gives none."""
    return (operand.limit - operand.offset) * 8 // operand.dtype.bits


def _one_by_one(roles: Sequence[str], given: Mapping[str, Any]) -> tuple[Stride, ...]:
    strides = dict.fromkeys(roles, Stride())
    for parameter, (role, which) in STRIDE_PARAMETERS.items():
        if parameter in given:
            strides[role] = strides[role]._replace(**{which: given[parameter]})
    return tuple(strides.values())
