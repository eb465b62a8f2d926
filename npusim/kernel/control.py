"""The core's CTRL register, bit by bit, and the calls that reset it."""

from npusim.errors import Location
from npusim.isa import Control, SetControl, SetDeqScale
from npusim.kernel.block import Block
from npusim.kernel.errors import KernelValueError

# Each modelled bit of CTRL: its field, and the bit's value that turns the field on.
CONTROL_BITS = {
    48: ("floats", 0),
    50: ("keep_nan", 1),
    53: ("arithmetic", 1),
    59: ("integers", 0),
    60: ("per_instruction", 0),
}
# Each SaturationMode: its field, and the field's value that saturates.
_SATURATION_MODES = {
    "FLOAT": ("floats", True),
    "FLOAT8": ("keep_nan", False),
    "INT": ("arithmetic", True),
    "CAST": ("integers", True),
}


def _fields(start_bit: int, end_bit: int) -> list[tuple[str, int]]:
    bits = range(start_bit, end_bit + 1)
    if not bits or any(bit not in CONTROL_BITS for bit in bits):
        raise KernelValueError(f"npusim models bits {', '.join(map(str, CONTROL_BITS))} of CTRL only.")
    return [CONTROL_BITS[bit] for bit in bits]


def set_control_bits(block: Block, start_bit: int, end_bit: int, value: int, where: Location) -> None:
    if not block.chip.extended_control and (start_bit, end_bit) != (48, 48):
        problem = "The vendor's header for {chip} lets {set_ctrl_spr} write only bit 48."
        advice = "Use {set_saturation_flag}." if block.chip.switchable_saturation else "This chip always saturates."
        block.report("unsupported", problem, where, advice=advice, chip=block.chip.name)
    elif start_bit <= 59 < end_bit:
        problem = "The vendor's header refuses to write bits 59 and 60 in one {set_ctrl_spr}."
        block.report("unsupported", problem, where, advice="Make a call for each.")
    else:
        for place, (field, on) in enumerate(_fields(start_bit, end_bit)):
            block.issue(SetControl(field, value >> place & 1 == on, where=where))


def set_saturation_flag(block: Block, mode: str, saturates: bool, where: Location) -> None:
    """`mode` is the name of a SaturationMode."""
    field, on = _SATURATION_MODES[mode]
    block.issue(SetControl(field, saturates == on, where=where))


def saturation_flag(block: Block, mode: str, where: Location) -> bool:
    field, on = _SATURATION_MODES[mode]
    return getattr(block.core.control, field) == on


def control_bits(block: Block, start_bit: int, end_bit: int) -> int:
    value = 0
    for place, (field, on) in enumerate(_fields(start_bit, end_bit)):
        bit = on if getattr(block.core.control, field) else 1 - on
        value |= bit << place
    return value


def reset_control(block: Block, where: Location) -> None:
    """Every flag goes back to its default but the floats', which belongs to the runtime. So does a preset scale."""
    default = Control(block.core.control.floats, block.chip.default_saturation.integers)
    for field, now, wanted in zip(Control._fields, block.core.control, default, strict=True):
        if now != wanted:
            block.issue(SetControl(field, wanted, where=where))
    if block.chip.deq_scale_preset and block.core.deq_scale != 1.0:
        block.issue(SetDeqScale(1.0, where=where))


def init_soc_state(block: Block, where: Location) -> None:
    """Resets the mask, atomics and the saturation flags."""
    block.registers.atomic = None
    block.registers.set_normal_mode()
    block.registers.reset_mask(where)
    reset_control(block, where)
