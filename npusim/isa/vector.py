"""What vector instructions share: their forms, their overlap rules, and the loop over lanes."""

from collections.abc import Iterator, Sequence

import numpy as np

from npusim.chips import REPEAT_BYTES, Chip
from npusim.errors import Finding
from npusim.isa.banks import conflict_cycles
from npusim.isa.instruction import Core, Instruction, Pipe, elements_per_block
from npusim.isa.lanes import (
    MOST_FOLLOWED,
    MOST_REPEATS,
    Extent,
    Lanes,
    Repeats,
    enabled_in_repeat,
    lanes_of,
    per_repeat,
    repeat_count,
)
from npusim.isa.operands import Access, Operand, round_up
from npusim.numerics import Array, DType


class VectorInstruction(Instruction, frozen=True):
    """Computes each enabled element of `dst` from the same element of each source."""

    dst: Operand
    sources: tuple[Operand, ...]
    extent: Extent

    def compute(self, core: Core, *inputs: Array) -> Array:
        raise NotImplementedError

    @property
    def pipe(self) -> Pipe:
        return "vector"

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.dst, *self.sources

    @property
    def types(self) -> tuple[DType, ...]:
        return tuple([operand.dtype for operand in self.operands])

    @property
    def repeats(self) -> int:
        return repeat_count(self._issued_extent(), per_repeat(*self.types))

    def lanes(self) -> tuple[Lanes, ...]:
        return lanes_of(self._issued_extent(), self.types)

    def _issued_extent(self) -> Extent:
        """The repeat count is an 8-bit field, and wraps."""
        extent = self.extent
        if isinstance(extent, Repeats) and not 0 <= extent.times <= MOST_REPEATS:
            return Repeats(extent.mask, extent.times & MOST_REPEATS, extent.strides, extent.counter)
        return extent

    def accesses(self) -> Sequence[Access]:
        written, *read = self.lanes()
        reads = [Access(source, False, lanes.spans) for source, lanes in zip(self.sources, read, strict=True)]
        return *reads, Access(self.dst, True, written.spans)

    def execute(self, core: Core) -> None:
        for written, *read in self._passes():
            inputs = [lanes.read(core.view(source)) for source, lanes in zip(self.sources, read, strict=True)]
            result = self.compute(core, *inputs)
            written.write(core.view(self.dst), result if inputs else np.repeat(result, written.size))

    def taint(self, shadow: Core) -> None:
        for written, *read in self._passes():
            dtype = self.dst.dtype
            marks = np.zeros(written.size, dtype.storage)
            for source, lanes in zip(self.sources, read, strict=True):
                if np.count_nonzero(unset := lanes.read(shadow.view(source))):
                    marks[unset != 0] = 2 ** min(dtype.bits, 64) - 1
            written.write(shadow.view(self.dst), marks)

    def _passes(self) -> list[tuple[Lanes, ...]]:
        """All the lanes at once, unless one repeat may read what another wrote."""
        lanes = self.lanes()
        if not lanes[0].size:
            return []
        if isinstance(self.extent, int) or not self._sources_near_dst():
            return [lanes]
        return [tuple(each.only_repeat(number) for each in lanes) for number in range(min(self.repeats, MOST_FOLLOWED))]

    def conflict_cycles(self, chip: Chip) -> float:
        addresses = tuple([operand.address() for operand in self.operands])
        return conflict_cycles(chip, self._issued_extent(), addresses, self.types)

    def faults(self, chip: Chip) -> Iterator[Finding]:
        if any(operand.in_gm for operand in self.operands):
            yield self.fault("unsupported", f"{self.name} works on UB only. Copy the GM tensor in first.")
            return
        yield from self.alignment_faults(*self.operands)
        if isinstance(self.extent, Repeats):
            yield from self._repeat_faults(self.extent)
        elif self.extent < 0:
            yield self.fault("out-of-bounds", f"{self.name} has the count {self.extent}, which wraps to a huge one.")
        if any(dtype.bits == 4 for dtype in self.types) and not self._takes_whole_bytes():
            yield self.fault(
                "misaligned",
                f"{self.name} must take four-bit elements in pairs, since two share a byte. Use an even count or mask.",
            )
        # An operand that leaves its buffer runs into others too, but its fault is that it is out of bounds.
        near = self._sources_near_dst()
        strays = near and any(each.operand.offset + each.reach > each.operand.limit for each in self.accesses())
        for position in [] if strays else near:
            if not self._may_overlap(position):
                source = self.operands[position]
                yield self.fault(
                    "overlap",
                    f"{self.name} writes {self.dst.memory.name} from UB address {self.dst.address():,} over its own "
                    f"source {source.memory.name} at {source.address():,}. Give the result a buffer of its own.",
                )

    def _repeat_faults(self, repeats: Repeats) -> Iterator[Finding]:
        if not repeats.counter and repeats.times != repeat_count(self._issued_extent(), 1):
            full, rest = divmod(repeats.times, MOST_REPEATS)
            yield self.fault(
                "repeat-limit",
                f"{self.name} asks for {repeats.times:,} repeats, but the field holds 0 to 255, so the device runs "
                f"{repeats.times & MOST_REPEATS}. Split it into {full} x 255 and {rest} repeats, "
                "or use the count form.",
            )
        most_block_stride = 255 if len(self.sources) > 1 else 65535
        if not all(0 <= block <= most_block_stride and 0 <= repeat <= 255 for block, repeat in repeats.strides):
            yield self.fault(
                "unsupported",
                f"{self.name} takes block strides from 0 to {most_block_stride:,} and repeat strides from 0 to 255.",
            )
        elif repeats.strides[0].block == 0 and self._writes_one_block_twice(repeats):
            yield self.fault("overlap", f"{self.name} has a destination block stride of 0, which is undefined. Use 1.")
        if isinstance(repeats.mask, tuple) and repeats.mask[1] and per_repeat(*self.types) <= 64:
            yield self.fault(
                "portability",
                f"{self.name} sets the second mask word, which the manual forbids for elements of 32 bits or more. "
                "It is ignored; make it 0.",
            )

    def _writes_one_block_twice(self, repeats: Repeats) -> bool:
        enabled = enabled_in_repeat(repeats.mask, per_repeat(*self.types))
        return np.unique(enabled // elements_per_block(self.dst.dtype)).size > 1

    def _takes_whole_bytes(self) -> bool:
        mask = self.extent if isinstance(self.extent, int) else self.extent.mask
        if isinstance(mask, int):
            return mask % 2 == 0
        return all((word ^ word >> 1) & 0x5555555555555555 == 0 for word in mask)

    def _sources_near_dst(self) -> list[int]:
        """The positions of the sources whose range meets the destination's."""
        ranges = [
            (operand.address(), operand.address() + int(lanes.spans[-1, 1]))
            for operand, lanes in zip(self.operands, self.lanes(), strict=True)
            if lanes.size
        ]
        return [i for i, (start, stop) in enumerate(ranges) if i and start < ranges[0][1] and ranges[0][0] < stop]

    def accumulates_into(self, position: int) -> bool:
        return False

    def _may_overlap(self, position: int) -> bool:
        dst, src = self.dst, self.operands[position]
        widens = dst.dtype.bits > src.dtype.bits
        if isinstance(self.extent, int):
            if dst.address() == src.address():
                return not widens
            lower = min(dst, src, key=Operand.address)
            clear_of_source = src.address() >= round_up(dst.address() + src.dtype.nbytes(self.extent))
            return (widens and clear_of_source) or lower.dtype.nbytes(self.extent) <= REPEAT_BYTES
        earlier: set[int] = set()
        for lanes in self._passes():
            written, read = _bytes(dst, lanes[0]), _bytes(src, lanes[position])
            in_place = written == read or (not widens and written <= read and min(written) == min(read))
            if (written & read and not in_place) or (earlier & read and not self.accumulates_into(position)):
                return False
            earlier |= written
        return True


def _bytes(operand: Operand, lanes: Lanes) -> set[int]:
    assert lanes.indices is not None
    firsts = operand.address() + lanes.indices * operand.dtype.bits // 8
    return set((firsts[:, None] + np.arange(operand.dtype.sizeof())).ravel().tolist())
