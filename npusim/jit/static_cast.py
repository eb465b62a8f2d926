"""Casts of scalars: of a number at compile time, and of a run-time value as C++ does it."""

import math
from typing import Any

from npusim.jit.block import running_block
from npusim.jit.errors import KernelRuntimeError
from npusim.jit.scalars import PlainValue, converted, number_of
from npusim.jit.types import data_type
from npusim.numerics import DType
from npusim.numerics.formats import float32


def literal(value: object, dtype: DType) -> PlainValue:
    """A number as a constant of `dtype`, which must hold its whole part."""
    number = number_of(value)
    if dtype.is_integer and isinstance(number, int | float):
        low, high = dtype.limits
        if (isinstance(number, float) and not math.isfinite(number)) or not low <= math.trunc(number) <= high:
            raise KernelRuntimeError(f"{number!r} is outside the range of {dtype}, {low:,} to {high:,}.")
    return PlainValue(converted(value, dtype), dtype)


def compiles(src: DType, dst: DType) -> bool:
    """Whether the vendor's compiler takes this cast of a run-time scalar."""
    if src.is_float != dst.is_float:
        return src.bits == dst.bits
    return not src.is_float or (float32 in (src, dst) and 16 in (src.bits, dst.bits))


def cast_scalar(value: object, dtype: DType, round_mode: Any = None) -> PlainValue:
    dtype = data_type(dtype)
    if round_mode is not None and getattr(round_mode, "name", None) != "Default":
        given = getattr(round_mode, "name", round_mode)
        raise KernelRuntimeError(f"A scalar's cast takes no round_mode, but got {given}. Leave it out.")
    if not isinstance(value, PlainValue):
        return literal(value, dtype)
    if value.dtype is dtype:
        return value
    if (block := running_block()) and not compiles(value.dtype, dtype):
        way = "float32" if value.dtype.is_float and dtype.is_float else "int32 and float32"
        message = f"The vendor's compiler refuses to cast a run-time scalar from {value.dtype} to {dtype}. "
        block.report("portability", message + f"Go by way of {way}.")
    return PlainValue(value.value, dtype)
