"""Quick routes from sources too wide for a plain table.

Each handles a block of ordinary values. It returns False for one with a NaN or a value beyond its reach,
and the general routine then converts that block, so the rules for special values stand in one place.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from npusim.numerics.formats import Array, DType, bfloat16, float32, float64
from npusim.numerics.rounding import fit_integer

Shortcut = Callable[[Array, Array], bool]

_TO_WHOLE = {"rint": np.rint, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc}
# NumPy would wrap a Python integer afresh in every call, which shows on small tiles.
_ONE, _SIXTEEN, _UNDER_HALF = (np.array(n, np.uint32) for n in (1, 16, 0x7FFF))


def find_shortcut(src: DType, dst: DType, mode: str, saturate: bool) -> Shortcut | None:
    if src.bits < 32:
        return None
    if src.is_float and dst.is_integer and mode in _TO_WHOLE:
        return partial(_float_to_integer, src, dst, _TO_WHOLE[mode], saturate)
    if (src, dst, mode, saturate) == (float32, bfloat16, "rint", False):
        return _to_bfloat16
    is_exact = dst is float64 and src.bits == 32
    can_clamp = saturate and src is float64
    if is_exact or (dst in (float32, float64) and mode == "rint" and not can_clamp):
        return partial(_on_the_host, src, dst)
    return None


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


def _on_the_host(src: DType, dst: DType, codes: Array, out: Array) -> bool:
    """The processor's own conversion, which rounds to nearest even."""
    result = out.view(dst.numpy)
    with np.errstate(all="ignore"):
        result[:] = codes.view(src.numpy)
    return src.is_integer or not math.isnan(result.max())


def _float_to_integer(src: DType, dst: DType, to_whole: np.ufunc, saturate: bool, codes: Array, out: Array) -> bool:
    values = codes.view(src.numpy)
    least, most = float(values.min()), float(values.max())
    if not -(2**63) <= least <= most < 2**63:
        return False
    whole = to_whole(values).astype(np.int32 if -(2**30) < least <= most < 2**30 else np.int64)
    low, high = dst.limits
    out[:] = fit_integer(whole, dst, saturate and not low <= least <= most <= high)
    return True
