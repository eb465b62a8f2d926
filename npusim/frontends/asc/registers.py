"""The core's registers: the vector mask, saturation, the dequantisation scale, padding and atomics."""

from typing import Any

from npusim.frontends.asc.enums import MaskMode, SaturationMode, expect
from npusim.isa.copies import Atomic
from npusim.jit.block import current_block
from npusim.jit.scalars import PlainValue, checked_number, number_of, whole
from npusim.jit.source import caller
from npusim.jit.types import data_type
from npusim.kernel import control, copies
from npusim.kernel.errors import KernelTypeError
from npusim.numerics import DType
from npusim.numerics.formats import int64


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


def set_saturation_flag(mode: Any = None, enable: Any = None) -> None:
    """`(mode, enable)`, in either order. Without a mode it sets FLOAT and CAST."""
    if not isinstance(mode, SaturationMode) and mode is not None:
        mode, enable = enable, mode
    if number_of(enable) is None or not isinstance(mode, SaturationMode | None):
        raise KernelTypeError("set_saturation_flag takes a SaturationMode, and True or False.")
    for name in ["FLOAT", "CAST"] if mode is None else [mode.name]:
        control.set_saturation_flag(current_block(), name, bool(enable), caller())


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
    """Later stores add to what GM holds, computing in `dtype`. Without one they compute in the tensor's type."""
    _set_atomic("add", dtype)


def set_atomic_max(dtype: DType | None = None) -> None:
    _set_atomic("max", dtype)


def set_atomic_min(dtype: DType | None = None) -> None:
    _set_atomic("min", dtype)


def set_atomic_none() -> None:
    _set_atomic(None, None)


def set_atomic_type(dtype: DType) -> None:
    """The type in which later atomic stores compute."""
    copies.set_atomic_type(current_block(), data_type(dtype), caller())


def _set_atomic(atomic: Atomic, dtype: DType | None) -> None:
    copies.set_atomic(current_block(), atomic, None if dtype is None else data_type(dtype), caller())
