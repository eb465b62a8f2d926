"""Casts in place that overwrite elements which a later instruction still reads.

Once a core has run a Cast between two widths within one buffer, each byte of its UB records which such Cast wrote it.
Reading that byte as the Cast's source type, to convert it or to compute with it as a float, starts a trail. Other
reinterpretation is taken to be meant: as a third type, between types of one width, or as integers for their bits.
A vector function counts as one Cast, from the type that it loads to the type that it stores.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from npusim.errors import Finding, Location
from npusim.isa import Access, Buffer, Instruction, Operand, VectorFunction, VectorInstruction
from npusim.isa.instruction import UNSET
from npusim.isa.registers.casts import CAST
from npusim.isa.row import each_lane
from npusim.machine.core import Core
from npusim.machine.trails import Trails, fill
from npusim.numerics import Array, DType

_MOST_WRITERS = 255  # their numbers are bytes


class _Writer(NamedTuple):
    src: DType
    dst: DType
    where: Location | None


class _Uses(NamedTuple):
    """What an instruction reads as numbers of a type, and what it writes by a Cast between two widths."""

    reads: list[Access]
    writer: _Writer | None = None
    written: tuple[Access, ...] = ()


def _uses_of(instruction: Instruction) -> _Uses:
    if isinstance(instruction, VectorInstruction):
        return _uses_of_row(instruction)
    if isinstance(instruction, VectorFunction):
        return _uses_of_function(instruction)
    return _Uses([])


@lru_cache(maxsize=1024)
def _uses_of_row(instruction: VectorInstruction) -> _Uses:
    result, *sources = parts = instruction.form.parts
    converts = result.role.dtype == "own"
    reads = [
        Access(part.operand, False, part.lanes.spans)
        for part in parts
        if part.role.access in ("read", "update")
        and part.role.shape is each_lane
        and (converts or part.operand.dtype.is_float)
    ]
    if not (converts and sources) or result.operand.dtype.bits == sources[0].operand.dtype.bits:
        return _Uses(reads)
    writer = _Writer(sources[0].operand.dtype, result.operand.dtype, instruction.where)
    return _Uses(reads, writer, (Access(result.operand, True, result.lanes.spans),))


@lru_cache(maxsize=1024)
def _uses_of_function(function: VectorFunction) -> _Uses:
    """Loads and stores have only widths, so their types come from the steps that take or make their values."""
    loaded_at: dict[int, int] = {}  # for a value that has only been moved since, the position of its load
    cast_by: dict[int, _Writer] = {}  # likewise, the casts that made it
    types: dict[int, DType] = {}
    writer = None
    for position, step in enumerate(function.body.steps):
        operation, dtypes = step.kind.operation, step.kind.types
        loads = [loaded_at[value] for value in step.inputs if value in loaded_at]
        earlier = next((cast_by[value] for value in step.inputs if value in cast_by), None)
        if operation.access == "load":
            loaded_at |= dict.fromkeys(step.outputs, position)
        elif operation.access == "store":
            if earlier and earlier.src.bits != earlier.dst.bits:
                writer, types[position] = earlier, earlier.dst
        elif operation.flow == "moves":
            if loads:
                loaded_at |= dict.fromkeys(step.outputs, loads[0])
            if earlier:
                cast_by |= dict.fromkeys(step.outputs, earlier)
        elif operation is CAST:
            types |= dict.fromkeys(loads, dtypes[-1])
            src = earlier.src if earlier else dtypes[-1]
            cast_by[step.outputs[0]] = _Writer(src, dtypes[0], step.where or function.where)
        elif dtypes and dtypes[-1].is_float:
            types |= dict.fromkeys(loads, dtypes[-1])
    accesses = function.body.accesses_as(types)
    written = tuple(each for each in accesses if each.writes and writer and each.operand.dtype is writer.dst)
    return _Uses([each for each in accesses if not each.writes], writer, written)


def casts_in_place(instruction: Instruction) -> bool:
    """Whether it converts between two widths, and the buffers of its result and its source share bytes."""
    reads, writer, written = _uses_of(instruction)
    sources = [read.operand for read in reads if writer and read.operand.dtype is writer.src]
    return any(_share_bytes(source, result.operand) for source in sources for result in written)


def _share_bytes(one: Operand, other: Operand) -> bool:
    a, b = one.memory, other.memory
    if not (isinstance(a, Buffer) and isinstance(b, Buffer)):
        return False
    return a.address < b.address + b.nbytes and b.address < a.address + a.nbytes


class InPlaceCasts:
    """Call `before` and `after` around the step that moves an instruction's marks."""

    def __init__(self, trails: Trails, written_by: Core) -> None:
        self._trails, self._written_by = trails, written_by  # for each byte a writer's number, or 0
        self._writers: dict[_Writer, int] = {}
        self._misread: list[tuple[Finding, Operand, Array]] = []  # with the bytes that `before` marked

    def before(self, instruction: Instruction) -> None:
        """The bytes themselves are good results, so they are marked only while this instruction reads them."""
        self._misread = []
        for read in _uses_of(instruction).reads:
            numbers = self._written_by.view(read.operand)[: read.reach]
            if not np.count_nonzero(numbers):
                continue
            for writer, number in self._writers.items():
                if writer.src is read.operand.dtype and (places := _within(numbers == number, read)).size:
                    finding = _warning(instruction, read.operand, writer)
                    marks = self._trails.trail(finding).view(read.operand)
                    self._misread.append((finding, read.operand, places[marks[places] == 0]))
                    marks[places] = UNSET

    def after(self, instruction: Instruction) -> None:
        for access in instruction.accesses():
            if access.writes and not access.operand.in_gm:
                fill(self._written_by.view(access.operand), access, 0)
        for finding, operand, places in self._misread:
            kept = places[self._written_by.view(operand)[places] != 0]
            self._trails.trail(finding).view(operand)[kept] = 0
        _, writer, written = _uses_of(instruction)
        if writer and (number := self._writers.setdefault(writer, len(self._writers) + 1)) <= _MOST_WRITERS:
            for access in written:
                fill(self._written_by.view(access.operand), access, number)

    def forget(self, buffer: Buffer) -> None:
        self._written_by.restore(buffer, [np.zeros(1, np.uint8)])


def _within(is_chosen: Array, access: Access) -> Array:
    """The offsets of the chosen bytes that an access touches."""
    places = np.flatnonzero(is_chosen)
    return places[np.searchsorted(access.spans.ravel(), places, "right") % 2 == 1]


def _warning(reader: Instruction, operand: Operand, writer: _Writer) -> Finding:
    at = " at {written_at}" if writer.where else ""
    return Finding.of(
        "type-mismatch",
        f"{{instruction}} reads bytes of {{memory}} as {{read_as}}, but the Cast{at} has already overwritten them "
        "with {written_as}. That affects {total:,} of the results.",
        reader.where,
        writer.where,
        advice="Convert those elements before they are overwritten, or give the result a buffer of its own.",
        instruction=reader.name,
        memory=operand.memory.name,
        read_as=writer.src,
        written_as=writer.dst,
        written_at=writer.where,
        total=1,
    )
