"""What a cast did to the numbers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from npusim.numerics.arrays import TypedArray
from npusim.numerics.formats import Array, DType
from npusim.numerics.rounding import decode, half_last_step, largest

_BLOCK = 1 << 14  # float64 temporaries of this length stay in the processor's cache
_HISTOGRAM_BLOCK = 1 << 19


@dataclass(frozen=True)
class Statistics:
    """Counts of damaged elements, and the error over those that are finite before and after.

    A complex element counts as its two parts. Statistics of several tensors add up with `+`.
    """

    elements: int = 0
    overflowed: int = 0  # beyond the destination's range, whatever they became
    wrapped: int = 0  # those of them that became an integer other than the nearest limit
    became_zero: int = 0
    became_nan: int = 0
    max_error: float = 0.0
    signal_norm: float = 0.0
    noise_norm: float = 0.0

    @property
    def snr_db(self) -> float | None:
        """The signal-to-noise ratio, or None if there is no error or no signal."""
        if not (0 < self.noise_norm < math.inf and 0 < self.signal_norm < math.inf):
            return None
        return 20 * (math.log10(self.signal_norm) - math.log10(self.noise_norm))

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.elements + other.elements,
            self.overflowed + other.overflowed,
            self.wrapped + other.wrapped,
            self.became_zero + other.became_zero,
            self.became_nan + other.became_nan,
            max(self.max_error, other.max_error),
            math.hypot(self.signal_norm, other.signal_norm),
            math.hypot(self.noise_norm, other.noise_norm),
        )

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in asdict(self).items() if not name.endswith("_norm")}
        return fields | {"snr_db": self.snr_db}


def paired_blocks(before: TypedArray, after: TypedArray) -> Iterator[tuple[Array, Array, Array]]:
    """The values before and after and the size of each error, in float64, a block at a time.

    Complex numbers come as their two parts. The errors are those of the exact values, also of 64-bit integers.
    """
    inputs, outputs = before.flat_codes(), after.flat_codes()
    wide = any(side.dtype.is_integer and side.dtype.bits == 64 for side in (before, after))
    for start in range(0, inputs.size, _BLOCK):
        x = decode(inputs[start : start + _BLOCK], before.dtype)
        y = decode(outputs[start : start + _BLOCK], after.dtype)
        if before.dtype.part or after.dtype.part:
            x, y = (np.concatenate([side.real, side.imag]) for side in (x, y))
        with np.errstate(invalid="ignore", over="ignore"):  # signalling NaNs, and infinities
            near_x, near_y = x.astype(np.float64, copy=False), y.astype(np.float64, copy=False)
            error = near_x - near_y
            if wide:
                error += _remainder(x, near_x) - _remainder(y, near_y)
        yield near_x, near_y, np.abs(error, out=error)


def _remainder(values: Array, nearest: Array) -> Array | float:
    """What rounding to float64 took from each value. Both halves of a 64-bit integer are exact in float64."""
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return 0.0
    return (values >> 32) * 2.0**32 - nearest + (values & 0xFFFFFFFF)


def compare(before: TypedArray, after: TypedArray, convert: Callable[[Array], Array] | None = None) -> Statistics:
    """`convert` gives the output code for any input code. With it, a narrow input needs only a histogram."""
    dst = after.dtype.part or after.dtype
    total = Statistics()
    with np.errstate(all="ignore"):
        if convert and before.dtype.bits <= 16 and dst.bits <= 32 and not after.dtype.part:
            codes, counts = _histogram(before.flat_codes(), before.dtype)
            x, y = (decode(*side).astype(np.float64) for side in ((codes, before.dtype), (convert(codes), dst)))
            return _compare_block(x, y, np.abs(x - y), dst, counts)
        for x, y, error in paired_blocks(before, after):
            total += _compare_in_range(x, y, error, dst) or _compare_block(x, y, error, dst, np.ones(x.size, np.int64))
    return total


def _histogram(codes: Array, dtype: DType) -> tuple[Array, Array]:
    """The codes that occur, and how often each does."""
    counts = np.zeros(2**dtype.bits, np.int64)
    for start in range(0, codes.size, _HISTOGRAM_BLOCK):
        counts += np.bincount(codes[start : start + _HISTOGRAM_BLOCK], minlength=counts.size)
    present = np.flatnonzero(counts > 0)
    return present.astype(dtype.storage), counts[present]


def _compare_in_range(x: Array, y: Array, error: Array, dst: DType) -> Statistics | None:
    """The usual block, where all is finite and nothing overflows, takes far fewer passes."""
    low, high = (-largest(dst), largest(dst)) if dst.is_float else dst.limits
    least, most, max_error = x.min().item(), x.max().item(), error.max()  # Python compares with integers exactly
    if not (low <= least and most <= high and max_error < math.inf):
        return None
    return Statistics(
        x.size,
        became_zero=int(np.count_nonzero((y == 0) & (x != 0))),
        max_error=float(max_error),
        signal_norm=_norm(x, max(-least, most)),
        noise_norm=_norm(error, max_error),
    )


def _compare_block(x: Array, y: Array, error: Array, dst: DType, counts: Array) -> Statistics:
    """Each pair of values stands for `counts` elements."""
    overflowed = wrapped = np.zeros(x.size, bool)
    if dst.is_integer:
        low, high = dst.limits
        above = (x > high) | (x >= float(high + 1))  # float64 rounds a 64-bit limit up
        overflowed = ((x < low) | above) & (error >= 1)
        wrapped = overflowed & (y != np.where(x < 0, x.dtype.type(low), x.dtype.type(high)))
    elif dst.is_float:
        top, half_step = largest(dst), half_last_step(dst)
        tie_overflows = dst.tapered or dst.max_code % 2 == 1  # in the type's default mode
        beyond = np.abs(x) - top >= half_step if tie_overflows else np.abs(x) - top > half_step
        overflowed = np.where(np.isfinite(y), beyond, np.isfinite(x))  # so a clamped infinity counts too
    finite = np.isfinite(x) & np.isfinite(y)
    signal, error, weights = np.abs(x[finite]), error[finite], counts[finite]
    return Statistics(
        int(counts.sum()),
        int(counts[overflowed].sum()),
        int(counts[wrapped].sum()),
        int(counts[(y == 0) & (x != 0)].sum()),
        int(counts[np.isnan(y) & ~np.isnan(x)].sum()),
        float(error.max(initial=0)),
        _weighted_norm(signal, weights),
        _weighted_norm(error, weights),
    )


def _weighted_norm(magnitudes: Array, weights: Array) -> float:
    peak = magnitudes.max(initial=0)
    if not 0 < peak < math.inf:
        return float(peak)
    return float(peak) * _norm(magnitudes / peak * np.sqrt(weights), 1.0)


def _norm(values: Array, peak: float) -> float:
    if peak and not 1e-100 < peak < 1e100:  # the squares would overflow or vanish
        return float(peak) * _norm(values / peak, 1.0)
    return math.sqrt(np.einsum("i,i", values, values))  # np.dot would wake a pool of threads
