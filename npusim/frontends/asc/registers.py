"""The core's registers: the vector mask, saturation, the dequantisation scale, padding and atomics."""

from typing import Any

from npusim.frontends.asc.enums import MaskMode, SaturationMode, expect
from npusim.isa import SetControl, SetDeqScale
from npusim.jit.block import current_block
from npusim.jit.scalars import PlainValue, checked_number, converted, number_of, whole
from npusim.jit.source import caller
from npusim.kernel import control
from npusim.kernel.errors import KernelTypeError
from npusim.numerics import DType
from npusim.numerics.formats import float16, int64


def set_mask_count() -> None:
    """From here on a mask counts all the elements, and the repeat count is ignored."""
    current_block().registers.set_counter_mode(caller())


def set_mask_norm() -> None:
    current_block().registers.set_normal_mode()


def reset_mask() -> None:
    current_block().registers.reset_mask(caller())


def set_vector_mask(*args: Any, **named: Any) -> None:
    """`(length, dtype, mode)` or `(mask_high, mask_low, dtype, mode)`, for calls with `is_set_mask=False`."""
    two_words = "mask_low" in named or (len(args) > 1 and number_of(args[1]) is not None)
    try:
        if two_words:
            _set_two_words(*args, **named)
        else:
            _set_one_length(*args, **named)
    except TypeError as error:
        forms = "(length, dtype, mode) or (mask_high, mask_low, dtype, mode)"
        raise KernelTypeError(f"set_vector_mask takes {forms}.") from error


def _set_two_words(mask_high: Any, mask_low: Any, dtype: DType, mode: MaskMode = MaskMode.NORMAL) -> None:
    current_block().registers.set_mask_words(whole(mask_low, "mask_low"), whole(mask_high, "mask_high"), caller())


def _set_one_length(length: Any, dtype: DType, mode: MaskMode = MaskMode.NORMAL) -> None:
    registers, count = current_block().registers, whole(length, "length")
    if expect(mode, MaskMode, "mode") is MaskMode.COUNTER:
        registers.set_mask_words(count, 0, caller())
    else:
        registers.set_mask_length(count, expect(dtype, DType, "dtype"), caller())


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


def set_ctrl_spr(start_bit: Any, end_bit: Any, value: Any) -> None:
    bits = whole(start_bit, "start_bit"), whole(end_bit, "end_bit")
    control.set_control_bits(current_block(), *bits, whole(value, "value"), caller())


def get_ctrl_spr(start_bit: Any, end_bit: Any) -> PlainValue:
    bits = whole(start_bit, "start_bit"), whole(end_bit, "end_bit")
    return PlainValue(control.control_bits(current_block(), *bits), int64)


def init_soc_state() -> None:
    """Resets the mask, atomics and the saturation flags."""
    control.init_soc_state(current_block(), caller())


def set_pad_value(padding_value: Any, pos: Any = None) -> None:
    """What `data_copy_pad` pads with when `is_pad` is false."""
    current_block().registers.pad_value = None if padding_value is None else checked_number(padding_value)


def set_atomic_add(dtype: DType | None = None) -> None:
    """Later stores add to what GM holds."""
    current_block().registers.atomic = "add"


def set_atomic_max(dtype: DType | None = None) -> None:
    current_block().registers.atomic = "max"


def set_atomic_min(dtype: DType | None = None) -> None:
    current_block().registers.atomic = "min"


def set_atomic_none() -> None:
    current_block().registers.atomic = None
