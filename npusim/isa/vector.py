"""The one instruction class that runs any row of the table."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding, Location
from npusim.isa.instruction import Core, Cores, Instruction, Pipe
from npusim.isa.lanes import Extent
from npusim.isa.legality import form_faults
from npusim.isa.operands import Access, Operand
from npusim.isa.row import Context, Cost, Form, Part, Row, form_of
from npusim.numerics import Array, DType, encode_scalar


class Scalar(NamedTuple):
    """A number with its spelling, so that -0.0 does not equal 0."""

    value: complex
    spelling: str


class VectorInstruction(Instruction, frozen=True):
    form: Form
    scalar: Scalar | None = None

    @classmethod
    def of(
        cls,
        row: Row,
        chip: Chip,
        operands: tuple[Operand | None, ...],
        extent: Extent,
        arguments: tuple[Any, ...] = (),
        scalar: complex = 0,
        where: Location | None = None,
    ) -> "VectorInstruction":
        """With an operand for each of the row's roles, and an argument for each of its options or for none."""
        form = form_of(row, operands, extent, arguments or row.defaults, chip.quirks_of(row.key))
        return cls(form, Scalar(scalar, repr(scalar)) if row.has_scalar else None, where=where)

    @property
    def pipe(self) -> Pipe:
        return "vector"

    @property
    def name(self) -> str:
        return self.form.row.title

    @property
    def extent(self) -> Extent:
        return self.form.extent

    def faults(self, chip: Chip) -> Iterator[Finding]:
        for fault in _faults(self.form, chip):
            yield fault.at(self.where)

    def accesses(self) -> Sequence[Access]:
        return self.form.accesses

    def execute(self, core: Core) -> None:
        form = self.form
        context = Context(form, core, self.where)
        for step in form.passes:
            inputs, outputs = step
            codes = [lanes.read(core.view(operand)) for _, operand, lanes in inputs]
            if self.scalar:
                codes.append(_encoded(self.scalar, form.dtype))
            result = form.row.function(context, *codes)
            if outputs:
                core.computed(self, step, codes, result[0] if len(outputs) > 1 else result)
            for position, (_, operand, lanes) in enumerate(outputs):
                lanes.write(core.view(operand), result[position] if len(outputs) > 1 else result)

    @property
    def runs_in_lockstep(self) -> bool:
        return self.form.runs_in_lockstep

    def execute_in_lockstep(self, cores: Cores) -> None:
        """The row's function gets the elements of all the cores as one array."""
        form = self.form
        for inputs, outputs in form.passes:
            codes = [lanes.read_each(cores.views(operand)) for _, operand, lanes in inputs]
            if self.scalar:
                codes.append(_encoded(self.scalar, form.dtype))
            result = form.row.function(Context(form, cores, self.where), *codes)
            for position, (_, operand, lanes) in enumerate(outputs):
                lanes.write_each(cores.views(operand), result[position] if len(outputs) > 1 else result)

    def taint(self, shadow: Core) -> None:
        form, row = self.form, self.form.row
        for inputs, outputs in form.passes:
            unset = None
            if any(lanes.any_set(shadow.view(operand)) for _, operand, lanes in inputs):
                flags = [lanes.read(shadow.view(operand)) != 0 for _, operand, lanes in inputs]
                unset = row.unset(form, *flags, *[_steering(shadow, part) for part in inputs if part.role.steers])
            if row.sets:
                shadow.special[row.sets] = unset is not None
            if row.uses and shadow.special.get(row.uses, shadow.fill):
                unset = np.ones(1, bool)
            for _, operand, lanes in form.scratch:
                lanes.write(shadow.view(operand), unset_marks(np.array([shadow.fill], bool), lanes.dtype))
            for position, (_, operand, lanes) in enumerate(outputs):
                if unset is None:
                    lanes.clear(shadow.view(operand))
                else:
                    flagged = unset[position] if isinstance(unset, tuple) else unset
                    lanes.write(shadow.view(operand), unset_marks(flagged, lanes.dtype))

    def cycles(self, chip: Chip) -> float:
        return _cost(self.form, chip).cycles

    def cost_is_assumed(self, chip: Chip) -> bool:
        """Whether the rate behind `cycles` is only assumed: neither documented, measured nor fitted."""
        return _cost(self.form, chip).is_assumed


@lru_cache(maxsize=4096)
def _faults(form: Form, chip: Chip) -> tuple[Finding, ...]:
    return tuple(form_faults(form, chip))


@lru_cache(maxsize=4096)
def _cost(form: Form, chip: Chip) -> Cost:
    return form.row.cost(form, chip)


@lru_cache(maxsize=256)
def _encoded(scalar: Scalar, dtype: DType) -> Array:
    return encode_scalar(scalar.value, dtype)


def _steering(shadow: Core, part: Part) -> Array:
    """An operand's real codes, or zeros if it runs off the end of UB."""
    assert shadow.real
    memory = shadow.real.view(part.operand)
    return part.lanes.read(memory if memory.size >= part.lanes.reach else np.zeros(part.lanes.reach, np.uint8))


def unset_marks(unset: Array, dtype: DType) -> Array:
    """Codes with every bit set for the uninitialised elements."""
    marks = np.zeros(unset.size, dtype.storage)
    marks[unset] = 2 ** min(dtype.bits, 64) - 1
    return marks
