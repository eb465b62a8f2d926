"""The core's registers: the vector mask, saturation, the dequantisation scale, padding and atomics."""

from typing import Any

from npusim.errors import Location
from npusim.frontends.asc.enums import MaskMode, SaturationMode, expect
from npusim.isa import Control, Repeats, SetControl, SetDeqScale, Stride
from npusim.isa.copies import Atomic
from npusim.isa.lanes import per_repeat
from npusim.jit.block import Block, current_block
from npusim.jit.errors import KernelTypeError, KernelValueError
from npusim.jit.scalars import PlainValue, converted, number_of, whole
from npusim.jit.source import caller
from npusim.numerics import DType
from npusim.numerics.formats import float16, int64

_WORD = 2**64 - 1
# Each modelled bit of CTRL: its field, and the bit's value that turns the field on.
_CONTROL_BITS = {
    48: ("floats", 0),
    50: ("keep_nan", 1),
    53: ("arithmetic", 1),
    59: ("integers", 0),
    60: ("per_instruction", 0),
}


class Registers:
    """Those that only decide which instruction a call becomes. The rest are the core's."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self.mask = (_WORD, _WORD)  # the low word first
        self.counts = False
        self.mask_set_at: Location | None = None
        self.pad_value: Any = None
        self.atomic: Atomic = None

    def counted(self, count: object) -> int:
        """The extent of a count form, which goes through the mask on cores that have one."""
        if not self._block.chip.count_form_keeps_mask:
            self.mask, self.counts = (_WORD, _WORD), False
        return whole(count, "count")

    def repeats(self, mask: Any, times: object, strides: tuple[Stride, ...], sets_mask: bool, width: int) -> Repeats:
        """The extent of a mask form, whose repeats have `width` elements."""
        used: int | tuple[int, int]
        if not sets_mask:
            used = self.mask[0], self.mask[1] if width > 64 else 0
        elif isinstance(mask, list | tuple):
            if not 1 <= len(mask) <= 2:
                raise KernelValueError(f"A bit mask is two 64-bit words, the low one first, not {len(mask)}.")
            low, high = (whole(word, "A mask word") & _WORD for word in (*mask, 0)[:2])
            used = self.mask = low, high
        else:
            used = whole(mask, "mask") & _WORD
            self.mask = (used, 0) if self.counts else _first_bits(min(used, width))
        if self.counts:
            count = (used if isinstance(used, int) else used[0]) & 0xFFFFFFFF
            return Repeats(count, 0, strides, True, self.mask_set_at)
        return Repeats(min(used, width) if isinstance(used, int) else used, whole(times, "repeat_times"), strides)


def _first_bits(count: int) -> tuple[int, int]:
    bits = (1 << count) - 1
    return bits & _WORD, bits >> 64


def registers() -> Registers:
    return current_block().state(Registers)


def set_mask_count() -> None:
    """From here on a mask counts all the elements, and the repeat count is ignored."""
    registers().counts, registers().mask_set_at = True, caller()


def set_mask_norm() -> None:
    registers().counts = False


def reset_mask() -> None:
    registers().mask, registers().mask_set_at = (_WORD, _WORD), caller()


def set_vector_mask(*args: Any, **named: Any) -> None:
    """`(length, dtype, mode)` or `(mask_high, mask_low, dtype, mode)`, for calls with `is_set_mask=False`."""
    two_words = "mask_low" in named or (len(args) > 1 and number_of(args[1]) is not None)
    try:
        mask = _two_words(*args, **named) if two_words else _one_length(*args, **named)
    except TypeError as error:
        forms = "(length, dtype, mode) or (mask_high, mask_low, dtype, mode)"
        raise KernelTypeError(f"set_vector_mask takes {forms}.") from error
    registers().mask, registers().mask_set_at = mask, caller()


def _two_words(mask_high: Any, mask_low: Any, dtype: DType, mode: MaskMode = MaskMode.NORMAL) -> tuple[int, int]:
    return whole(mask_low, "mask_low") & _WORD, whole(mask_high, "mask_high") & _WORD


def _one_length(length: Any, dtype: DType, mode: MaskMode = MaskMode.NORMAL) -> tuple[int, int]:
    count = whole(length, "length") & _WORD
    if expect(mode, MaskMode, "mode") is MaskMode.COUNTER:
        return count, 0
    return _first_bits(min(count, per_repeat(expect(dtype, DType, "dtype")), 128))


def set_deq_scale(scale: Any) -> None:
    """The float16 factor that the Cast from int32 to float16 applies."""
    current_block().issue(SetDeqScale(converted(scale, float16), where=caller()))


def set_saturation_flag(mode: Any = None, enable: Any = None) -> None:
    """`(SaturationMode.FLOAT or CAST, enable)`, in either order. Without a mode it sets both flags."""
    if not isinstance(mode, SaturationMode) and mode is not None:
        mode, enable = enable, mode
    if number_of(enable) is None or not isinstance(mode, SaturationMode | None):
        raise KernelTypeError("set_saturation_flag takes SaturationMode.FLOAT or CAST, and True or False.")
    for kind, field in ((SaturationMode.FLOAT, "floats"), (SaturationMode.CAST, "integers")):
        if mode in (kind, None):
            current_block().issue(SetControl(field, bool(enable), where=caller()))


def _control_bits(start_bit: Any, end_bit: Any) -> range:
    bits = range(whole(start_bit, "start_bit"), whole(end_bit, "end_bit") + 1)
    if not bits or any(bit not in _CONTROL_BITS for bit in bits):
        raise KernelValueError(f"npusim models bits {', '.join(map(str, _CONTROL_BITS))} of CTRL only.")
    return bits


def set_ctrl_spr(start_bit: Any, end_bit: Any, value: Any) -> None:
    for place, bit in enumerate(_control_bits(start_bit, end_bit)):
        field, on = _CONTROL_BITS[bit]
        current_block().issue(SetControl(field, whole(value, "value") >> place & 1 == on, where=caller()))


def get_ctrl_spr(start_bit: Any, end_bit: Any) -> PlainValue:
    control = current_block().core.control
    fields = [_CONTROL_BITS[bit] for bit in _control_bits(start_bit, end_bit)]
    return PlainValue(sum((getattr(control, name) == on) << i for i, (name, on) in enumerate(fields)), int64)


def reset_control() -> None:
    """Every flag goes back to its default but the floats', which belongs to the runtime. So does a preset scale."""
    block = current_block()
    default = Control(block.core.control.floats, block.chip.default_saturation.integers)
    for field, now, wanted in zip(Control._fields, block.core.control, default, strict=True):
        if now != wanted:
            block.issue(SetControl(field, wanted, where=caller()))
    if block.chip.deq_scale_preset and block.core.deq_scale != 1.0:
        set_deq_scale(1.0)


def init_soc_state() -> None:
    """Resets the mask, atomics and the saturation flags."""
    registers().counts, registers().atomic = False, None
    reset_mask()
    reset_control()


def set_pad_value(padding_value: Any, pos: Any = None) -> None:
    """What `data_copy_pad` pads with when `is_pad` is false."""
    registers().pad_value = padding_value


def set_atomic_add(dtype: DType | None = None) -> None:
    """Later stores add to what GM holds."""
    registers().atomic = "add"


def set_atomic_max(dtype: DType | None = None) -> None:
    registers().atomic = "max"


def set_atomic_min(dtype: DType | None = None) -> None:
    registers().atomic = "min"


def set_atomic_none() -> None:
    registers().atomic = None
