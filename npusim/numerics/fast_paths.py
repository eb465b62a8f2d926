"""Quick routes from sources too wide for a plain table.

Each handles a block of ordinary values. It returns False for one with a NaN or a value beyond its reach,
and the general routine then converts that block, so the rules for special values stand in one place.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from npusim.numerics.formats import Array, DType, bfloat16, float16, float32, float64
from npusim.numerics.rounding import fit_integer

FastPath = Callable[[Array, Array], bool]


def _nudged_away(values: Array) -> Array:
    """Adding just under a half carries exactly when ties-away steps up. A whole half would also lift 0.49999997."""
    return values + np.copysign(np.nextafter(values.dtype.type(0.5), 0), values)


# What to apply before a C cast, which truncates.
_BEFORE_TRUNCATING: dict[str, Callable[[Array], Array]] = {
    "rint": np.rint,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": _nudged_away,
    "trunc": np.asarray,
}
_LARGEST_TILE, _LARGEST_FLOAT16 = 4096, 65504
_BELOW_FLOAT32 = 2**29 - 1  # the mantissa bits that only float64 has
# NumPy would wrap a Python integer afresh in every call, which shows on small tiles.
_ONE, _SIXTEEN, _UNDER_HALF = (np.array(n, np.uint32) for n in (1, 16, 0x7FFF))


def find_fast_path(
    src: DType, dst: DType, mode: str, saturate: bool, from_float32: Callable[[Array, Array], object]
) -> FastPath | None:
    """`from_float32` is the same conversion from float32."""
    if src.is_integer and dst.is_integer and src.bits > 4:
        return partial(_between_integers, src, dst, saturate)
    if (src, dst) == (bfloat16, float32):
        return _from_bfloat16
    if src.bits < 32:
        return None
    if dst.kind == "bool":
        return partial(_to_bool, src)
    if src.is_float and dst.is_integer and mode in _BEFORE_TRUNCATING:
        return partial(_float_to_integer, src, dst, _BEFORE_TRUNCATING[mode], saturate)
    if src is not float32 and dst.is_float and dst.bits <= 16:
        return partial(_through_float32, src, from_float32)
    if (src, dst, mode, saturate) == (float32, bfloat16, "rint", False):
        return _to_bfloat16
    if (src, dst, mode) == (float32, float16, "rint"):
        return _small_to_float16
    is_exact = dst is float64 and src.bits == 32
    can_clamp = saturate and src is float64
    if is_exact or (dst in (float32, float64) and mode == "rint" and not can_clamp):
        return partial(_on_the_host, src, dst)
    return None


def _from_bfloat16(codes: Array, out: Array) -> bool:
    out[:] = codes
    out <<= _SIXTEEN
    return not math.isnan(np.maximum.reduce(out.view(np.float32)))


def _to_bfloat16(codes: Array, out: Array) -> bool:
    if math.isnan(np.maximum.reduce(codes.view(np.float32))):
        return False
    # Just under half a step, and one more if the kept part is odd, carries exactly when rint steps up.
    rounded = codes >> _SIXTEEN
    rounded &= _ONE
    rounded += _UNDER_HALF
    rounded += codes
    rounded >>= _SIXTEEN
    out[:] = rounded
    return True


@np.errstate(under="ignore")
def _small_to_float16(codes: Array, out: Array) -> bool:
    """NumPy's own conversion. The table is quicker on long arrays, but a kernel's tiles do not keep it in cache."""
    values = codes.view(np.float32)
    if codes.size > _LARGEST_TILE:
        return False
    if not -_LARGEST_FLOAT16 <= values.item(values.argmin()) <= values.item(values.argmax()) <= _LARGEST_FLOAT16:
        return False
    out.view(np.float16)[:] = values
    return True


def _on_the_host(src: DType, dst: DType, codes: Array, out: Array) -> bool:
    """The processor's own conversion, which rounds to nearest even."""
    result = out.view(dst.numpy)
    with np.errstate(all="ignore"):
        result[:] = codes.view(src.numpy)
    return src.is_integer or not math.isnan(result.max())


def _through_float32(src: DType, from_float32: Callable[[Array, Array], object], codes: Array, out: Array) -> bool:
    """For integers that float32 holds, and float64 rounded to odd, which a shorter rounding cannot tell from it."""
    if src.is_float:
        codes = (codes | (codes & _BELOW_FLOAT32) + _BELOW_FLOAT32) & (2**64 - 1 - _BELOW_FLOAT32)
    values = codes.view(src.numpy)
    with np.errstate(all="ignore"):
        narrow = values.astype(np.float32)
        is_exact = (narrow == values).all() if src.is_float else -(2**24) < narrow.min() <= narrow.max() < 2**24
    if is_exact:
        from_float32(narrow.view(np.uint32), out)
    return bool(is_exact)


def _to_bool(src: DType, codes: Array, out: Array) -> bool:
    np.not_equal(codes << 1 if src.is_float else codes, 0, out=out.view(np.bool_))
    return True


def _between_integers(src: DType, dst: DType, saturate: bool, codes: Array, out: Array) -> bool:
    fit_integer(codes.view(src.numpy), dst, saturate, out)
    return True


def _float_to_integer(
    src: DType, dst: DType, to_whole: Callable[[Array], Array], saturate: bool, codes: Array, out: Array
) -> bool:
    values = codes.view(src.numpy)
    least, most = values.item(values.argmin()), values.item(values.argmax())  # quicker than min and max on a tile
    if not -(2**63) <= least <= most < 2**63:
        return False
    low, high = dst.limits
    if low <= least and most <= high and dst.bits >= 8:
        out.view(dst.numpy)[:] = to_whole(values)
    else:
        whole = to_whole(values).astype(np.int32 if -(2**30) < least <= most < 2**30 else np.int64)
        fit_integer(whole, dst, saturate, out)
    return True
