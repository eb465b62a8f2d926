"""The vector unit's arithmetic, on flat arrays of codes."""

import math
from collections.abc import Callable

import numpy as np

from npusim.numerics.conversion import convert_codes
from npusim.numerics.formats import Array, DType, float16, float32, float64, int32
from npusim.numerics.rounding import decode


def maximum(a: Array, b: Array) -> Array:
    """Propagates NaN, and puts -0 below +0."""
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def minimum(a: Array, b: Array) -> Array:
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def divide(a: Array, b: Array) -> Array:
    """Integers divide as in C, and by zero give zero."""
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


# For the steps of a chain and for atomic stores, which name their arithmetic.
OPERATIONS: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": divide,
    "max": maximum,
    "min": minimum,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "and": np.bitwise_and,
    "mod": lambda a, b: a - b * np.floor(a / b),
}
# In the order of the vendor's CMPMODE.
RELATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "lt": np.less,
    "gt": np.greater,
    "eq": np.equal,
    "le": np.less_equal,
    "ge": np.greater_equal,
    "ne": np.not_equal,
}
# These round correctly in float32, which also has over twice the bits of float16. So both types can skip float64.
_CORRECTLY_ROUNDED = {np.add, np.subtract, np.multiply, divide, maximum, minimum, np.abs, np.sqrt}
_LARGEST_FLOAT16 = 65504


def calculate(operation: str, dtype: DType, *operands: Array, saturate: bool = False) -> Array:
    """`compute`, with an operation of `OPERATIONS`."""
    return compute(OPERATIONS[operation], dtype, *operands, saturate=saturate)


def compute(function: Callable[..., Array], dtype: DType, *operands: Array, saturate: bool = False) -> Array:
    """Apply a function of values to codes. Floats round to nearest even; integers wrap."""
    with np.errstate(all="ignore"):
        if (dtype is float32 or dtype is float16) and function in _CORRECTLY_ROUNDED:
            result = function(*[codes.view(dtype.numpy).astype(np.float32, copy=False) for codes in operands])
            if result.size and not math.isnan(np.maximum.reduce(result)):  # the rules for NaN stand below only
                if saturate and dtype is float16:
                    result = result.clip(-_LARGEST_FLOAT16, _LARGEST_FLOAT16)
                return result.astype(dtype.numpy, copy=False).view(dtype.storage)
        return encode_result(function(*[decode(codes, dtype) for codes in operands]), dtype, saturate)


def compare(relation: str, dtype: DType, left: Array, right: Array) -> Array:
    """Whether a relation of `RELATIONS` holds of each pair of codes, as IEEE 754 has it."""
    with np.errstate(invalid="ignore"):
        return RELATIONS[relation](decode(left, dtype), decode(right, dtype))


def flush_subnormals(codes: Array, dtype: DType) -> Array:
    """Each subnormal becomes a zero of its sign."""
    magnitudes = codes & (1 << dtype.bits - 1) - 1
    return np.where(magnitudes >> dtype.mantissa_bits == 0, codes - magnitudes, codes)


def encode_result(values: Array, dtype: DType, saturate: bool = False) -> Array:
    """The codes for results computed on decoded values.

    float64 has over twice the bits of every float that the unit computes in, so rounding its sums, products,
    quotients and roots again is the same as rounding once.
    """
    if dtype.part:
        parts = values.astype(np.complex128).view(np.float64)
        return encode_result(parts, dtype.part, saturate).view(dtype.storage)
    if not dtype.is_float:
        return values.astype(dtype.storage)
    if dtype is float32:  # never saturates
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(np.isnan(values), np.uint32(0x7FFFFFFF), values.astype(np.float32).view(np.uint32))
    return convert_codes(values.view(np.uint64), float64, dtype, "rint", saturate)


def round_to_integral(codes: Array, mode: str) -> Array:
    """float32 to whole float32. Zeros come out positive; infinity and NaN pass."""
    whole = convert_codes(codes, float32, int32, mode, True)
    with np.errstate(invalid="ignore"):
        has_fraction_bits = np.abs(codes.view(np.float32)) < 2**23
    return np.where(has_fraction_bits, whole.view(np.int32).astype(np.float32).view(np.uint32), codes)


def largest_index(codes: Array, dtype: DType) -> int:
    """The lowest index of the maximum, with NaN above everything and -0 below +0."""
    values = decode(codes, dtype)
    index = int(np.argmax(values))
    if dtype.is_float and values[index] == 0 and (codes == 0).any():
        return int(np.argmax(codes == 0))
    return index


def smallest_index(codes: Array, dtype: DType) -> int:
    """As `largest_index`, of the minimum."""
    if dtype.is_float:
        return largest_index(codes ^ dtype.storage.type(1 << dtype.bits - 1), dtype)
    return int(np.argmin(decode(codes, dtype)))


def tree_reduce(operation: str, dtype: DType, codes: Array, saturate: bool = False) -> Array:
    """Reduces the middle of three axes as a balanced tree of neighbours, which rounds at every node."""
    outer, _, inner = codes.shape
    while pairs := codes.shape[1] // 2:
        left, right = (codes[:, start : 2 * pairs : 2].flatten() for start in (0, 1))
        level = calculate(operation, dtype, left, right, saturate=saturate).reshape(outer, pairs, inner)
        codes = np.concatenate([level, codes[:, 2 * pairs :]], axis=1)
    return codes.ravel()


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """a * b + c of values from 32 bits or fewer, such that rounding it to their type rounds only once.

    The product is exact in float64. The sum is rounded to odd: where it is inexact, its last bit is set.
    """
    product = a * b
    total = product + c
    if total.dtype.kind != "f":
        return total
    part_of_c = total - product
    error = (product - (total - part_of_c)) + (c - part_of_c)
    is_even = total.view(np.uint64) & 1 == 0
    return np.where(is_even & (np.abs(error) > 0), np.nextafter(total, np.copysign(np.inf, error)), total)


def reciprocal_estimate(values: Array) -> Array:
    """The table look-up of Arm's FRECPE, which has 9 significant bits."""
    mantissa, exponent = np.frexp(np.abs(values))
    midpoint = (np.floor(512 * mantissa) + 0.5) / 512
    estimate = np.copysign(np.ldexp(np.rint(256 / midpoint) / 256, -exponent), values)
    return np.where(np.isfinite(values) & (values != 0), estimate, 1 / values)


def rsqrt_estimate(values: Array) -> Array:
    """The table look-up of Arm's FRSQRTE, which has 9 significant bits."""
    mantissa, exponent = np.frexp(values)
    is_odd = exponent & 1
    mantissa, exponent = np.ldexp(mantissa, -is_odd), exponent + is_odd
    intervals = np.where(is_odd, 512, 256)
    midpoint = (np.floor(intervals * mantissa) + 0.5) / intervals
    estimate = np.ldexp(np.rint(256 / np.sqrt(midpoint)) / 256, -exponent // 2)
    return np.where(np.isfinite(values) & (values > 0), estimate, 1 / np.sqrt(values))
