"""The scalar unit's conversions: those of C, and its own Cast, about which `npusim check` gives the same answers."""

from ctypes import c_float
from functools import lru_cache
from typing import Any

import numpy as np

from npusim.chips import Chip, products_where
from npusim.errors import Location
from npusim.isa.instruction import offered_by
from npusim.kernel.block import Block
from npusim.numerics import DType, convert_codes, decode, effective_mode, encode_scalar
from npusim.numerics.formats import bfloat16, float32, float64, int32

Number = Any  # a Python int, float or complex
INT32_VALUES = range(-(2**31), 2**31)


def fitted(number: Number, dtype: DType) -> Number:
    """`number` as C converts it: integers wrap, floats truncate to integers and round to floats."""
    if dtype is int32 and type(number) is int and number in INT32_VALUES:
        return number
    if dtype.is_integer and isinstance(number, int):
        low, high = dtype.limits
        return int(number) if low <= number <= high else (number - low) % (high - low + 1) + low
    if dtype.is_integer:
        source = np.array([number.real], np.float64).view(np.uint64)
        return decode(convert_codes(source, float64, dtype, "trunc", True), dtype).item()
    if dtype is float32 and isinstance(number, float):
        return c_float(number).value
    return _rounded(number, repr(number), dtype)


@lru_cache(maxsize=1024)
def _rounded(number: Number, spelling: str, dtype: DType) -> Number:
    """The spelling is part of the key because -0.0 equals 0."""
    return decode(encode_scalar(number, dtype), dtype).item()


def from_literal(number: Number, dtype: DType) -> Number:
    """As `fitted`, but a float goes to a narrower float by way of float32, as in the vendor's compiler."""
    if isinstance(number, float) and dtype.is_float and dtype.bits < 32:
        number = fitted(number, float32)
    return fitted(number, dtype)


def scalar_cast_modes(chip: Chip, src: DType, dst: DType) -> tuple[str, ...]:
    return tuple(chip.scalar_casts.get(src.name, {}).get(dst.name, "").split())


def scalar_cast_refusal(chip: Chip, src: DType, dst: DType, mode: str | None = None) -> str | None:
    """None if the scalar unit can do it. No mode stands for any."""
    modes = scalar_cast_modes(chip, src, dst)
    if not modes:
        others = offered_by(products_where(lambda other: scalar_cast_modes(other, src, dst)))
        way = ""
        if src is not float32 and (later := scalar_cast_modes(chip, float32, dst)):
            way = f" Convert to float32 first, then cast to {dst} with {', '.join(later)}."
        return f"{chip.name} has no scalar Cast from {src} to {dst}. {others}{way}"
    if mode is not None and mode not in modes:
        return f"The scalar Cast from {src} to {dst} takes {', '.join(modes)}, but not {mode}."
    return None


def cast_code(block: Block, code: int, src: DType, dst: DType, mode: str, where: Location) -> int:
    """The scalar Cast, from code to code. Of a byte of float4 only the low half is converted."""
    if mode == "none" and scalar_cast_modes(block.chip, src, dst) == ("rint",):
        mode = "rint"  # this overload has no mode
    if reason := scalar_cast_refusal(block.chip, src, dst, mode):
        block.report("unsupported", reason, where)
        return 0
    if (src, dst) == (bfloat16, float32):
        return code << 16
    saturate = dst is not bfloat16 and block.core.control.saturation.governing(dst)
    codes = np.array([code & 2**src.bits - 1], src.storage)
    if dst.is_integer and not np.isfinite(decode(codes, src)[0]):
        block.core.casting_scalar(dst, where)
    return int(convert_codes(codes, src, dst, effective_mode(mode, src, dst), saturate)[0])
