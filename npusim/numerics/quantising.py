"""The arithmetic of the vendor's quantisers: from a block's extrema to its scale, and from elements to codes.

Every operation is float32 and rounds on its own. The products differ in the order of those operations, and so in
some codes. Callers silence NumPy's warnings, since zero, infinite and NaN blocks follow from the same formulas.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from npusim.numerics.conversion import convert_codes
from npusim.numerics.formats import Array, DType, bfloat16, float16, float32
from npusim.numerics.rounding import largest

_LEAST_NORMAL = np.float32(2.0**-126)
_LEAST_RANGE = np.float32(1e-12)  # of an asymmetric scale, on the chips that multiply
_NAN_SCALE_CODE = 0xFF


class Target(NamedTuple):
    """What a scale aims at."""

    dtype: DType
    source: DType
    top: float = 0.0  # where the largest magnitude goes, if not to the type's largest value
    bound: float = 0.0  # `min_scale` for blocks, or `max_low_bound` for MX

    @property
    def peak(self) -> np.float32:
        if self.top:
            return np.float32(self.top)
        return np.float32(self.dtype.limits[1] if self.dtype.is_integer else largest(self.dtype))

    @property
    def span(self) -> np.float32:
        """What the distance from the least value to the greatest goes to."""
        return np.float32(2**self.dtype.bits - 1) if self.dtype.is_integer else 2 * self.peak


class Scales(NamedTuple):
    stored: Array  # float32, or the codes of float8_e8m0fnu
    factor: Array  # what the elements are multiplied or divided by
    offset: Array | None = None


def as_float32(codes: Array, dtype: DType) -> Array:
    """A new array. It is exact for the types that quantisers read."""
    if dtype is bfloat16:
        return np.left_shift(codes, 16, dtype=np.uint32).view(np.float32)
    if dtype.kind == "int" and dtype.bits == 8:
        return codes.view(np.int8).astype(np.float32)
    return convert_codes(codes, dtype, float32).view(np.float32)


def _flushed(values: Array) -> Array:
    return np.where(np.abs(values) < _LEAST_NORMAL, values * np.float32(0), values)


def _flushing_divide(dividend: Array, divisor: Array | np.float32) -> Array:
    return _flushed(_flushed(dividend) / _flushed(np.asarray(divisor)))


def _rounded(values: Array, dtype: DType) -> Array:
    codes = convert_codes(np.ascontiguousarray(values).reshape(-1).view(np.uint32), float32, dtype)
    return as_float32(codes, dtype).reshape(values.shape)


def _dividing(target: Target, amax: Array) -> Scales:
    scale = amax * (1 / target.peak)
    return Scales(scale, scale)


def _multiplying(target: Target, amax: Array) -> Scales:
    return Scales(amax * (1 / target.peak), target.peak / amax)


def _inverting(target: Target, amax: Array) -> Scales:
    factor = target.peak / amax
    return Scales(1 / factor, factor)


def _in_half(target: Target, amax: Array) -> Scales:
    factor = np.where(amax == 0, np.float32(0), target.peak / amax)
    return Scales(amax * (1 / target.peak), _rounded(factor, float16))


def _dividing_range(target: Target, high: Array, low: Array) -> Scales:
    scale = (high - low) * (1 / target.span)
    return Scales(scale, scale, target.peak - high / scale)


def _multiplying_range(target: Target, high: Array, low: Array) -> Scales:
    scale = (high - low) / target.span
    scale = np.where(scale > _LEAST_RANGE, scale, _LEAST_RANGE)
    return Scales(scale, 1 / scale, target.peak - high / scale)


def _half_range(target: Target, high: Array, low: Array) -> Scales:
    factor = np.where(high == low, np.float32(0), target.span / (high - low))
    offset = -(high + low) * factor * np.float32(0.5)
    return Scales((high - low) / target.span, _rounded(factor, float16), offset)


def _dividing_block(target: Target, amax: Array) -> Scales:
    scale = _flushing_divide(amax, target.peak)
    if target.bound:
        scale = np.where(np.isfinite(scale), np.minimum(scale, 1 / np.float32(target.bound)), scale)
    return Scales(scale, scale)


def _multiplying_block(target: Target, amax: Array) -> Scales:
    scale, factor = amax * (1 / target.peak), 1 / amax * target.peak
    if not target.bound:
        return Scales(scale, factor)
    bound = np.float32(target.bound)
    return Scales(np.minimum(scale, 1 / bound), np.maximum(factor, bound))


def _powers_of_two(codes: Array, amax: Array, drops_least: bool) -> Scales:
    """`drops_least`: a block at the least code becomes zeros, where the OCP rule would keep its values."""
    is_finite = np.isfinite(amax)
    factor = np.ldexp(np.float32(1), 127 - codes)
    if drops_least:
        factor[codes == 0] = 0
    factor[~is_finite] = np.nan
    return Scales(np.where(is_finite, codes, _NAN_SCALE_CODE).astype(np.uint8), factor)


def _largest_exponent(dtype: DType) -> int:
    return math.frexp(largest(dtype))[1] - 1


def _mx_floor(target: Target, amax: Array) -> Scales:
    codes = np.maximum((amax.view(np.int32) >> 23 & 0xFF) - _largest_exponent(target.dtype), 0)
    return _powers_of_two(codes, amax, drops_least=True)


def _mx_ceiling(target: Target, amax: Array, least_fraction: int = 0x400000) -> Scales:
    """A subnormal scale goes up to code 1 if its fraction exceeds `least_fraction`."""
    bits = (np.maximum(amax, np.float32(target.bound)) * (1 / target.peak)).view(np.int32)
    exponent, fraction = bits >> 23 & 0xFF, bits & 0x7FFFFF
    goes_up = np.where(exponent == 0, fraction > least_fraction, (exponent < 254) & (fraction > 0))
    return _powers_of_two(np.where(amax == 0, 0, exponent + goes_up), amax, drops_least=False)


def _mx_threshold(target: Target, amax: Array) -> Scales:
    """The exponent goes up when the significand exceeds 1.5, or 1.75 if the top is 7."""
    if target.top not in (0, 6, 7):
        return _mx_ceiling(target, amax, least_fraction=0x7FFFFF)
    high_bits = (_rounded(amax, bfloat16) if target.source is float16 else amax).view(np.int32) >> 16 & 0x7FFF
    carry = 0x1F if target.top == 7 else 0x3F
    codes = np.maximum((high_bits + carry >> 7) - _largest_exponent(target.dtype), 0)
    return _powers_of_two(codes, amax, drops_least=True)


class ScaleRule(NamedTuple):
    """`function` takes a target and the largest magnitudes, or the greatest and the least values."""

    function: Callable[..., Scales]
    arithmetic: str  # how its factor is applied
    is_asymmetric: bool = False


SCALE_RULES = {
    "divide": ScaleRule(_dividing, "divide"),
    "multiply": ScaleRule(_multiplying, "multiply"),
    "invert": ScaleRule(_inverting, "multiply"),
    "half": ScaleRule(_in_half, "half"),
    "divide_range": ScaleRule(_dividing_range, "divide", is_asymmetric=True),
    "multiply_range": ScaleRule(_multiplying_range, "multiply", is_asymmetric=True),
    "half_range": ScaleRule(_half_range, "half", is_asymmetric=True),
    "divide_block": ScaleRule(_dividing_block, "divide"),
    "multiply_block": ScaleRule(_multiplying_block, "multiply"),
    "mx_0": ScaleRule(_mx_floor, "mx"),
    "mx_1": ScaleRule(_mx_ceiling, "mx"),
    "mx_2": ScaleRule(_mx_threshold, "mx"),
}


def _plus(values: Array, offset: Array | None) -> Array:
    if offset is not None:
        values += offset
    return values


def _divide(x: Array, factor: Array, offset: Array | None) -> Array:
    """The 950's divide, which takes subnormals as zero. An ordinary divisor makes that too small to show."""
    if factor.min() > 2.0**-60:
        return _plus(np.divide(x, factor, out=x), offset)
    return _plus(_flushing_divide(x, factor), offset)


