"""Casts in place that overwrite elements which a later instruction still reads.

Once a core has run a Cast between two widths within one buffer, each byte of its UB records which such Cast wrote it.
Reading that byte as the Cast's source type, to convert it or to compute with it as a float, starts a trail. Other
reinterpretation is taken to be meant: as a third type, between types of one width, or as integers for their bits.
"""

from typing import NamedTuple

import numpy as np

from npusim.errors import Finding, Location
from npusim.isa import Access, Buffer, Instruction, VectorInstruction
from npusim.isa.instruction import UNSET
from npusim.isa.row import Part, each_lane
from npusim.machine.core import Core
from npusim.machine.trails import Trails, fill
from npusim.numerics import Array, DType

_MOST_WRITERS = 255  # their numbers are bytes


class _Writer(NamedTuple):
    src: DType
    dst: DType
    where: Location | None


def _resizes(instruction: VectorInstruction) -> bool:
    dst, *sources = instruction.form.parts
    return dst.role.dtype == "own" and bool(sources) and dst.operand.dtype.bits != sources[0].operand.dtype.bits


def casts_in_place(instruction: Instruction) -> bool:
    """Whether it converts between two widths, and the buffers of its result and its source share bytes."""
    if not (isinstance(instruction, VectorInstruction) and _resizes(instruction)):
        return False
    dst, src = (part.operand.memory for part in instruction.form.parts[:2])
    if not (isinstance(dst, Buffer) and isinstance(src, Buffer)):
        return False
    return dst.address < src.address + src.nbytes and src.address < dst.address + dst.nbytes


class InPlaceCasts:
    def __init__(self, trails: Trails, written_by: Core) -> None:
        self._trails, self._written_by = trails, written_by  # for each byte a writer's number, or 0
        self._writers: dict[_Writer, int] = {}

    def follow(self, instruction: Instruction) -> None:
        """Takes the place of `Trails.follow`."""
        misread = list(self._misread(instruction)) if isinstance(instruction, VectorInstruction) else []
        # The bytes themselves are good results, so they are marked only while this instruction reads them.
        for finding, part, places in misread:
            self._trails.trail(finding).view(part.operand)[places] = UNSET
        self._trails.follow(instruction)
        writes = [access for access in instruction.accesses() if access.writes and not access.operand.in_gm]
        for access in writes:
            fill(self._written_by.view(access.operand), access, 0)
        for finding, part, places in misread:
            kept = places[self._written_by.view(part.operand)[places] != 0]
            self._trails.trail(finding).view(part.operand)[kept] = 0
        if isinstance(instruction, VectorInstruction) and _resizes(instruction):
            self._record(instruction, writes[-1])

    def forget(self, buffer: Buffer) -> None:
        self._written_by.restore(buffer, [np.zeros(1, np.uint8)])

    def _record(self, cast: VectorInstruction, written: Access) -> None:
        dst, src = (part.operand.dtype for part in cast.form.parts[:2])
        number = self._writers.setdefault(_Writer(src, dst, cast.where), len(self._writers) + 1)
        if number <= _MOST_WRITERS:
            fill(self._written_by.view(written.operand), written, number)

    def _misread(self, reader: VectorInstruction) -> list[tuple[Finding, Part, Array]]:
        """Each fault, with the operand and the offsets of the bytes that it reads as the wrong type."""
        found = []
        converts = reader.form.parts[0].role.dtype == "own"
        for part in reader.form.parts:
            dtype = part.operand.dtype
            if part.role.access not in ("read", "update") or part.role.shape is not each_lane:
                continue
            numbers = self._written_by.view(part.operand)[: part.lanes.reach]
            if not (converts or dtype.is_float) or not np.count_nonzero(numbers):
                continue
            for writer, number in self._writers.items():
                if writer.src is dtype and (places := _within(np.flatnonzero(numbers == number), part)).size:
                    found.append((_warning(reader, part, writer), part, places))
        return found


def _within(places: Array, part: Part) -> Array:
    return places[np.searchsorted(part.lanes.spans.ravel(), places, "right") % 2 == 1]


def _warning(reader: VectorInstruction, part: Part, writer: _Writer) -> Finding:
    at = " at {written_at}" if writer.where else ""
    return Finding.of(
        "type-mismatch",
        f"{{instruction}} reads bytes of {{memory}} as {{read_as}}, but the Cast{at} has already overwritten them "
        "with {written_as}. That affects {total:,} of the results.",
        reader.where,
        writer.where,
        advice="Convert those elements before they are overwritten, or give the result a buffer of its own.",
        instruction=reader.name,
        memory=part.operand.memory.name,
        read_as=writer.src,
        written_as=writer.dst,
        written_at=writer.where,
        total=1,
    )
