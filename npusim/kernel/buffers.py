"""Automatic buffers: each expression owns one for each set of the loops around it, as in the vendor's compiler.

A value is usually dead when its expression comes round again, though a variable may still name it. So its buffer
is simply reused, and the old bytes are put aside. If the value does turn out to be read later, it is brought back
into a spare buffer, by a copy that is put into the program where the reuse began. That is what a compiler does for
a value that is carried round a loop.
"""

import weakref
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from npusim.chips import Chip
from npusim.errors import Location
from npusim.isa import Buffer, Copy, Instruction, Operand, round_up, vector_instruction
from npusim.kernel.block import Block
from npusim.numerics import Array, DType
from npusim.numerics.formats import int16, uint8


@dataclass(eq=False)
class Expression:
    """A place in the kernel's code that makes a value. The front end passes the same object each time it runs."""

    name: str
    where: Location


@dataclass(eq=False)
class _Storage:
    """One automatic buffer, and the value that is in it."""

    buffer: Buffer
    latest_claim: "weakref.ref[Claim] | None" = None
    last_use: int = -1  # a position in the block's instructions

    @property
    def live_claim(self) -> "Claim | None":
        """None once the kernel can no longer name the value."""
        return self.latest_claim() if self.latest_claim else None


class _Eviction(NamedTuple):
    """What a buffer held just before the instruction at `position`."""

    position: int
    contents: list[Array]


class Claim:
    """One value's hold on a buffer."""

    def __init__(self, buffers: "AutomaticBuffers", storage: _Storage) -> None:
        self._buffers, self.storage = buffers, storage
        self.eviction: _Eviction | None = None

    def use(self) -> Buffer:
        """The value's buffer, for the next instruction only. After an eviction, call `bring_back` first."""
        self.storage.last_use = len(self._buffers.block.instructions)
        return self.storage.buffer

    def bring_back(self, where: Location) -> None:
        assert self.eviction
        self._buffers.restore(self, self.eviction, where)

    def peek(self) -> Array:
        """Its bytes, for showing. This is no use of it."""
        contents = self.eviction.contents if self.eviction else self._buffers.block.core.saved(self.storage.buffer)
        return contents[0]


class AutomaticBuffers:
    """A block that has any also gets its flags placed, unless it is told otherwise."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self._owned: dict[Hashable, list[_Storage]] = {}  # by each expression, one for each slot
        self._spares: dict[int, list[_Storage]] = defaultdict(list)  # by size
        if block.inserts_flags is None:
            block.inserts_flags = True

    def claim(self, expression: Expression, count: int, dtype: DType, role: Hashable = None) -> Claim:
        """Room for a value of `count` elements. `role` tells apart the values that one expression makes."""
        slot, slots = 0, 1
        copy_of_code = []
        for loop in self.block.loops:
            slot, slots = slot * loop.slots + loop.slot, slots * loop.slots
            if loop.written_out:
                copy_of_code.append(loop.iteration)
        nbytes = round_up(dtype.nbytes(count))
        key = expression, slots, nbytes, dtype, role, *copy_of_code
        if key not in self._owned:
            self._owned[key] = self._shared(nbytes, slots, slot) or self._allocated(expression, nbytes, dtype, slots)
        claim = Claim(self, self._owned[key][slot])
        self._take_over(claim, len(self.block.instructions))
        return claim

    def _allocated(self, expression: Expression, nbytes: int, dtype: DType, slots: int) -> list[_Storage]:
        names = [expression.name] if slots == 1 else (f"{expression.name}_{slot}" for slot in range(slots))
        return [_Storage(self.block.layout.allocate(name, nbytes, dtype, expression.where)) for name in names]

    def _shared(self, nbytes: int, slots: int, slot: int) -> list[_Storage] | None:
        """With `reuse_alloc`, once UB is full: the buffers of the expression whose value is likeliest to be dead."""
        block = self.block
        if not block.options.reuse_alloc or block.layout.top + slots * nbytes <= block.chip.ub_bytes:
            return None
        now = len(block.instructions)
        fitting = [each for each in self._owned.values() if len(each) == slots and each[0].buffer.nbytes >= nbytes]
        idle = [each for each in fitting if each[slot].last_use < now]
        return min(idle, key=lambda each: (each[slot].live_claim is not None, each[slot].last_use), default=None)

    def _take_over(self, claim: Claim, position: int) -> None:
        storage = claim.storage
        if previous := storage.live_claim:
            previous.eviction = _Eviction(position, self.block.core.saved(storage.buffer))
        storage.latest_claim, storage.last_use = weakref.ref(claim), len(self.block.instructions)

    def restore(self, claim: Claim, eviction: _Eviction, where: Location) -> None:
        old, layout = claim.storage.buffer, self.block.layout
        spares = self._spares[old.nbytes]
        spare = next((each for each in spares if each.last_use < eviction.position), None)
        if spare is None:
            spare = _Storage(layout.allocate(f"{old.name}_kept", old.nbytes, layout.types[old], where))
            spares.append(spare)
        claim.storage, claim.eviction = spare, None
        self._take_over(claim, eviction.position)
        self.block.core.restore(spare.buffer, eviction.contents)
        self.block.inserted[eviction.position].insert(0, _move(self.block.chip, spare.buffer, old, where))


def _move(chip: Chip, dst: Buffer, src: Buffer, where: Location) -> Instruction:
    if chip.ub_to_ub_copy:
        return Copy(Operand(dst, uint8), Operand(src, uint8), src.nbytes, where=where)
    operands = Operand(dst, int16), Operand(src, int16)
    return vector_instruction(chip, "adds", *operands, extent=src.nbytes // 2, where=where)
