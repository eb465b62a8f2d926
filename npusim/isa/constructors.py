"""Constructors for the rows that have no quirks on any chip."""

from npusim.errors import Location
from npusim.isa.lanes import Extent
from npusim.isa.operands import Operand
from npusim.isa.row import form_of
from npusim.isa.table import TABLE
from npusim.isa.vector import Scalar, VectorInstruction
from npusim.numerics.chains import Step

Sources = tuple[Operand, ...]


def Cast(dst: Operand, sources: Sources, extent: Extent, mode: str, where: Location | None = None) -> VectorInstruction:
    return VectorInstruction(form_of(TABLE["cast"], (dst, *sources), extent, (mode,), frozenset()), where=where)


def Routine(
    dst: Operand, sources: Sources, extent: Extent, steps: tuple[Step, ...], where: Location | None = None
) -> VectorInstruction:
    return VectorInstruction(form_of(TABLE["routine"], (dst, *sources), extent, (steps,), frozenset()), where=where)


def Elementwise(
    dst: Operand, sources: Sources, extent: Extent, op: str, scalar: complex = 0, where: Location | None = None
) -> VectorInstruction:
    form = form_of(TABLE[op], (dst, *sources), extent, (), frozenset())
    return VectorInstruction(form, Scalar(scalar, repr(scalar)) if form.row.has_scalar else None, where=where)
