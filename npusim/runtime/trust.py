"""How far to trust a time: its range over L2's states, and the evidence behind this chip and pair."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from npusim.chips import Chip
from npusim.isa import Copy, CopyView
from npusim.program import Program, written_out
from npusim.timing import L2, time_launch

TrustBasis = Literal["silicon", "related kernels", "assumptions"]
Grounds = tuple[TrustBasis, float, str]  # with the typical error and the reason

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
    def reason(self) -> str:
        return self._grounds[2]

    @property
    def summary(self) -> str:
        basis, error, reason = self._grounds
        if self.program.engine == "aicpu":
            return f"Rests on {basis}: {reason}."
        return (
            f"Rests on {basis}: {reason}; the typical error is {error:.1%}, "
            f"and L2 makes it {self.warm_us:,.2f} us when warm and {self.dirty_us:,.2f} us when dirty."
        )

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("warm_us", "dirty_us", "basis", "typical_error", "summary")}

    def _time_us(self, state: str) -> float:
        timing, _ = time_launch(self.program, self.chip, L2(self.chip, state))
        return round(timing.cycles) / self.chip.clock_mhz

    @cached_property
    def _grounds(self) -> Grounds:
        if self.program.engine == "aicpu":
            return "assumptions", _AICPU_ERROR, "the AI CPU's rate is unpublished, so this is an order of magnitude"
        basis, error, reason = self._architecture_grounds()
        if self.is_operator and any(isinstance(copy, CopyView) for copy in self._copies()):
            return "assumptions", error, "the vendor's kernels for strided tensors are not public"
        if guessed := _unchecked_overrides(self.chip):
            return "assumptions", error, f"nothing was timed with this {' and '.join(guessed[:3])}"
        return basis, error, reason

    def _architecture_grounds(self) -> Grounds:
        record = self.chip.track_record
        casts, kernels = record.cast_error, record.kernel_error
        if kernels is not None and (casts is None or not self.is_operator):
            # Those kernels ran alone. One in a model meets the same unknown L2 and launch as a cast does.
            error = max(kernels, casts or 0.0, record.simulator_error or 0.0)
            if self.is_operator:
                return (
                    "related kernels",
                    error,
                    "no cast has been timed on this silicon, only on the vendor's simulator",
                )
            return "related kernels", error, "add, copy and read kernels were timed on this architecture"
        if casts is None:
            return "assumptions", record.borrowed_error, "no timing of this architecture has been published"
        if not self.is_operator:
            return "related kernels", casts, "only stock casts were timed on this architecture"
        copies = self._copies()
        if not copies or f"{copies[0].src.dtype}>{copies[-1].dst.dtype}" not in record.pairs.split():
            return "related kernels", casts, "other pairs were timed on this architecture, but not this one"
        elsewhere = "" if self.chip.soc in record.socs.split() else ", though on other SoCs"
        return "silicon", casts, f"this pair was timed on this architecture{elsewhere}"

    def _copies(self) -> list[Copy]:
        bodies = (group.body for group in self.program.groups)
        return [each for body in bodies for each, _ in written_out(body) if isinstance(each, Copy)]


def _unchecked_overrides(chip: Chip) -> list[str]:
    """The user's own figures, but for those that were measured or fitted, as `calibrate`'s are."""
    figures = (name for name in chip.overrides if name in chip.evidence and name != "gm_bytes")
    return [name for name in figures if chip.evidence[name].basis == "assumed"]
