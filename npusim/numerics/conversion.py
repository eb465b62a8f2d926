"""`convert`: the arithmetic of a cast, on no chip."""

import numpy as np

from npusim.numerics.arrays import TypedArray, typed
from npusim.numerics.formats import Array, DType, float64, int64, parse_type, uint64
from npusim.numerics.modes import Saturation, effective_mode
from npusim.numerics.tables import converter


def convert(
    x: object, to: object, *, mode: str | None = None, saturate: bool | None = None, src: object = None
) -> Array:
    """Convert `x` to the type `to`, rounding once. Equal types copy.

    No mode, or `none`, means rint, but round for hifloat8. With `saturate=None` integers clamp and floats
    overflow to infinity or NaN. `src` names the type of an array of raw codes.
    """
    source, dst = typed(x, src), parse_type(to)
    rounding = effective_mode(mode, source.dtype, dst)
    codes = convert_codes(source.flat_codes(), source.dtype, dst, rounding, Saturation.of(saturate).governing(dst))
    return TypedArray.from_codes(codes, dst, source.shape).array


def convert_codes(codes: Array, src: DType, dst: DType, mode: str = "rint", saturate: bool = False) -> Array:
    """`convert` on a flat, contiguous array of codes, in a mode other than `none`."""
    if src is dst:
        return codes.copy()
    if src.part and dst.part:
        return convert_codes(codes.view(src.part.storage), src.part, dst.part, mode, saturate).view(dst.storage)
    if src.part and dst.kind == "bool":
        parts = convert_codes(codes.view(src.part.storage), src.part, dst)
        return parts[0::2] | parts[1::2]
    if src.part:
        return convert_codes(real_part(codes, src.part), src.part, dst, mode, saturate)
    if dst.part:
        return with_zero_imaginary(convert_codes(codes, src, dst.part, mode, saturate), dst)
    return converter(src, dst, mode, saturate)(codes)


def real_part(codes: Array, part: DType) -> Array:
    return codes.view(part.storage)[0::2].copy()


def with_zero_imaginary(real: Array, dst: DType) -> Array:
    return np.stack([real, np.zeros_like(real)], axis=1).reshape(-1).view(dst.storage)


def encode_scalar(value: complex, dtype: DType) -> Array:
    """A Python number as one code of `dtype`. Like a C cast, it truncates and wraps to an integer type."""
    if isinstance(value, int) and -(2**63) <= value < 2**64:
        source = typed(np.array([value], (uint64 if value >= 0 else int64).numpy))
    else:
        source = typed(np.array([value], np.complex128 if isinstance(value, complex) else float64.numpy))
    mode = "trunc" if dtype.is_integer else effective_mode(None, source.dtype, dtype)
    return convert_codes(source.flat_codes(), source.dtype, dtype, mode)
