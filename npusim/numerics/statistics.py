"""What a cast did to the numbers."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from npusim.numerics.arrays import TypedArray
from npusim.numerics.formats import Array, DType
from npusim.numerics.rounding import decode, largest
from npusim.numerics.tables import BLOCK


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


def compare(before: TypedArray, after: TypedArray) -> Statistics:
    inputs, outputs = before.flat_codes(), after.flat_codes()
    # float64 would hide the error in a 64-bit integer.
    wide = any(side.dtype.is_integer and side.dtype.bits == 64 for side in (before, after))
    real = np.longdouble if wide else np.float64
    total = Statistics()
    with np.errstate(all="ignore"):
        for start in range(0, inputs.size, BLOCK):
            x = decode(inputs[start : start + BLOCK], before.dtype)
            y = decode(outputs[start : start + BLOCK], after.dtype)
            if before.dtype.part or after.dtype.part:
                x, y = (np.concatenate([side.real, side.imag]) for side in (x, y))
            total += _compare_block(x.astype(real), y.astype(real), after.dtype.part or after.dtype)
    return total


def _compare_block(x: Array, y: Array, dst: DType) -> Statistics:
    overflowed = wrapped = np.zeros(x.size, bool)
    if dst.is_integer:
        low, high = dst.limits
        overflowed = ((x < low) | (x > high)) & (np.abs(x - y) >= 1)
        wrapped = overflowed & (y != np.where(x < 0, x.dtype.type(low), x.dtype.type(high)))
    elif dst.is_float:
        top = largest(dst)
        half_step = 2.0 ** (math.frexp(top)[1] - 2 - (1 if dst.tapered else dst.mantissa_bits))
        overflowed = np.isfinite(x) & ((np.abs(x) - top > half_step) | ~np.isfinite(y))
    finite = np.isfinite(x) & np.isfinite(y)
    signal, error = (x, np.abs(x - y)) if finite.all() else (x[finite], np.abs(x - y)[finite])
    return Statistics(
        x.size,
        int(np.count_nonzero(overflowed)),
        int(np.count_nonzero(wrapped)),
        int(np.count_nonzero((y == 0) & (x != 0))),
        int(np.count_nonzero(np.isnan(y) & ~np.isnan(x))),
        float(error.max(initial=0)),
        _norm(signal),
        _norm(error),
    )


def _norm(values: Array) -> float:
    scale = np.abs(values).max(initial=0)  # squares of float64 values can overflow
    return float(scale * np.sqrt(np.square(values / scale).sum())) if scale else 0.0
