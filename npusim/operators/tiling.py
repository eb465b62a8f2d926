"""How the operator splits a flat tensor over cores, and each core's share over UB."""

from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

from npusim.chips import Chip
from npusim.errors import UsageError
from npusim.isa import Buffer, Operand, Tensor, round_up
from npusim.isa.instruction import elements_per_block
from npusim.isa.operands import ub_overflow
from npusim.machine import Ledger
from npusim.numerics import ceil_div
from npusim.numerics.formats import float64
from npusim.operators.links import Plan
from npusim.runtime import Tiling

BYTES_WORTH_A_CORE = 4096
_MOST_OVERFLOW_BYTES = 1 << 25  # past this, an overflow of UB is not simulated even if it is allowed


class Share(NamedTuple):
    """Cores that each take `elements` in a row, the first of them from `start`."""

    cores: range
    start: int
    elements: int

    def operand(self, tensor: Tensor, element: int) -> Operand:
        """That element of each core's part."""
        core_stride = self.elements if len(self.cores) > 1 else 0
        offset = tensor.dtype.nbytes(self.start - self.cores.start * core_stride + element)
        return Operand(tensor, tensor.dtype, offset, core_step=tensor.dtype.nbytes(core_stride))


class Buffers(NamedTuple):
    """UB's buffers. A cast that changes no bit has no outputs: it stores from its inputs."""

    inputs: list[Buffer]
    outputs: list[Buffer]
    temporaries: list[Buffer]

    @property
    def all(self) -> list[Buffer]:
        return self.inputs + self.outputs + self.temporaries

    @property
    def nbytes(self) -> int:
        return sum(buffer.nbytes for buffer in self.all)


@dataclass(frozen=True)
class Split:
    elements: int  # with the padding that is converted too
    exact_copies: bool  # with DataCopyPad, or else in whole blocks
    shares: list[Share]
    tile: int
    buffers: Buffers

    def summary(self) -> Tiling | None:
        if not self.shares:
            return None
        most, last = self.shares[0].elements, self.shares[-1].elements
        (tiles, rest), (last_tiles, last_rest) = (divmod(count - 1, self.tile) for count in (most, last))
        return Tiling(
            cores=self.shares[-1].cores.stop,
            tile=self.tile,
            buffers=len(self.buffers.inputs),
            core_elements=most,
            tiles=tiles + 1,
            last_tile=rest + 1,
            last_core_tiles=last_tiles + 1,
            last_core_last_tile=last_rest + 1,
            ub_bytes=self.buffers.nbytes,
        )


