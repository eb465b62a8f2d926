"""Automatic buffers: each expression owns one for each set of the loops around it, as in the vendor's compiler.

A value is usually dead when its expression comes round again, though a variable may still name it. So its buffer
is simply reused, and the old bytes are put aside. If the value does turn out to be read later, it is brought back
into a spare buffer, by a copy that is put into the program where the reuse began. That is what a compiler does for
a value that is carried round a loop.

With `reuse_alloc`, expressions share their buffers once the block has ended: see `sharing`.
"""

import weakref
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from npusim.chips import Chip
from npusim.errors import Location
from npusim.isa import Buffer, Copy, Instruction, Operand, round_up, vector_instruction
from npusim.kernel.block import Block
from npusim.kernel.sharing import Step, relocated, shared_addresses
from npusim.numerics import Array, DType
from npusim.numerics.formats import int16, uint8

_MOST_LINES_LISTED = 8


@dataclass(eq=False)
class Expression:
    """A place in the kernel's code that makes a value. The front end passes the same object each time it runs."""

    name: str
    where: Location


@dataclass(eq=False)
class _Storage:
    """One automatic buffer, and the value that is in it."""

    buffer: Buffer
    where: Location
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
        self.constant: Hashable = None  # what it was filled with, while that is known to be there

    def may_change(self) -> None:
        self.constant = None

    def use(self) -> Buffer:
        """The value's buffer, for the next instruction only. After an eviction, call `bring_back` first."""
        self.storage.last_use = len(self._buffers.block.instructions)
        return self.storage.buffer

    def successor(self) -> "Claim":
        """A new value in the same buffer, from the next instruction on. Take this one's operand first."""
        claim = Claim(self._buffers, self.storage)
        self._buffers.take_over(claim, len(self._buffers.block.instructions))
        return claim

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
        self._constants: dict[Hashable, Claim] = {}  # the latest of each expression that has made one
        self._claimed: dict[int, list[Buffer]] = defaultdict(list)  # by the position of the next instruction
        block.layout.is_provisional = bool(block.options.reuse_alloc)
        block.at_end.append(self._finish)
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
            self._owned[key] = self._allocated(expression, nbytes, dtype, slots)
        claim = Claim(self, self._owned[key][slot])
        self.take_over(claim, len(self.block.instructions))
        return claim

    def constant(self, expression: Expression, count: int, dtype: DType, value: Hashable) -> tuple[Claim, bool]:
        """Room for a constant, and whether it has yet to be filled. It has one buffer, whatever the loops around it."""
        key = expression, "constant", count, dtype
        if (claim := self._constants.get(key)) and claim.constant == value:
            return claim, False
        if claim:  # it varies after all, as it may in a loop that is written out
            return self.claim(expression, count, dtype), True
        self._owned[key] = self._allocated(expression, round_up(dtype.nbytes(count)), dtype, 1)
        claim = self._constants[key] = Claim(self, self._owned[key][0])
        claim.constant = value
        self.take_over(claim, len(self.block.instructions))
        return claim, True

    def _allocated(self, expression: Expression, nbytes: int, dtype: DType, slots: int) -> list[_Storage]:
        where = expression.where
        names = [expression.name] if slots == 1 else (f"{expression.name}_{slot}" for slot in range(slots))
        return [_Storage(self.block.layout.allocate(name, nbytes, dtype, where), where) for name in names]

    def take_over(self, claim: Claim, position: int) -> None:
        storage = claim.storage
        self._claimed[position].append(storage.buffer)
        if previous := storage.live_claim:
            previous.eviction = _Eviction(position, self.block.core.saved(storage.buffer))
        storage.latest_claim, storage.last_use = weakref.ref(claim), len(self.block.instructions)

    def restore(self, claim: Claim, eviction: _Eviction, where: Location) -> None:
        old, layout = claim.storage.buffer, self.block.layout
        spares = self._spares[old.nbytes]
        spare = next((each for each in spares if each.last_use < eviction.position), None)
        if spare is None:
            spare = _Storage(layout.allocate(f"{old.name}_kept", old.nbytes, layout.types[old], where), where)
            spares.append(spare)
        claim.storage, claim.eviction = spare, None
        self.take_over(claim, eviction.position)
        self.block.core.restore(spare.buffer, eviction.contents)
        self.block.inserted[eviction.position].insert(0, _move(self.block.chip, spare.buffer, old, where))

    def _groups(self) -> list[list[_Storage]]:
        return [*self._owned.values(), *([spare] for spares in self._spares.values() for spare in spares)]

    def _steps(self) -> Iterator[Step]:
        for position, instruction in enumerate(self.block.instructions):
            yield from map(Step, self.block.inserted.get(position, ()))
            yield Step(instruction, self._claimed.get(position, ()))

    def _shared_addresses(self, setting: int) -> dict[Buffer, int]:
        groups = [[storage.buffer for storage in group] for group in self._groups()]
        fixed = self.block.layout.types.keys() - {buffer for group in groups for buffer in group}
        base = round_up(max((buffer.address + buffer.nbytes for buffer in fixed), default=0))
        return shared_addresses(groups, self._steps(), setting, base)

    def _finish(self, launched_at: Location) -> None:
        block, layout = self.block, self.block.layout
        if block.options.reuse_alloc and not block.core.ledger.failed:
            where = {storage.buffer: storage.where for group in self._groups() for storage in group}
            moved = layout.move(self._shared_addresses(block.options.reuse_alloc), where)
            for instructions in (block.instructions, *block.inserted.values()):
                instructions[:] = [relocated(instruction, moved) for instruction in instructions]
        if layout.overflows:
            layout.remark = self._overflow_remark()
        self._constants.clear()  # they refer back to this

    def _overflow_remark(self) -> str:
        by_line: Counter[Location] = Counter()
        for storage in (storage for group in self._groups() for storage in group):
            by_line[storage.where] += storage.buffer.nbytes
        largest = ", ".join(f"{nbytes:,} at line {at.line}" for at, nbytes in by_line.most_common(_MOST_LINES_LISTED))
        if self.block.options.reuse_alloc:
            return f"Before they share, the bytes by source line are {largest}."
        shared = max(address + buffer.nbytes for buffer, address in self._shared_addresses(2).items())
        cure = (
            f" With reuse_alloc=2 they would fit, in at most {shared:,}." if shared <= self.block.chip.ub_bytes else ""
        )
        return f"The bytes by source line are {largest}.{cure}"


def _move(chip: Chip, dst: Buffer, src: Buffer, where: Location) -> Instruction:
    if chip.ub_to_ub_copy:
        return Copy(Operand(dst, uint8), Operand(src, uint8), src.nbytes, where=where)
    operands = Operand(dst, int16), Operand(src, int16)
    return vector_instruction(chip, "adds", *operands, extent=src.nbytes // 2, where=where)
