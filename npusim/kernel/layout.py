"""The buffers of one block's UB, and whether they fit."""

from collections.abc import Iterable

from npusim.errors import Finding, Location
from npusim.isa import Buffer, Operand, round_up
from npusim.isa.instruction import elements_per_block
from npusim.isa.operands import ub_overflow
from npusim.kernel.errors import NotModelledError
from npusim.machine import Core
from npusim.numerics import DType
from npusim.numerics.formats import uint8
from npusim.runtime.allocations import unused_name

# Past either of these, a block that has overflowed stops at once.
_MOST_TIMES_UB = 64
_MOST_OUTSIDE = 64


def ub_position(position: str) -> str:
    """Refuses a TPosition that is not in UB."""
    if position not in ("VECIN", "VECOUT", "VECCALC"):
        raise NotModelledError(f"npusim models UB only, not TPosition.{position}. Use VECIN, VECOUT or VECCALC.")
    return position


class BufferNames:
    """A buffer has the same name in every block of a launch, which no other buffer or tensor has."""

    def __init__(self, tensor_names: Iterable[str]) -> None:
        self._taken = set(tensor_names)
        self._buffers: dict[tuple[str, int, int], Buffer] = {}

    def buffer(self, wanted: str, address: int, nbytes: int) -> Buffer:
        key = wanted, address, nbytes
        if key not in self._buffers:
            self._buffers[key] = Buffer(unused_name(wanted, self._taken), address, nbytes)
        return self._buffers[key]


class Layout:
    """An overflow is reported when the block ends, so that the finding can count every buffer."""

    def __init__(self, core: Core, names: BufferNames) -> None:
        self._core, self._names = core, names
        self.top = 0
        self.types: dict[Buffer, DType | None] = {}  # what each was first used as
        self._outside: dict[Buffer, Location] = {}

    def allocate(self, name: str, nbytes: int, dtype: DType | None, where: Location) -> Buffer:
        """The next free bytes."""
        buffer = self.place(name, self.top, nbytes, dtype, where)
        self.top += buffer.nbytes
        return buffer

    def place(self, name: str, address: int, nbytes: int, dtype: DType | None, where: Location) -> Buffer:
        buffer = self._names.buffer(name, address, round_up(nbytes))
        self.types.setdefault(buffer, dtype)
        if (end := address + buffer.nbytes) > self._core.chip.ub_bytes:
            self._outside.setdefault(buffer, where)
            if end > _MOST_TIMES_UB * self._core.chip.ub_bytes or len(self._outside) > _MOST_OUTSIDE:
                overflow = self.overflow("Use fewer or smaller buffers; any later ones are not counted.")
                assert overflow is not None
                self._core.ledger.report(overflow, fatal=True)
            self._core.memory_of(Operand(buffer, uint8))  # grows this UB, so that the block can run to its end
        return buffer

    def used_as(self, buffer: Buffer, dtype: DType) -> None:
        if self.types[buffer] is None:
            self.types[buffer] = dtype

    def overflow(self, advice: str = "") -> Finding | None:
        """The finding, once."""
        where = next(iter(self._outside.values()), None)
        self._outside.clear()
        return ub_overflow(self.types, self._core.chip, advice or self._advice(), where) if where else None

    def _advice(self) -> str:
        if sum(buffer.nbytes for buffer in self.types) <= self._core.chip.ub_bytes:
            highest = max(self.types, key=lambda buffer: buffer.address + buffer.nbytes)
            return f"They would fit, but {highest.name} starts at {highest.address:,}. Move it down."
        typed = {buffer: dtype for buffer, dtype in self.types.items() if dtype}
        if not typed:
            return ""
        largest = max(typed, key=lambda buffer: buffer.nbytes)
        tile = largest.nbytes * 8 // typed[largest].bits
        total = max(buffer.address + buffer.nbytes for buffer in self.types)
        step = max(map(elements_per_block, typed.values()))
        fitting = tile * self._core.chip.ub_bytes // total // step * step
        if not fitting:
            return "Use fewer buffers."
        return f"The largest tile that fits is {fitting:,} elements, not {tile:,}, if every buffer shrinks with it."
