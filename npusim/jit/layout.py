"""The buffers of one block's UB, and whether they fit."""

from npusim.errors import Finding, Location
from npusim.isa import Buffer, Operand, round_up
from npusim.isa.instruction import elements_per_block
from npusim.isa.operands import ub_overflow
from npusim.jit.source import caller, unused_name
from npusim.machine import Core
from npusim.numerics import DType
from npusim.numerics.formats import uint8

# Past either of these, a block that has overflowed stops at once.
_MOST_TIMES_UB = 64
_MOST_OUTSIDE = 64


class Layout:
    """An overflow is reported when the block ends, so that the finding can count every buffer."""

    def __init__(self, core: Core, taken: set[str], names: dict[tuple[str, int, int], str]) -> None:
        self._core, self._taken, self._names = core, taken, names
        self.top = 0
        self.types: dict[Buffer, DType | None] = {}  # what each was first used as
        self._outside: dict[Buffer, Location] = {}

    def allocate(self, name: str, nbytes: int, dtype: DType | None = None) -> Buffer:
        """The next free bytes."""
        buffer = self.place(name, self.top, nbytes, dtype)
        self.top += buffer.nbytes
        return buffer

    def place(self, name: str, address: int, nbytes: int, dtype: DType | None = None) -> Buffer:
        key = name, address, round_up(nbytes)
        if key not in self._names:
            self._names[key] = unused_name(name, self._taken)
        buffer = Buffer(self._names[key], *key[1:])
        self.types.setdefault(buffer, dtype)
        if (end := address + buffer.nbytes) > self._core.chip.ub_bytes:
            self._outside.setdefault(buffer, caller())
            is_hopeless = end > _MOST_TIMES_UB * self._core.chip.ub_bytes or len(self._outside) > _MOST_OUTSIDE
            if is_hopeless and (
                overflow := self.overflow("Use fewer or smaller buffers; any later ones are not counted.")
            ):
                self._core.ledger.report(overflow, fatal=True)
            self._core.memory_of(Operand(buffer, uint8))  # grows this UB, so that the block can run to its end
        return buffer

    def used_as(self, buffer: Buffer, dtype: DType) -> None:
        self.types[buffer] = self.types[buffer] or dtype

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
