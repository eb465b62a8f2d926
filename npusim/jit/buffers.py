"""Automatic buffers: each expression owns one for each set of the loops around it, as in the vendor's compiler."""

import weakref
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from npusim.chips import Chip
from npusim.isa import Buffer, Copy, Elementwise, Instruction, Operand, round_up
from npusim.jit.block import Block, current_block
from npusim.jit.source import assigned_name, call_path, caller
from npusim.numerics import Array, DType
from npusim.numerics.formats import int16, uint8


@dataclass(eq=False)
class _Home:
    buffer: Buffer
    tenant: "weakref.ref[Claim] | None" = None
    last_use: int = -1  # a position in the block's instructions

    @property
    def occupant(self) -> "Claim | None":
        return self.tenant() if self.tenant else None


class _Eviction(NamedTuple):
    """What a buffer held just before the instruction at `position`."""

    position: int
    contents: Array


class Claim:
    """One value's hold on a buffer. Ask for `buffer` afresh for each instruction."""

    def __init__(self, buffers: "_Buffers", home: _Home) -> None:
        self._buffers, self.home = buffers, home
        self.eviction: _Eviction | None = None

    @property
    def buffer(self) -> Buffer:
        if self.eviction:
            self._buffers.rescue(self, self.eviction)
        self.home.last_use = len(self._buffers.block.instructions)
        return self.home.buffer

    def peek(self) -> Array:
        """Its bytes, for showing. This is no use of it."""
        if self.eviction:
            return self.eviction.contents[0]
        return self._buffers.block.core.view(Operand(self.home.buffer, uint8))[: self.home.buffer.nbytes]


class _Buffers:
    """A value is usually dead when its expression comes round again, though a variable still names it.

    So its buffer is simply reused. If it does turn out to be read later, it is moved to a spare buffer by a
    copy that is put into the program where the reuse began, as a compiler would for a loop-carried value.
    """

    def __init__(self, block: Block) -> None:
        self.block = block
        self._families: dict[Hashable, list[_Home]] = {}
        self._spares: dict[int, list[_Home]] = defaultdict(list)
        if block.inserts_flags is None:
            block.inserts_flags = True

    def claim(self, nbytes: int, dtype: DType, role: Hashable) -> Claim:
        block, slot, slots = self.block, 0, 1
        for loop in block.loops:
            slot, slots = slot * loop.slots + loop.slot, slots * loop.slots
        copy_of_code = tuple([loop.iteration for loop in block.loops if loop.written_out])
        key = call_path(block.entry), copy_of_code, slots, nbytes, dtype, role
        if key not in self._families:
            self._families[key] = self._shared_family(nbytes, slots, slot) or self._new_family(nbytes, dtype, slots)
        claim = Claim(self, self._families[key][slot])
        self._move_in(claim, len(block.instructions))
        return claim

    def _new_family(self, nbytes: int, dtype: DType, slots: int) -> list[_Home]:
        where = caller()
        name = assigned_name(where, f"line{where.line}")
        names = [name] if slots == 1 else (f"{name}_{slot}" for slot in range(slots))
        return [_Home(self.block.layout.allocate(each, nbytes, dtype)) for each in names]

    def _shared_family(self, nbytes: int, slots: int, slot: int) -> list[_Home] | None:
        """With `reuse_alloc`, once UB is full: the buffers of the expression whose value is likeliest to be dead."""
        block = self.block
        if not block.launch.options["reuse_alloc"] or block.layout.top + slots * nbytes <= block.chip.ub_bytes:
            return None
        now = len(block.instructions)
        fitting = [each for each in self._families.values() if len(each) == slots and each[0].buffer.nbytes >= nbytes]
        idle = [family for family in fitting if family[slot].last_use < now]
        return min(idle, key=lambda each: (each[slot].occupant is not None, each[slot].last_use), default=None)

    def _move_in(self, claim: Claim, position: int) -> None:
        home = claim.home
        if previous := home.occupant:
            previous.eviction = _Eviction(position, self.block.core.saved(home.buffer))
        home.tenant, home.last_use = weakref.ref(claim), len(self.block.instructions)

    def rescue(self, claim: Claim, eviction: _Eviction) -> None:
        old, layout = claim.home.buffer, self.block.layout
        spares = self._spares[old.nbytes]
        home = next((each for each in spares if each.last_use < eviction.position), None)
        if home is None:
            spares.append(home := _Home(layout.allocate(f"{old.name}_kept", old.nbytes, layout.types[old])))
        claim.home, claim.eviction = home, None
        self._move_in(claim, eviction.position)
        self.block.core.restore(home.buffer, eviction.contents)
        self.block.inserted[eviction.position].insert(0, _move(self.block.chip, home.buffer, old))


def _move(chip: Chip, dst: Buffer, src: Buffer) -> Instruction:
    if chip.ub_to_ub_copy:
        return Copy(Operand(dst, uint8), Operand(src, uint8), src.nbytes, where=caller())
    return Elementwise(Operand(dst, int16), (Operand(src, int16),), src.nbytes // 2, "adds", where=caller())


def claim(count: int, dtype: DType, role: Hashable = None) -> Claim:
    """A buffer for the expression being evaluated. `role` tells apart the turns of a loop of our own."""
    return current_block().state(_Buffers).claim(round_up(dtype.nbytes(count)), dtype, role)
