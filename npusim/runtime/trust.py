"""How far to trust a time: the range that measurements fall in, and the evidence behind it."""

import math
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from npusim.chips import Chip, load_chip
from npusim.isa import Copy, CopyView, Instruction, VectorInstruction
from npusim.program import Program, written_out
from npusim.timing import L2, Timing, time_launch, work_cycles

TrustBasis = Literal["silicon", "related kernels", "assumptions"]
Work = Literal["cast", "quantiser", "kernel"]

_AICPU_ERROR, _AICPU_MARGIN = 1.0, 2.0  # the three launches that were published differ by a factor of two
_ASSUMED_ERROR, _ASSUMED_MARGIN = 0.5, 2.0  # a cost that nobody has published is taken to be right within twofold
_NOTABLE_SHARE, _DECISIVE_SHARE = 0.1, 0.5  # of the time, resting on assumed costs
_MARGIN_PER_ERROR = 3  # in the published measurements, the 90th percentile is about so many medians
_NOT_TIMING = ("name", "title", "gm_bytes", "calibration_error", "quirks")


class Grounds(NamedTuple):
    basis: TrustBasis
    reason: str
    error: float
    margin: float  # a factor either way
    is_measured: bool = True  # or else the error is only a guess, which no summary quotes


def likely_range(time_us: float, margin: float, warm_us: float, dirty_us: float, doubt: float) -> tuple[float, float]:
    """The model's error and L2's state are independent, so their logarithms add as the sides of a right angle.

    `doubt` is 0 if the state is known, and 1 if it could be anything from warm to dirty.
    """
    if not time_us:
        return 0.0, 0.0
    faster, slower = math.log(time_us / min(warm_us, time_us)), math.log(max(dirty_us, time_us) / time_us)
    down, up = (math.hypot(math.log(margin), doubt * spread) for spread in (faster, slower))
    return time_us / math.exp(down), time_us * math.exp(up)


