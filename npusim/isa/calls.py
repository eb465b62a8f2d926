"""A kernel's call of a row, in any language: which parameters it takes, and the instruction that they make.

A call names the row's operands, its scalar and the options that have no default. It goes on with `count`, or with
one of the row's mask forms, and may end in the other options. A frontend matches its arguments to these parameters
and turns its own tensors, enumerations and records into operands, words and strides; the rest happens here.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from npusim.chips import Chip
from npusim.errors import Location
from npusim.isa.lanes import Extent, Repeats, Stride, per_repeat
from npusim.isa.operands import Operand
from npusim.isa.row import REQUIRED, Row, numeric_types
from npusim.isa.vector import VectorInstruction

# The parameters that give one stride each, where a call takes no `repeat_params`: the role, and which stride.
STRIDE_PARAMETERS = {
    "dst_block_stride": ("dst", "block"),
    "dst_repeat_stride": ("dst", "repeat"),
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
        required = [name for name, option in self.options.items() if option.default is REQUIRED]
        optional = [name for name in self.options if name not in required]
        if not row.is_sequence:
            optional.append("is_set_mask")
        self.leading = (*self.operands, "scalar", *required) if row.has_scalar else (*self.operands, *required)
        self.endings = [("count",), *row.mask_forms] if row.has_count else list(row.mask_forms)
        self.overloads = [Overload((*self.leading, *ending), tuple(optional)) for ending in self.endings]

    def instruction(
        self, chip: Chip, mask_state: MaskState, given: Mapping[str, Any], where: Location | None
    ) -> VectorInstruction:
        """`given` has the arguments of one overload by name. `repeat_params` is a stride for each operand."""
        operands = tuple([given[name] for name in self.operands])
        if chip.vector_registers:  # such a core keeps its partial results in them
            roles = self.row.roles
            operands = tuple([None if role.access == "scratch" else x for role, x in zip(roles, operands, strict=True)])
        extent = self._extent(mask_state, given, operands)
        arguments = tuple([given.get(name, option.default) for name, option in self.options.items()])
        return VectorInstruction.of(self.row, chip, operands, extent, arguments, given.get("scalar", 0), where)

    def _extent(self, mask_state: MaskState, given: Mapping[str, Any], operands: tuple[Operand | None, ...]) -> Extent:
        if "count" in given:
            return mask_state.counted(given["count"])
        strided = [role.name for role in self.row.roles if role.strided]
        strides = given["repeat_params"][: len(strided)] if "repeat_params" in given else _one_by_one(strided, given)
        width = per_repeat(*numeric_types(self.row, operands))
        return mask_state.repeats(given["mask"], given["repeat_times"], strides, given.get("is_set_mask", True), width)


def _one_by_one(roles: Sequence[str], given: Mapping[str, Any]) -> tuple[Stride, ...]:
    strides = dict.fromkeys(roles, Stride())
    for parameter, (role, which) in STRIDE_PARAMETERS.items():
        if parameter in given:
            strides[role] = strides[role]._replace(**{which: given[parameter]})
    return tuple(strides.values())
