"""How far to trust a time: its range over L2's states, and the evidence behind this chip and pair."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

from npusim.chips import Chip
from npusim.program import Program
from npusim.timing import L2, time_launch

TrustBasis = Literal["silicon", "related kernels", "assumptions"]

_AICPU_ERROR = 1.0  # the three launches that were published differ by a factor of two


@dataclass(frozen=True, eq=False)
class Trust:
    """`warm_us` and `dirty_us` each cost a simulation when first read. The rest is a look-up."""

    chip: Chip
    program: Program
    is_operator: bool

    @cached_property
    def warm_us(self) -> float:
        """The time with the inputs in L2, as far as they fit, and nothing to write back."""
        return self._time_us("warm")

    @cached_property
    def dirty_us(self) -> float:
        """The time with L2 full of other data that has yet to be written back."""
        return self._time_us("dirty")

    @property
    def basis(self) -> TrustBasis:
        return self._grounds[0]

    @property
    def typical_error(self) -> float:
        """The median error, as a fraction, on the measurements that are most like this launch."""
        return self._grounds[1]

    @property
    def summary(self) -> str:
        basis, error, reason = self._grounds
        if self.program.engine == "aicpu":
            return f"Rests on {basis}: {reason}."
        return (
            f"Rests on {basis}: {reason}; the typical error is {error:.0%}, "
            f"and L2 makes it {self.warm_us:,.2f} us when warm and {self.dirty_us:,.2f} us when dirty."
        )

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("warm_us", "dirty_us", "basis", "typical_error", "summary")}

    def _time_us(self, state: str) -> float:
        # A checkpoint casts many tensors of one size, and an operator's program is short enough to be a key.
        simulate = _remembered_cycles if self.is_operator else _cycles
        return simulate(self.program, self.chip, state) / self.chip.clock_mhz

    @cached_property
    def _grounds(self) -> tuple[TrustBasis, float, str]:
        record = self.chip.track_record
        if self.program.engine == "aicpu":
            return "assumptions", _AICPU_ERROR, "the AI CPU's rate is unpublished, so this is an order of magnitude"
        if record.cast_error is None and record.kernel_error is None:
            return "assumptions", record.borrowed_error, "no timing of this architecture has been published"
        if not self.is_operator:
            if record.kernel_error is None:
                return "related kernels", record.cast_error or 0.0, "only stock casts were timed on this architecture"
            return "related kernels", record.kernel_error, "add, copy and read kernels were timed on this architecture"
        if record.cast_error is None:
            error = max(record.kernel_error or 0.0, record.simulator_error or 0.0)
            return "related kernels", error, "other kernels were timed on this architecture, but no cast"
        src, dst = (tensor.dtype for tensor in self.program.tensors)
        if f"{src}>{dst}" not in record.pairs.split():
            return "related kernels", record.cast_error, "other pairs were timed on this architecture, but not this one"
        return "silicon", record.cast_error, "this pair was timed on this architecture"


def _cycles(program: Program, chip: Chip, state: str) -> int:
    return round(time_launch(program, chip, L2(chip, state)).cycles)


_remembered_cycles = lru_cache(maxsize=256)(_cycles)
