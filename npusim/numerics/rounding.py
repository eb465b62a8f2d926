"""The one general conversion. Tables are built from it; it works on flat arrays of codes.

float64 holds every value but the 64-bit integers exactly, and scaling by a power of two is exact, so
splitting a magnitude into whole grid steps and a fraction loses nothing.
"""

import math
from functools import cache

import numpy as np

from npusim.numerics import tapered
from npusim.numerics.formats import (
    Array,
    DType,
    bfloat16,
    float16,
    float64,
    hifloat8,
    int4,
)
from npusim.numerics.modes import overflows_to_largest, steps_away

# The hardware passes infinity and NaN through these widening casts, whatever its flag says.
_KEEP_SPECIALS = {(float16, bfloat16), (hifloat8, float16)}


def decode(codes: Array, dtype: DType) -> Array:
    """The exact values: float64 for floats, complex128, or the integer type's own NumPy type."""
    if dtype.is_float and dtype.bits <= 16:
        return _all_values(dtype).take(codes)
    if dtype is int4:
        return (codes << 4).view(np.int8) >> 4
    if dtype.kind == "bool":
        return (codes != 0).view(np.uint8)
    if dtype.part:
        return decode(codes.view(dtype.part.storage), dtype.part).view(np.complex128)
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return codes.view(dtype.numpy).astype(np.float64) if dtype.is_float else codes.view(dtype.numpy)


@cache
def _all_values(dtype: DType) -> Array:
    """Worked out from the format's fields, so that an estimate does not wait for ml_dtypes to load."""
    if dtype.tapered:
        return tapered.VALUES
    if dtype.is_scale:
        return np.append(np.ldexp(1.0, np.arange(dtype.max_code + 1) - dtype.bias), np.nan)
    field, mantissa = np.divmod(np.arange(2 ** (dtype.bits - 1), dtype=np.int32), 2**dtype.mantissa_bits)
    significand = np.where(field > 0, mantissa + 2**dtype.mantissa_bits, mantissa)
    magnitudes = np.ldexp(significand.astype(np.float64), np.maximum(field, 1) - dtype.bias - dtype.mantissa_bits)
    magnitudes[dtype.max_code + 1 :] = np.nan
    if dtype.inf_code is not None:
        magnitudes[dtype.inf_code] = np.inf
    return np.concatenate([magnitudes, -magnitudes])


@cache
def largest(dtype: DType) -> float:
    """The largest finite value of a float type."""
    return float(decode(np.array([dtype.max_code], dtype.storage), dtype)[0])


def half_last_step(dtype: DType) -> float:
    """Half the spacing of a float type at its largest value, so how far past that a value still rounds to it."""
    mantissa_bits = 1 if dtype.tapered else dtype.mantissa_bits
    return math.ldexp(1, math.frexp(largest(dtype))[1] - 2 - mantissa_bits)


def round_codes(codes: Array, src: DType, dst: DType, mode: str, saturate: bool) -> Array:
    """Convert between two real types, rounding once."""
    values = decode(codes, src)
    if dst.kind == "bool":
        return (values != 0).view(np.uint8)
    if dst.is_integer:
        to_integer = _float_to_integer(values, dst, mode, saturate) if src.is_float else values
        return fit_integer(to_integer, dst, saturate and not src.is_float, np.empty(codes.size, dst.storage))
    if src.is_integer and src.bits == 64:
        # Rounding to odd keeps all that a second rounding, two or more bits shorter, depends on.
        values = _integer_to_float64(values, mode if dst is float64 else "odd")
    if dst.is_scale:
        return _to_scale(values.astype(np.float64, copy=False), dst, mode, saturate)
    return _to_float(values.astype(np.float64, copy=False), codes, src, dst, mode, saturate)


def _split(steps: Array) -> tuple[Array, Array]:
    whole = np.floor(steps)
    return whole.astype(np.int64), steps - whole


