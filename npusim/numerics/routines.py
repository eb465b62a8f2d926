"""The casts that the hardware does not do as one rounding."""

import numpy as np

from npusim.numerics.arithmetic import round_to_integral
from npusim.numerics.conversion import convert_codes
from npusim.numerics.formats import Array, DType, bfloat16, float16, float32, float64, int32
from npusim.numerics.modes import effective_mode
from npusim.numerics.rounding import decode

_SOFTWARE_NAN = {32: 0x7F800001, 16: 0x7F81}


def cast_instruction(
    codes: Array, src: DType, dst: DType, mode: str, saturate: bool, routine: str | None, scale: float = 1.0
) -> Array:
    """What the Cast instruction gives, where `routine` is the chip's way with this pair."""
    mode = "rint" if routine == "dequantise" else effective_mode(mode, src, dst)
    if src is dst:
        return round_to_integral(codes.view(np.uint32), mode).view(dst.storage)
    match routine:
        case "dequantise":
            return dequantise(codes, scale, saturate)
        case "software":
            return software(codes, src, dst, mode)
        case "through-float32":
            return convert_codes(convert_codes(codes, src, float32, mode), float32, dst, mode, saturate)
        case "nan-gives-largest":
            result = convert_codes(codes, src, dst, mode, saturate)
            return np.where(np.isnan(decode(codes, src)), dst.storage.type(dst.max_code), result)
        case "never-saturates" | "always-saturates":
            saturate = routine == "always-saturates"
    return convert_codes(codes, src, dst, mode, saturate)


def dequantise(codes: Array, scale: float, saturate: bool) -> Array:
    """int32 to float16 through three float32 products, each of which can round."""
    values = convert_codes(codes, int32, float32).view(np.float32)
    with np.errstate(all="ignore"):
        values = values * np.float32(2.0**-17) * np.float32(scale) * np.float32(2.0**17)
    return convert_codes(values.view(np.uint32), float32, float16, "rint", saturate)


def on_cpu(codes: Array, src: DType, dst: DType, mode: str) -> Array:
    """The AI CPU's conversion. Its bfloat16 NaN is the usual quiet one, with the input's sign."""
    result = convert_codes(codes, src, dst, mode, dst.is_integer)
    if (src, dst) == (float32, bfloat16):
        return np.where(np.isnan(decode(codes, src)), (codes >> 16 & 0x8000 | 0x7FC0).astype(np.uint16), result)
    return result


def software(codes: Array, src: DType, dst: DType, mode: str) -> Array:
    """The float64 routines, which have no gradual underflow and ignore the saturation flags."""
    if src is not float64 or not dst.is_float:
        return convert_codes(codes, src, dst, mode, saturate=dst.is_integer)
    values = codes.view(np.float64)
    with np.errstate(invalid="ignore"):
        magnitude = np.abs(values)
        # Just below the normal range the routine drops the hidden bit, and takes the rest as a subnormal's.
        no_hidden_bit = np.copysign((np.minimum(magnitude, 1) - 2.0**-127) * 2, values)
        values = np.where(magnitude < 2.0**-126, no_hidden_bit, values)
        values = np.where(magnitude < 2.0**-127, 0.0, values)
        values = np.where(magnitude >= 2.0**128, np.copysign(np.inf, values), values)
    is_nan = np.isnan(values)
    if dst is float32:  # it looks for NaN in the top 23 mantissa bits only
        looks_infinite = is_nan & ((codes >> 29) & 0x7FFFFF == 0)
        values = np.where(looks_infinite, np.copysign(np.inf, values), values)
        is_nan &= ~looks_infinite
    result = convert_codes(values.view(np.uint64), float64, dst, mode)
    result[is_nan] = _SOFTWARE_NAN.get(dst.bits, dst.nan_code)
    return result
