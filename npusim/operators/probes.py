"""Inputs that tell chains apart: the rounding boundaries, limits and special values of a pair."""

from functools import lru_cache

import numpy as np

from npusim.numerics import Array, DType, convert_codes, decode, largest
from npusim.numerics.conversion import with_zero_imaginary
from npusim.numerics.formats import float32, float64

_FAMILIAR = [200.7, 2.5, 1.5, 0.3, 1, 300, 40000, 70000, 3e9, 1e30, 1e300, 0, np.inf, np.nan]
_ORDINARY = 512


@lru_cache(maxsize=512)
def probes(src: DType, dst: DType) -> Array:
    """Codes of `src`. Familiar numbers come first, since the first that differs is shown to the user."""
    if src.part:
        return with_zero_imaginary(probes(src.part, dst), src)
    if src.bits <= 8:
        return np.arange(2 if src.kind == "bool" else 2**src.bits, dtype=np.uint8)
    random = np.random.default_rng(0)
    powers = 2.0 ** np.r_[-26:66, -150:-147, -134:-131, -128:-125, 126:129]
    anchors = np.concatenate([_FAMILIAR, _boundaries(dst.part or dst, random), powers, 1.5 * powers])
    edges = _codes_of(np.stack([anchors, -anchors], axis=1).ravel(), src)
    anything = random.integers(0, 2**src.bits, 256, dtype=src.storage)
    return np.concatenate([edges, edges + 1, edges - 1, anything, _ordinary(src, dst.part or dst, random)])


def ordinary_count(src: DType) -> int:
    """How many of the probes, at their end, are values such as real data holds."""
    return 256 if src.bits <= 8 else _ORDINARY


def _codes_of(values: Array, src: DType) -> Array:
    return convert_codes(values.view(np.uint64), float64, src, "trunc", saturate=src.is_integer)


def _ordinary(src: DType, dst: DType, random: "np.random.Generator") -> Array:
    """Magnitudes spread over what both types can hold, the small ones more thickly."""
    top = min(np.log2(largest(each)) if each.is_float else each.bits for each in (src, dst))
    exponents = random.uniform(-4 if src.is_float else 0, np.resize([min(top, 64), min(top, 16)], _ORDINARY))
    codes = _codes_of(2.0**exponents * random.choice([-1, 1], _ORDINARY), src)
    return codes | random.integers(0, 2, _ORDINARY, dtype=src.storage)  # float64 leaves a large integer even


def _boundaries(dst: DType, random: "np.random.Generator") -> Array:
    """Some of the destination's magnitudes, and the midpoints just above them."""
    if not dst.is_float:
        whole = np.r_[0:8, np.floor(2.0 ** random.uniform(1, dst.bits, 64)), np.abs(np.array(dst.limits, float))]
        return np.concatenate([whole, whole + 0.5])
    if dst.bits <= 8:
        magnitudes = np.abs(decode(np.arange(2**dst.bits, dtype=np.uint8), dst))
        grid = np.array(sorted(set(magnitudes[np.isfinite(magnitudes)])))  # np.unique is slow to import
        low, high = grid[:-1], grid[1:]
    else:
        # Most lie among the whole numbers, where every source can reach them.
        whole = convert_codes((2.0 ** random.uniform(-2, 64, 96)).view(np.uint64), float64, dst, "trunc")
        picks = np.r_[0:4, random.integers(0, dst.max_code, 32)].astype(dst.storage)
        codes = np.minimum(np.concatenate([whole, picks, np.array([dst.max_code], dst.storage)]), dst.max_code - 1)
        low, high = decode(codes, dst), decode(codes + 1, dst)
    half_steps = (high - low) / 2
    with np.errstate(over="ignore"):
        return np.concatenate([high, low + half_steps, largest(dst) + half_steps[-1] * np.array([1, 2])])


def differing(a: Array, b: Array, dtype: DType) -> Array:
    """Where two arrays of codes differ, all NaNs being one."""
    if dtype.is_float or dtype.part:
        return (a != b) & ~(np.isnan(decode(a, dtype)) & np.isnan(decode(b, dtype)))
    return a != b


def show(codes: Array, index: int, dtype: DType) -> str:
    """One element, in the fewest digits that single it out."""
    value = decode(codes[index : index + 1], dtype)[0].real.item()
    if (dtype.part or dtype) is float32:
        return str(np.float32(value)).removesuffix(".0")
    return str(value).removesuffix(".0")