def _to_float(values: Array, codes: Array, src: DType, dst: DType, mode: str, saturate: bool) -> Array:
    negative, finite = np.signbit(values), np.isfinite(values)
    magnitude = np.where(finite, np.abs(values), 0)
    exponent = np.where(magnitude > 0, np.frexp(magnitude)[1] - 1, -1100)
    least_step = 1 - dst.bias - dst.mantissa_bits
    step = tapered.step_exponent(exponent) if dst.tapered else np.maximum(exponent - dst.mantissa_bits, least_step)
    whole, fraction = _split(np.ldexp(magnitude, -step))
    if mode == "hybrid":
        whole += tapered.hybrid_steps_away(codes, src, exponent, fraction)
    else:
        whole += steps_away(mode, whole, fraction, negative)

    if dst.tapered:
        result = tapered.code_of(np.ldexp(whole, np.minimum(step, 16)))
        overflowed = result == dst.inf_code
        negative &= (result != 0) | ~finite  # -0's code is NaN
    else:
        # A carry out of the mantissa lands in the exponent field by itself.
        result = ((step - least_step).astype(np.int64) << dst.mantissa_bits) + whole
        overflowed = result > dst.max_code

    always_saturates = dst.nan_code is None
    clamps_specials = always_saturates or (saturate and dst.bits <= 16 and (src, dst) not in _KEEP_SPECIALS)
    beyond = dst.inf_code or dst.nan_code or dst.max_code
    stays_finite = np.logical_or(saturate, overflows_to_largest(mode, negative))
    result = np.where(overflowed, np.where(stays_finite, dst.max_code, beyond), result)
    result[~finite] = dst.max_code if clamps_specials else beyond
    is_nan = np.isnan(values) | ((result == dst.nan_code) if dst.nan_code else False)
    signed = result.astype(dst.storage) | (negative.astype(dst.storage) << dst.bits - 1)
    signed[is_nan] = 0 if clamps_specials else dst.nan_code
    return signed


def _to_scale(values: Array, dst: DType, mode: str, saturate: bool) -> Array:
    """A power of two. As in ml_dtypes, zero and negative values become NaN, and tiny ones the least code."""
    is_ordinary = np.isfinite(values) & (values > 0)
    half_significand, exponent = np.frexp(np.where(is_ordinary, values, 1))
    ones, negative = np.ones(values.size, np.int64), np.zeros(values.size, bool)
    result = exponent - 1 + dst.bias + steps_away(mode, ones, 2 * half_significand - 1, negative)
    stays_finite = np.logical_or(saturate, overflows_to_largest(mode, negative))
    result = np.where(stays_finite, result.clip(0, dst.max_code), result.clip(0, dst.max_code + 1))
    result[~is_ordinary] = dst.nan_code
    if saturate:
        result[values == np.inf] = dst.max_code
    return result.astype(dst.storage)


def _integer_to_float64(values: Array, mode: str) -> Array:
    negative = values < 0
    magnitude = np.where(negative, -values, values).view(np.uint64)
    excess = np.frexp((magnitude >> 53).astype(np.float64))[1]
    whole = magnitude >> excess.astype(np.uint64)
    fraction = np.ldexp((magnitude - (whole << excess.astype(np.uint64))).astype(np.float64), -excess)
    rounded = np.ldexp((whole + steps_away(mode, whole, fraction, negative)).astype(np.float64), excess)
    return np.where(negative, -rounded, rounded)


def _float_to_integer(values: Array, dst: DType, mode: str, saturate: bool) -> Array:
    """The clamped integer, or the low 64 bits of the exact one."""
    negative = np.signbit(values)
    magnitude = np.where(np.isfinite(values), np.abs(values), 0)
    huge = magnitude >= 2.0**64
    magnitude[huge] = np.fmod(magnitude[huge], 2.0**64)
    floor = np.floor(magnitude)
    whole = floor.astype(np.uint64)
    whole += steps_away(mode, whole, magnitude - floor, negative)

    low, high = dst.limits
    limit = np.where(negative, np.uint64(-low), np.uint64(high))
    clamped = np.isinf(values) | ((huge | (whole > limit)) & saturate)
    whole = np.where(clamped, limit, whole)
    return np.where(negative, -whole, whole)


def fit_integer(values: Array, dst: DType, saturate: bool, out: Array) -> Array:
    """Clamp integers, or keep their low bits, as codes in `out`."""
    (low, high), (own_low, own_high) = dst.limits, _limits(values.dtype)
    if saturate and (low > own_low or high < own_high):
        values = values.clip(*(values.dtype.type(end) for end in (max(low, own_low), min(high, own_high))))
    out[:] = values
    if dst.bits == 4:
        out &= 0xF
    return out


@cache
def _limits(dtype: np.dtype[np.integer]) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max