def _multiply(x: Array, factor: Array, offset: Array | None) -> Array:
    return _plus(np.multiply(x, factor, out=x), offset)


def _multiply_in_half(x: Array, factor: Array, offset: Array | None) -> Array:
    product = _rounded(x * factor, float16)
    return product if offset is None else _rounded(product + _rounded(offset, float16), float16)


def _restore(x: Array, factor: Array, offset: Array | None) -> Array:
    return _plus(x, offset) * factor


# Each takes the elements, which it may overwrite, the factors and any offsets.
ARITHMETIC: dict[str, Callable[[Array, Array, Array | None], Array]] = {
    "divide": _divide,
    "multiply": _multiply,
    "exact_divide": lambda x, factor, offset: _plus(x / factor, offset),
    "half": _multiply_in_half,
    "mx": _multiply,
    "multiply_twice": lambda x, factor, offset: _multiply(x * factor, factor, offset),
    "multiply_square": lambda x, factor, offset: _multiply(x, factor * factor, offset),
    "restore": _restore,
    "restore_square": lambda x, factor, offset: _restore(x, factor * factor, offset),
}


def final_codes(values: Array, src: DType, dst: DType, arithmetic: str, mode: str, saturate: bool = True) -> Array:
    """The last cast of a flat float32 array. Saturating, it also turns NaN into +0."""
    if arithmetic == "mx" and src is bfloat16 and mode == "floor":  # the one mode in which underflow shows
        values = _rounded(values, bfloat16)
    if dst.is_integer and dst.bits <= 8:
        values = values.clip(*dst.limits, out=values)  # keeps the conversion on its fast path
    return convert_codes(values.view(np.uint32), float32, dst, mode, saturate)
