"""What the scalar unit does by itself: register writes, single elements, and its own work."""

from collections.abc import Iterator, Sequence

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa.instruction import Core, Instruction
from npusim.isa.operands import Access, Operand, spans_of
from npusim.numerics import Array, decode, encode_scalar
from npusim.numerics.formats import float16, int32


class _Scalar(Instruction, frozen=True):
    def issue_cycles(self, chip: Chip) -> float:
        return chip.flag_issue_cycles


class SetControl(_Scalar, frozen=True):
    """Switches one field of `Control`."""

    field: str
    on: bool

    def faults(self, chip: Chip) -> Iterator[Finding]:
        if not chip.switchable_saturation:
            problem = "{chip} always saturates, and has no flag to set."
            yield self.fault("unsupported", problem, advice="Leave this out.", chip=chip.name)
        elif self.field in ("keep_nan", "per_instruction") and not chip.extended_control:
            problem = "{chip} has no {flag} flag."
            yield self.fault("unsupported", problem, advice="Leave this out.", chip=chip.name, flag=self.field)

    def execute(self, core: Core) -> None:
        core.control = core.control._replace(**{self.field: self.on})


class SetDeqScale(_Scalar, frozen=True):
    """Sets the float16 factor of the Cast from int32 to float16."""

    scale: float

    def faults(self, chip: Chip) -> Iterator[Finding]:
        # The stock operator's own programs, and so their traces, state the scale of 1 on every chip.
        is_stock = self.scale == 1 and (self.where is None or self.where.language == "trace")
        if chip.cast_routine(int32, float16) != "dequantise" and not is_stock:
            advice = "Leave this out, and multiply after the Cast."
            yield self.fault("unsupported", "{chip} has no deq scale to set.", advice=advice, chip=chip.name)

    def execute(self, core: Core) -> None:
        core.deq_scale = float(decode(encode_scalar(self.scale, float16), float16)[0])


class ScalarWork(Instruction, frozen=True):
    """Time that the scalar unit spends on something else, such as reading tiling data."""

    duration: float

    def cycles(self, chip: Chip) -> float:
        return self.duration

    def issue_cycles(self, chip: Chip) -> float:
        return 0.0


class _ElementAccess(_Scalar, frozen=True):
    """One element; for a four-bit type, the byte that holds two."""

    element: Operand

    def _access(self, writes: bool) -> Sequence[Access]:
        return (Access(self.element, writes, spans_of(self.element.dtype.sizeof())),)

    def _code(self, core: Core) -> Array:
        dtype = self.element.dtype
        return core.view(self.element)[: dtype.sizeof()].view(dtype.storage)

    def cycles(self, chip: Chip) -> float:
        return chip.scalar_access_cycles


class GetValue(_ElementAccess, frozen=True):
    def accesses(self) -> Sequence[Access]:
        return self._access(writes=False)

    def execute(self, core: Core) -> Array:
        return self._code(core).copy()


class SetValue(_ElementAccess, frozen=True):
    code: int

    def accesses(self) -> Sequence[Access]:
        return self._access(writes=True)

    def execute(self, core: Core) -> None:
        target = self._code(core).view(np.uint8)
        target[:] = np.frombuffer(self.code.to_bytes(target.size, "little"), np.uint8)
