"""Says what a chain does with values that its destination cannot hold, by trying it."""

from functools import lru_cache

import numpy as np

from npusim.numerics import Array, DType, convert_codes, decode, largest
from npusim.numerics.conversion import real_part
from npusim.operators.links import Plan, apply_links
from npusim.operators.probes import probes, show


@lru_cache(maxsize=512)
def overflow_rule(plan: Plan) -> str:
    """A phrase that follows the words "the cast", such as `saturates at -128 and 127; NaN gives 0`."""
    if plan.src is plan.dst:
        return "cannot overflow"
    with np.errstate(all="ignore"):
        trial = _Trial(plan)
        rule = trial.early_overflow()
        if not rule and trial.beyond.any():
            rule = trial.integer_rule() if trial.dst.is_integer else trial.float_rule()
        return "; ".join([rule, *trial.special_values()]) if rule else "cannot overflow"


class _Trial:
    """A plan's results on its probes. Of complex numbers it keeps the real parts."""

    def __init__(self, plan: Plan) -> None:
        self.src, self.dst = plan.src.part or plan.src, plan.dst.part or plan.dst
        inputs = probes(plan.src, plan.dst)
        self.inputs, self.results = _real(inputs, plan.src), _real(apply_links(plan.links, inputs), plan.dst)
        self.values = decode(self.inputs, self.src)
        self.beyond = self._outside(self.dst)
        self.between = [step.dst for step in plan.steps[:-1] if not step.dst.part]
        to_whole = [step.mode for step in plan.steps if step.src.is_float and step.dst.is_integer]
        self.mode = to_whole[0] if to_whole and to_whole[0] != "none" else "rint"

    def _outside(self, dtype: DType) -> Array:
        values = self.values
        if dtype.kind == "bool":
            return np.zeros(values.size, bool)
        if dtype.is_float:
            return np.isfinite(values) & (np.abs(values.astype(np.float64)) > largest(dtype))
        low, high = dtype.limits
        if not self.src.is_float:
            return (values < low) | (values > high)
        return np.isfinite(values) & ((np.trunc(values) < float(low)) | (values >= float(high + 1)))

    def _converted(self, saturate: bool, through: DType | None = None) -> Array:
        codes = convert_codes(self.inputs, self.src, through or self.src, self.mode, True)
        return convert_codes(codes, through or self.src, self.dst, self.mode, saturate)

    def _example(self, among: Array) -> str:
        """The smallest such input."""
        index = int(np.flatnonzero(among)[np.argmin(np.abs(self.values[among].astype(np.float64)))])
        return f"{show(self.inputs, index, self.src)} gives {show(self.results, index, self.dst)}"

    def early_overflow(self) -> str:
        """Names a type along the chain that damages values which the destination could hold."""
        got, wanted = (decode(codes, self.dst).astype(np.float64) for codes in (self.results, self._converted(True)))
        tolerance = 1 + np.abs(wanted) / 2 if self.dst.is_float else np.abs(wanted) / 100  # of a second rounding
        damaged = ~self.beyond & ~(np.abs(got - wanted) <= tolerance)
        for dtype in self.between:
            if (early := damaged & self._outside(dtype)).any():
                return f"overflows early, in {dtype}: {self._example(early)}"
        return ""

    def integer_rule(self) -> str:
        def misses(codes: Array) -> Array:
            return self.beyond & (self.results != codes)

        unclamped = misses(self._converted(saturate=True))
        if not unclamped.any():
            return "saturates at {} and {}".format(*self.dst.limits)
        unwrapped = misses(self._converted(saturate=False))
        if not unwrapped.any():
            return "wraps, keeping the low bits"
        for dtype in self.between:
            if dtype.is_integer and not misses(self._converted(saturate=False, through=dtype)).any():
                return f"saturates to {dtype}, then wraps"
        near = np.abs(self.values.astype(np.float64)) < 2.0 ** (self.dst.bits + 2)
        if (self.beyond & near).any() and not (unwrapped & near).any():
            return f"wraps near its range, but not far outside it: {self._example(unwrapped)}"
        if (neither := unclamped & unwrapped).any():
            return f"does not always saturate or wrap: {self._example(neither)}"
        return f"saturates some values and wraps others: {self._example(unwrapped)}, but {self._example(unclamped)}"

    def float_rule(self) -> str:
        top, got = largest(self.dst), decode(self.results, self.dst)
        sign = np.where(self.values < 0, -1, 1)
        stays, leaves = got == sign * top, np.isnan(got) if self.dst.inf_code is None else got == sign * np.inf
        if (irregular := self.beyond & ~stays & ~leaves).any():
            return f"does not always saturate or overflow: {self._example(irregular)}"
        if not (self.beyond & leaves).any():
            return f"saturates at {-top:g} and {top:g}"
        special = "NaN" if self.dst.inf_code is None else "infinity"
        for side in (1, -1):
            ours, others = self.beyond & (sign == side), self.beyond & (sign != side)
            if others.any() and not (others & leaves).any() and (ours & leaves).any():
                return f"gives {special} past {side * top:g}, and saturates at {-side * top:g}"
        if (clamped := self.beyond & stays & (np.abs(self.values / 2) >= top)).any():
            far = leaves & self.beyond & (self.values * self.values[np.argmax(clamped)] > 0)
            return f"saturates some values but not others: {self._example(clamped)}, but {self._example(far)}"
        return f"gives {special} for what rounds past {top:g}"

    def special_values(self) -> list[str]:
        """What becomes of infinity, where that is a surprise, and of NaN."""
        clauses = []
        if self.dst.is_integer:
            odd = np.isinf(self.values) & (self.results != self._converted(saturate=True))
            sides = odd & (self.values > 0), odd & (self.values < 0)
            clauses += [self._example(side) for side in sides if side.any()]
        of_nans = self.results[np.isnan(self.values)]
        if of_nans.size and not np.isnan(decode(of_nans[:1], self.dst)):
            subject = "NaN" if (of_nans == of_nans[0]).all() else "a quiet NaN"
            clauses.append(f"{subject} gives {show(of_nans, 0, self.dst)}")
        return clauses


def _real(codes: Array, dtype: DType) -> Array:
    return real_part(codes, dtype.part) if dtype.part else codes
