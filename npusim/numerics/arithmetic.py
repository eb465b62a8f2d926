"""The vector unit's arithmetic, on flat arrays of codes."""

from collections.abc import Callable

import numpy as np

from npusim.numerics.conversion import convert_codes
from npusim.numerics.formats import Array, DType, float32, float64, int32
from npusim.numerics.rounding import decode


def _maximum(a: Array, b: Array) -> Array:
    """Propagates NaN, and puts -0 below +0."""
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def _minimum(a: Array, b: Array) -> Array:
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def _divide(a: Array, b: Array) -> Array:
    """Integers divide as in C, and by zero give zero."""
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


OPERATIONS: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "max": _maximum,
    "min": _minimum,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "and": np.bitwise_and,
    "mod": lambda a, b: a - b * np.floor(a / b),
}


def calculate(operation: str, dtype: DType, *operands: Array, saturate: bool = False) -> Array:
    """Apply an operation of `OPERATIONS`. Floats round to nearest even; integers wrap."""
    with np.errstate(all="ignore"):
        return encode_result(OPERATIONS[operation](*(decode(x, dtype) for x in operands)), dtype, saturate)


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
