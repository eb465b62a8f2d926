"""The buffers of one block's UB, and whether they fit."""

from collections.abc import Iterable, Mapping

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
        self._moved: dict[Buffer, dict[int, Buffer]] = {}

    def buffer(self, wanted: str, address: int, nbytes: int) -> Buffer:
        key = wanted, address, nbytes
        if key not in self._buffers:
            self._buffers[key] = Buffer(unused_name(wanted, self._taken), address, nbytes)
        return self._buffers[key]

    def moved(self, buffer: Buffer, address: int) -> Buffer:
        """A buffer that no instruction will keep at its first address passes its name on."""
        places = self._moved.setdefault(buffer, {})
        if address not in places:
            places[address] = Buffer(
                unused_name(buffer.name, self._taken) if places else buffer.name, address, buffer.nbytes
            )
        return places[address]


class Layout:
    """An overflow is reported when the block ends, so that the finding can count every buffer."""

    def __init__(self, core: Core, names: BufferNames) -> None:
        self._core, self._names = core, names
        self.top = 0
        self.types: dict[Buffer, DType | None] = {}  # what each was first used as
        self._outside: dict[Buffer, Location] = {}
        self.is_provisional = False  # some buffers will yet be moved, so they may lie beyond UB meanwhile
        self.remark = ""  # added to the advice for an overflow

    @property
    def overflows(self) -> bool:
        return bool(self._outside) and not self.is_provisional

    def move(self, addresses: Mapping[Buffer, int], where: Mapping[Buffer, Location]) -> dict[Buffer, Buffer]:
        """Gives buffers their final addresses, and returns what each has become."""
        moved = {buffer: self._names.moved(buffer, address) for buffer, address in addresses.items()}
        self.types = {moved.get(buffer, buffer): dtype for buffer, dtype in self.types.items()}
        placed_at = {moved.get(buffer, buffer): line for buffer, line in {**self._outside, **where}.items()}
        most = self._core.chip.ub_bytes
        self._outside = {buffer: line for buffer, line in placed_at.items() if buffer.address + buffer.nbytes > most}
        self.is_provisional = False
        return moved

    def allocate(self, name: str, nbytes: int, dtype: DType | None, where: Location) -> Buffer:
        """The next free bytes."""
        buffer = self.place(name, round_up(self.top), nbytes, dtype, where)
        self.top = buffer.address + buffer.nbytes
        return buffer

    def place(self, name: str, address: int, nbytes: int, dtype: DType | None, where: Location) -> Buffer:
        buffer = self._names.buffer(name, address, round_up(nbytes))
        self.types.setdefault(buffer, dtype)
        if (end := address + buffer.nbytes) > self._core.chip.ub_bytes:
            self._outside.setdefault(buffer, where)
            are_too_many = len(self._outside) > _MOST_OUTSIDE and not self.is_provisional
            if end > _MOST_TIMES_UB * self._core.chip.ub_bytes or are_too_many:
                self.is_provisional = False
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
        if not self.overflows:
            return None
        where = next(iter(self._outside.values()))
        self._outside.clear()
        return ub_overflow(self.types, self._core.chip, f"{advice or self._advice()} {self.remark}".strip(), where)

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