class Tiler:
    """The stock operator's choices for a plan, any of which the user may replace."""

    def __init__(self, chip: Chip, plan: Plan, buffers: int | None = None) -> None:
        self.chip, self.plan = chip, plan
        self.buffers = checked_buffers(chip, min(2, chip.event_ids) if buffers is None else buffers)
        self.exact_copies = chip.can_pad(plan.src, plan.dst)
        self._links = plan.vector_links(chip)
        self._types = [plan.src, *(step.dst for step in plan.steps)]
        self._block = max(map(elements_per_block, self._types))
        # The smallest run of elements that shares no byte with its neighbours, or no block where copies are whole.
        self.granule = max(1, self._block // 32) if self.exact_copies else self._block
        # Intermediates alternate between two buffers.
        between = [link.dst.bits for link in self._links[:-1]]
        self._temporary_bits = [max(between[side::2]) for side in range(min(2, len(between)))]

    def split(
        self, elements: int, cores: int | None = None, tile: int | None = None, ledger: Ledger | None = None
    ) -> Split:
        """Raises if the buffers do not fit UB, unless the ledger allows that."""
        chip = self.chip
        if cores is not None:
            cores = checked_cores(chip, cores)
        tile = self.stock_tile() if tile is None else round_up(positive("tile", tile), self.granule)
        placed = self.buffers_for(tile)
        if overflow := ub_overflow(placed.all, chip, self._advice()):
            (ledger or Ledger()).report(overflow, fatal=placed.nbytes > _MOST_OVERFLOW_BYTES)
        if self.plan.engine == "aicore":
            elements = round_up(elements, self.granule)
        return Split(elements, self.exact_copies, self._shares(elements, cores) if elements else [], tile, placed)

    def _advice(self) -> str:
        tile = self.largest_tile()
        return f"With buffers={self.buffers}, the largest tile that fits is {tile:,} elements." if tile else ""

    def buffers_for(self, tile: int) -> Buffers:
        placed, address = Buffers([], [], []), 0
        kinds = (
            ("in", [self.plan.src.bits] * self.buffers),
            ("out", [self.plan.dst.bits] * self.buffers if self._links else []),
            ("temp", self._temporary_bits),
        )
        for buffers, (name, widths) in zip(placed, kinds, strict=True):
            for index, bits in enumerate(widths):
                buffers.append(Buffer(f"{name}{index}", address, round_up(ceil_div(tile * bits, 8))))
                address += buffers[-1].nbytes
        return placed

    def largest_tile(self) -> int:
        """In whole blocks of every buffer; 0 if not even one fits."""
        return self.chip.ub_bytes // self.buffers_for(self._block).nbytes * self._block

    def stock_tile(self) -> int:
        if not self.chip.stock_tiles_by_source:
            return max(self.granule, self.largest_tile())
        src, dst = self.plan.src, self.plan.dst
        # The vendor's kernel families each hold back some of UB, and budget for their own scratch.
        if self._temporary_bits:
            reserved, scratch_bits = 160, 2 * sum(self._temporary_bits)
        elif dst.kind == "bool" and src is not dst:
            reserved, scratch_bits = 192, 10
        elif dst is float64 and src is not dst:
            reserved, scratch_bits = 128 + 32768, 0
        else:
            reserved, scratch_bits = 128, 0
        capacity = 8 * (self.chip.ub_bytes - reserved) // (self.buffers * (src.bits + dst.bits) + scratch_bits)
        register = 2048 // src.bits
        return max(self.granule, min(capacity // register * register, self.largest_tile()))

    def _shares(self, elements: int, cores: int | None) -> list[Share]:
        chip = self.chip
        bits = self.plan.src.bits if chip.stock_tiles_by_source else max(dtype.bits for dtype in self._types)
        cores = cores or min(chip.cores, ceil_div(elements * bits, 8 * BYTES_WORTH_A_CORE))
        if chip.stock_tiles_by_source:
            each = round_up(ceil_div(elements, cores), max(8, self.granule))
            sizes = [(each, (elements - 1) // each)]
        else:
            blocks = ceil_div(elements, self._block)
            cores = min(cores, blocks)
            each, extra = divmod(blocks, cores)
            sizes = [((each + 1) * self._block, extra), (each * self._block, cores - extra - 1)]
        remainder = elements - sum(size * count for size, count in sizes)
        size, count = sizes[-1]
        sizes[-1:] = [(size, count + 1)] if remainder == size else [(size, count), (remainder, 1)]
        shares, core, start = [], 0, 0
        for size, count in sizes:
            if count:
                shares.append(Share(range(core, core + count), start, size))
            core, start = core + count, start + size * count
        return shares


def checked_cores(chip: Chip, cores: object) -> int:
    return positive("cores", cores, chip.cores, f"{chip.name} has {chip.cores}; --set cores=N models a larger chip")


def checked_buffers(chip: Chip, buffers: object) -> int:
    why = f"{chip.name} has {chip.event_ids} event ids, and each buffer needs one"
    return positive("buffers", buffers, chip.event_ids, why)


def positive(name: str, value: object, most: int | None = None, why: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise UsageError(f"{name} must be a whole number of at least 1, not {value!r}.")
    if most is not None and int(value) > most:
        raise UsageError(f"{name} can be at most {most}, not {value}: {why}.")
    return int(value)
