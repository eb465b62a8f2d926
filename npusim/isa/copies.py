"""DMA: plain, strided and padded copies. All lengths and gaps here are in bytes."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from npusim.chips import BLOCK_BYTES, REPEAT_BYTES, Chip, products_where
from npusim.errors import Finding
from npusim.isa.instruction import POISON, UNSET, Core, Cores, Instruction, Pipe, alignment_faults, offered_by
from npusim.isa.operands import Access, Operand, round_up, spans_of
from npusim.numerics import Array, DType, ceil_div, encode_scalar, pack
from npusim.numerics.arithmetic import calculate

Atomic = Literal["add", "max", "min"] | None  # how a store combines with what GM holds
MOST_BURSTS = 4095
_MOST_BLOCKS = 65535


def atomic_faults(chip: Chip, atomic: Atomic, dtype: DType | None) -> Iterator[Finding]:
    """Without a type, it is enough that the chip has the operation. The findings have no location yet."""

    def has_it(chip: Chip) -> bool:
        types = chip.atomics.get(atomic, "").split() if atomic else []
        return dtype.name in types if dtype else bool(types)

    if atomic and not has_it(chip):
        takes = ", ".join(chip.atomics.get(atomic, "").split())
        problem = (
            "Atomic {atomic} on {chip} takes {takes}, but not {dtype}." if takes else "{chip} has no atomic {atomic}."
        )
        advice = offered_by(products_where(has_it))
        yield Finding.of("unsupported", problem, advice=advice, atomic=atomic, chip=chip.name, takes=takes, dtype=dtype)


class Padding(NamedTuple):
    """Elements put around each burst that is read into UB. Without a value they are arbitrary."""

    left: int = 0
    right: int = 0
    value: complex | None = None


class Copy(Instruction, frozen=True):
    """DataCopy: `bursts` runs of `length` bytes, cut to whole blocks. A gap lies between two runs."""

    dst: Operand
    src: Operand
    length: int
    bursts: int = 1
    src_gap: int = 0
    dst_gap: int = 0
    atomic: Atomic = None

    @property
    def name(self) -> str:
        return "DataCopy"

    @property
    def pipe(self) -> Pipe:
        return "mte2" if self.src.in_gm else "mte3" if self.dst.in_gm else "vector"

    @property
    def issued_bursts(self) -> int:
        return self.bursts & MOST_BURSTS  # a 12-bit field

    @property
    def burst_bytes(self) -> int:
        return max(self.length, 0) // BLOCK_BYTES * BLOCK_BYTES

    @property
    def src_pitch(self) -> int:
        return self.burst_bytes + self.src_gap

    @property
    def dst_pitch(self) -> int:
        return self.burst_bytes + self.dst_gap

    def accesses(self) -> Sequence[Access]:
        length, bursts = self.burst_bytes, self.issued_bursts
        src_pitch, dst_pitch = (0, 0) if bursts == 1 else (self.src_pitch, self.dst_pitch)
        return (
            Access(self.src, False, spans_of(length, bursts, src_pitch)),
            Access(self.dst, True, spans_of(length, bursts, dst_pitch)),
        )

    def _rows(self, memory: Array, length: int, pitch: int) -> Array:
        if self.issued_bursts == 1:
            return memory[None, :length]
        # as_strided checks nothing, so make sure that the last burst is there.
        assert pitch >= 0 and (self.issued_bursts - 1) * pitch + length <= memory.size
        return as_strided(memory, (self.issued_bursts, length), (pitch, 1))

    def execute(self, core: Core) -> None:
        length = self.burst_bytes
        if self.bursts == 1 and not self.atomic:
            core.view(self.dst)[:length] = core.view(self.src)[:length]
        elif length > 0 and self.issued_bursts > 0:
            data = self._rows(core.view(self.src), length, self.src_pitch)
            target = self._rows(core.view(self.dst), length, self.dst_pitch)
            if self.atomic:
                dtype = self.dst.dtype
                operands = (rows.flatten().view(dtype.storage) for rows in (target, data))
                data = calculate(self.atomic, dtype, *operands).view(np.uint8).reshape(data.shape)
            target[...] = data

    @property
    def runs_in_lockstep(self) -> bool:
        return not self.atomic

    def execute_in_lockstep(self, cores: Cores) -> None:
        if self.burst_bytes and self.issued_bursts:
            bursts = self._bursts_of(cores.views(self.src), self.src_pitch)
            self._bursts_of(cores.views(self.dst), self.dst_pitch)[...] = bursts

    def _bursts_of(self, views: Array, pitch: int) -> Array:
        if self.issued_bursts == 1:
            return views[:, : self.burst_bytes]
        assert pitch >= 0 and (self.issued_bursts - 1) * pitch + self.burst_bytes <= views.shape[1]
        return as_strided(views, (len(views), self.issued_bursts, self.burst_bytes), (views.strides[0], pitch, 1))

    def taint(self, shadow: Core) -> None:
        if self.dst.in_gm:
            return
        if not self.src.in_gm:
            self.execute(shadow)
        elif self.bursts == 1:
            shadow.view(self.dst)[: self.burst_bytes] = 0
        else:
            super().taint(shadow)

    def cycles(self, chip: Chip) -> float:
        repeats = self.issued_bursts * ceil_div(self.burst_bytes, REPEAT_BYTES)
        return chip.vector_cycles("copy", self.dst.dtype, repeats)

    def faults(self, chip: Chip) -> Iterator[Finding]:
        yield from self._operand_faults(chip)
        if self.pipe == "vector" and not chip.ub_to_ub_copy:
            problem = "{chip} cannot copy within UB."
            yield self.fault("unsupported", problem, advice="Add 0 with {adds} instead.", chip=chip.name)
        most = _MOST_BLOCKS * BLOCK_BYTES
        yield from self._range_faults(("length", self.length, 0, most + BLOCK_BYTES - 1))
        if self.issued_bursts > 1:
            yield from self._range_faults(
                ("source gap", self.src_gap, 0, most), ("destination gap", self.dst_gap, 0, most)
            )
            yield from self._gap_faults(self.src_gap, self.dst_gap)
        for operand in (self.src, self.dst):
            size = operand.dtype.sizeof()
            if operand.in_gm and any(part % size for part in (operand.offset, *operand.steps, operand.core_step)):
                problem, advice = "DataCopy starts inside an element of {memory}.", "Use a multiple of {nbytes} bytes."
                yield self.fault("misaligned", problem, advice=advice, memory=operand.memory.name, nbytes=size)
        if self.length > self.burst_bytes:
            asked, moved = (size * 8 // self.src.dtype.bits for size in (self.length, self.burst_bytes))
            advice = "Use {data_copy_pad}" if chip.can_pad(self.src.dtype) else "Round the count up"
            yield self.fault(
                "dropped-tail",
                "DataCopy moves whole 32-byte blocks, so it moves {moved:,} of these {asked:,} {dtype} elements and "
                "drops the last {dropped}.",
                advice=f"{advice} to move them all.",
                moved=moved,
                asked=asked,
                dtype=self.src.dtype,
                dropped=asked - moved,
            )

    def _operand_faults(self, chip: Chip) -> Iterator[Finding]:
        if self.src.in_gm and self.dst.in_gm:
            yield self.fault("unsupported", "{instruction} cannot go from GM to GM.", advice="Copy through UB.")
        if self.src.dtype is not self.dst.dtype:
            problem = "{instruction} never converts, but goes from {src} to {dst}."
            yield self.fault("unsupported", problem, advice="Use a Cast.", src=self.src.dtype, dst=self.dst.dtype)
        dtype = self.dst.dtype
        if refused := list(atomic_faults(chip, self.atomic, dtype)):
            yield refused[0].at(self.where)
        elif self.atomic and (dtype.part or dtype.bits == 4 or self.burst_bytes % dtype.sizeof()):
            problem = (
                "An atomic {instruction} takes whole real elements of 8 bits or more, which these {dtype} are not."
            )
            yield self.fault("unsupported", problem, dtype=dtype)
        if not 0 <= self.bursts <= MOST_BURSTS:
            problem = "{instruction} takes 0 to {most:,} bursts, not {asked:,}."
            yield self.fault("repeat-limit", problem, advice="Split the copy.", most=MOST_BURSTS, asked=self.bursts)
        yield from alignment_faults(self.name, (self.src, self.dst), self.where)

    def _range_faults(self, *fields: tuple[str, int, int, int]) -> Iterator[Finding]:
        for name, value, least, most in fields:
            if not least <= value <= most:
                problem = "The {field} of this {instruction} is {value:,} bytes; it must be from {least:,} to {most:,}."
                yield self.fault("unsupported", problem, field=name, value=value, least=least, most=most)

    def _gap_faults(self, *gaps: int) -> Iterator[Finding]:
        if any(gap % BLOCK_BYTES for gap in gaps):
            yield self.fault("misaligned", "This {instruction}'s gap must be a multiple of 32 bytes.")


class CopyPad(Copy, frozen=True):
    """DataCopyPad: bursts of any length. In UB each starts on a block, unless `compact` packs them."""

    padding: Padding = Padding()
    compact: bool = False

    @property
    def name(self) -> str:
        return "DataCopyPad"

    @property
    def burst_bytes(self) -> int:
        return max(self.length, 0)

    @property
    def src_pitch(self) -> int:
        return self.length + self.src_gap if self.src.in_gm else self._ub_pitch(self.src_gap)

    @property
    def dst_pitch(self) -> int:
        return self.length + self.dst_gap if self.dst.in_gm else self._ub_pitch(self.dst_gap)

    @property
    def runs_in_lockstep(self) -> bool:
        """The filler after a burst is left out, since a trusted program does not depend on it."""
        return not self.atomic and self.padding == Padding()

    def _ub_pitch(self, gap: int) -> int:
        return self.length if self.compact else self._row()[2] + gap

    def _row(self) -> tuple[int, int, int]:
        """Where the data starts and stops in a row of UB, and where the row stops. Compact data is one row."""
        if self.compact:
            return 0, self.issued_bursts * self.length, round_up(self.issued_bursts * self.length)
        left, right = (self.dst.dtype.nbytes(count) for count in self.padding[:2])
        return left, left + self.length, round_up(left + self.length + right)

    def _ub_rows(self, core: Core) -> Array:
        view, width = core.view(self.dst), self._row()[2]
        return view[None, :width] if self.compact else self._rows(view, width, self.dst_pitch)

    def _is_padded_load(self) -> bool:
        if self.length % BLOCK_BYTES == 0 and not (self.padding.left or self.padding.right or self.compact):
            return False
        return self.src.in_gm and self.length > 0 and self.issued_bursts > 0 and self._row()[2] > self.length

    def accesses(self) -> Sequence[Access]:
        read, written = super().accesses()
        if self._is_padded_load():
            rows = 1 if self.compact else self.issued_bursts
            written = Access(self.dst, True, spans_of(self._row()[2], rows, self.dst_pitch))
        return read, written

    def _padding_value(self, chip: Chip) -> complex | None:
        """Without any padding, only the extended DataCopyPad puts the value in the filler."""
        return self.padding.value if any(self.padding[:2]) or chip.extended_copy_pad else None

    def execute(self, core: Core) -> None:
        if not self._is_padded_load():
            return super().execute(core)
        start, stop, width = self._row()
        rows, dtype = self._ub_rows(core), self.dst.dtype
        data = self._rows(core.view(self.src), self.length, self.src_pitch).reshape(len(rows), -1)
        if (value := self._padding_value(core.chip)) is not None:
            rows[...] = pack(np.repeat(encode_scalar(value, dtype), width * 8 // dtype.bits), dtype)
        elif any(self.padding[:2]):
            rows[...] = POISON
        else:
            rows[:, stop:] = np.tile(data[:, : dtype.sizeof()], BLOCK_BYTES)[:, : width - stop]
        rows[:, start:stop] = data

    def taint(self, shadow: Core) -> None:
        if not self._is_padded_load():
            return super().taint(shadow)
        start, stop, _ = self._row()
        rows = self._ub_rows(shadow)
        rows[...] = UNSET if self._padding_value(shadow.chip) is None else 0
        rows[:, start:stop] = 0

    def faults(self, chip: Chip) -> Iterator[Finding]:
        dtype, loads = self.src.dtype, self.src.in_gm
        if not chip.can_pad(dtype):
            others = offered_by(products_where(lambda other: other.can_pad(dtype)))
            problem, advice = "{chip} has no DataCopyPad for {dtype}.", "Copy whole 32-byte blocks with DataCopy."
            yield self.fault("unsupported", problem, advice=f"{advice} {others}", chip=chip.name, dtype=dtype)
        if self.pipe == "vector":
            yield self.fault("unsupported", "DataCopyPad goes between GM and UB.", advice="Use DataCopy within UB.")
        if self.compact and not chip.extended_copy_pad:
            yield self.fault("unsupported", "{chip} has no compact mode.", advice="Leave it out.", chip=chip.name)
        yield from self._operand_faults(chip)
        yield from self._range_faults(("length", self.length, 0, 2**21 - 1))
        if self.length % dtype.sizeof():
            problem = "DataCopyPad's length is in bytes, and {length:,} is not a whole number of {dtype} elements."
            yield self.fault("misaligned", problem, length=self.length, dtype=dtype)
        if self.issued_bursts > 1:
            gm_gap, ub_gap = (self.src_gap, self.dst_gap) if loads else (self.dst_gap, self.src_gap)
            least_gap = -self.length if loads else 0
            gm_gaps = (least_gap, 2**40 - 1) if chip.extended_copy_pad else (0, 2**32 - 1)
            most_blocks = _MOST_BLOCKS if chip.extended_copy_pad else 2**32 - 1
            yield from self._range_faults(
                ("GM gap", gm_gap, *gm_gaps), ("UB gap", ub_gap, 0, most_blocks * BLOCK_BYTES)
            )
            yield from self._gap_faults(ub_gap)
        most_padding = BLOCK_BYTES if loads else 0
        for side, count in (("left", self.padding.left), ("right", self.padding.right)):
            yield from self._range_faults((f"{side} padding", dtype.nbytes(count), 0, most_padding))
        if dtype.bits == 64 and self.padding.value:
            problem = "DataCopyPad pads {dtype} with 0 only, not {value}."
            yield self.fault("unsupported", problem, dtype=dtype, value=self.padding.value)