@dataclass(frozen=True, eq=False)
class Trust:
    """How far to trust a result's time. Reading the range, `warm_us` or `dirty_us` may run further simulations."""

    chip: Chip
    program: Program
    work: Work
    timing: Timing
    cache: str
    """The state of L2 that was asked for."""

    @cached_property
    def warm_us(self) -> float:
        """The time with the inputs in L2, as far as they fit, and nothing to write back."""
        return self._time_us("warm")

    @cached_property
    def dirty_us(self) -> float:
        """The time with L2 full of other data that has yet to be written back."""
        return self._time_us("dirty")

    @property
    def low_us(self) -> float:
        """Nine measurements in ten fall between this and `high_us`. Naming the state of L2 narrows the range."""
        return self._range[0]

    @property
    def high_us(self) -> float:
        """The upper end of that range."""
        return self._range[1]

    @property
    def is_operator(self) -> bool:
        """Whether npusim generated the program, as opposed to a user's kernel."""
        return self.work != "kernel"

    @property
    def basis(self) -> TrustBasis:
        """What the time rests on: `silicon`, `related kernels` or `assumptions`."""
        return self._grounds.basis

    @property
    def typical_error(self) -> float:
        """The median error, as a fraction, on the most similar measurements that were left out of the fit."""
        return self._grounds.error

    @property
    def error_is_measured(self) -> bool:
        """If not, `typical_error` is only a guess, as it is for a chip whose figures were changed."""
        return self._grounds.is_measured

    @property
    def margin(self) -> float:
        """The factor that the range would span either way if the state of L2 were known."""
        return self._grounds.margin

    @property
    def reason(self) -> str:
        """Why it has that basis, in words."""
        return self._grounds.reason

    @cached_property
    def assumed_share(self) -> float:
        """The share of the time for which a core runs vector instructions whose cost is only assumed."""
        assumed = sum(
            work_cycles(instruction, self.chip) * count * len(group.blocks)
            for group in self.program.groups
            for instruction, count in written_out(group.body)
            if isinstance(instruction, VectorInstruction) and instruction.cost_is_assumed(self.chip)
        )
        return assumed and min(1.0, assumed / min(self.program.blocks, self.chip.cores) / self.timing.cycles)

    @property
    def counts_scalar_arithmetic(self) -> bool:
        """False for a C++ kernel, whose scalar arithmetic runs on the host, where npusim does not see it."""
        return not any(each.where and each.where.language == "cpp" for each in self._instructions)

    @property
    def summary(self) -> str:
        """The range and the reason in one sentence: the Trust line of a report."""
        return self.sentence(self.low_us, self.high_us)

    def sentence(self, low_us: float, high_us: float) -> str:
        """The summary for a range, such as that of several launches of which this is the longest."""
        error = f" (typical error {self.typical_error:.0%})" if self.error_is_measured else ""
        scalar = "" if self.counts_scalar_arithmetic else "; scalar arithmetic in C++ is not counted"
        return f"Expect {_rounded(low_us)} to {_rounded(high_us)} us: {self.reason}{error}{scalar}."

    def to_dict(self) -> dict[str, Any]:
        names = "low_us high_us warm_us dirty_us basis typical_error assumed_share counts_scalar_arithmetic summary"
        return {name: getattr(self, name) for name in names.split()}

    def _time_us(self, state: str) -> float:
        timing, _ = time_launch(self.program, self.chip, L2(self.chip, state), icache=self.timing.icache)
        return round(timing.cycles) / self.chip.clock_mhz

    @cached_property
    def _range(self) -> tuple[float, float]:
        time_us = round(self.timing.cycles) / self.chip.clock_mhz
        if self.cache != "auto":
            return likely_range(time_us, self.margin, time_us, time_us, doubt=0)
        return likely_range(time_us, self.margin, self.warm_us, self.dirty_us, doubt=1)

    @cached_property
    def _grounds(self) -> Grounds:
        if self.program.engine == "aicpu":
            reason = "the AI CPU's rate is unpublished, so this is an order of magnitude"
            return Grounds("assumptions", reason, _AICPU_ERROR, _AICPU_MARGIN, is_measured=False)
        grounds = self._for_hardware(self._for_work())
        # Where whole launches of this kind were timed, their errors already show what the assumed costs are worth.
        if grounds.basis == "silicon" or self.assumed_share < _NOTABLE_SHARE:
            return grounds
        share = self.assumed_share
        error = max(grounds.error, (1 - share) * grounds.error + share * _ASSUMED_ERROR)
        margin = max(grounds.margin, (1 - share) * grounds.margin + share * _ASSUMED_MARGIN)
        if grounds.basis == "assumptions" or (self.work != "kernel" and share < _DECISIVE_SHARE):
            return grounds._replace(error=error, margin=margin, is_measured=False)
        basis: TrustBasis = "assumptions" if share >= _DECISIVE_SHARE else grounds.basis
        return Grounds(basis, f"{share:.0%} of the time rests on assumed costs", error, margin, is_measured=False)

    def _for_work(self) -> Grounds:
        record = self.chip.track_record
        error = record.cast_error or record.operator_error
        if error is None:
            return self._without_record("too few timings of this architecture have been published")
        if self.work == "quantiser" and record.quantiser_error:
            reason = "quantisers were timed on this architecture"
            return Grounds("silicon", reason, record.quantiser_error, record.quantiser_margin or record.margin)
        copies = [each for each in self._instructions if isinstance(each, Copy)]
        if self.work == "cast" and any(isinstance(copy, CopyView) for copy in copies):
            return self._without_record("the vendor's kernels for strided tensors are not public")
        if self.work != "cast":
            return Grounds("related kernels", "other kernels were timed on this architecture", error, record.margin)
        if record.cast_error is None:
            reason = "no cast has been timed on this silicon, only related operators"
            return Grounds("related kernels", reason, error, record.margin)
        if not copies or f"{copies[0].src.dtype}>{copies[-1].dst.dtype}" not in record.pairs.split():
            reason = "other pairs were timed on this architecture, but not this one"
            return Grounds("related kernels", reason, error, record.margin)
        where = "this architecture" if self.chip.soc in record.socs.split() else "other SoCs of this architecture"
        return Grounds("silicon", f"this pair was timed on {where}", error, record.margin)

    def _for_hardware(self, grounds: Grounds) -> Grounds:
        """A chip that a user has changed has no record but that of its own calibration."""
        chip, changed = self.chip, _changed_figures(self.chip)
        if not changed:
            return grounds
        bases = {name: chip.evidence[name].basis if name in chip.evidence else "assumed" for name in changed}
        invented = [name for name in changed if bases[name] not in ("fitted", "measured")]
        if invented or "fitted" not in bases.values():
            return self._without_record(f"nothing was timed with this {' and '.join((invented or changed)[:2])}")
        if not (chip.calibration_error and grounds.is_measured):
            return self._without_record("calibrated, but not tested on other sizes")._replace(basis=grounds.basis)
        error = max(grounds.error, chip.calibration_error)
        return Grounds(
            grounds.basis, "calibrated on a profile", error, max(grounds.margin, 1 + _MARGIN_PER_ERROR * error)
        )

    def _without_record(self, reason: str) -> Grounds:
        error = self.chip.track_record.borrowed_error
        return Grounds("assumptions", reason, error, 1 + _MARGIN_PER_ERROR * error, is_measured=False)

    @cached_property
    def _instructions(self) -> list[Instruction]:
        return [each for group in self.program.groups for each, _ in written_out(group.body)]


def _changed_figures(chip: Chip) -> list[str]:
    """The figures and tables in which it differs from the shipped SoC."""
    shipped = load_chip(chip.soc) if chip.overrides else chip
    paths = {name: "aclnn.routes" if name == "aclnn" else name for name in chip.overrides if name not in _NOT_TIMING}
    return [name for name, path in paths.items() if attrgetter(path)(chip) != attrgetter(path)(shipped)]


def _rounded(time_us: float) -> str:
    return f"{time_us:,.{2 if time_us < 10 else 1 if time_us < 100 else 0}f}"
