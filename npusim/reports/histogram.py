"""How large a cast's errors are, counted in a form that adds up over tensors."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from npusim.numerics import Array, typed
from npusim.numerics.statistics import paired_blocks

_LEAST = -64  # the bin that also takes all smaller errors


@dataclass(frozen=True)
class ErrorHistogram:
    """Elements by relative error. A complex element counts as its two parts. Histograms add up with `+`.

    `bins[k]` counts errors from 2^k up to 2^(k+1). `bins[0]` takes all from 100% up, such as a value that became zero.
    """

    exact: int = 0  # with NaN that stayed NaN
    bins: Counter[int] = field(default_factory=Counter)
    not_finite: int = 0  # changed, and infinite or NaN before or after

    @classmethod
    def of(cls, before: object, after: object) -> "ErrorHistogram":
        """Takes what `cast` does: arrays, or codes with their type."""
        with np.errstate(all="ignore"):
            return sum((cls._of_block(*block) for block in paired_blocks(typed(before), typed(after))), cls())

    @classmethod
    def _of_block(cls, x: Array, y: Array, error: Array) -> "ErrorHistogram":
        changed = ((x != y) | (error > 0)) & ~(np.isnan(x) & np.isnan(y))
        measurable = changed & np.isfinite(x) & np.isfinite(y)
        x, error = x[measurable], error[measurable]
        errors = np.clip(error / np.abs(x), 2.0**_LEAST, 1.0)
        counts = np.bincount(np.frexp(errors)[1] - 1 - _LEAST)
        bins = Counter({index + _LEAST: count for index, count in enumerate(counts.tolist()) if count})
        wrong = int(np.count_nonzero(changed))
        return cls(changed.size - wrong, bins, wrong - x.size)

    @property
    def elements(self) -> int:
        return self.exact + self.bins.total() + self.not_finite

    def __add__(self, other: "ErrorHistogram") -> "ErrorHistogram":
        return ErrorHistogram(self.exact + other.exact, self.bins + other.bins, self.not_finite + other.not_finite)
