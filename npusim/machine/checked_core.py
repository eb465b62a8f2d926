"""A core that trusts nothing: legality, bounds and uninitialised bytes are checked at every step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding, Location
from npusim.isa import Access, Buffer, GetValue, Instruction, Operand, Repeats
from npusim.isa.instruction import POISON, UNSET
from npusim.isa.operands import ub_overflow
from npusim.isa.vector import VectorInstruction
from npusim.machine.core import Core
from npusim.machine.ledger import Ledger
from npusim.numerics import Array

_MOST_OUTSIDE = 1 << 26  # an allowed access that strays further than this is dropped whole


class Facts(NamedTuple):
    """What holds of an instruction wherever and whenever it runs."""

    faults: tuple[Finding, ...]
    is_legal: bool
    accesses: list[Access]

    @classmethod
    def of(cls, chip: Chip, ledger: Ledger, instruction: Instruction) -> "Facts":
        faults = tuple(instruction.faults(chip))
        is_legal = all(fault.kind != "unsupported" for fault in faults)
        runs = is_legal or "unsupported" in ledger.allow
        return cls(faults, is_legal, [access for access in instruction.accesses() if len(access.spans)] if runs else [])


@dataclass
class StoreLog:
    """Which GM stores changed bytes that the launch had already stored, as (block, number of the store)."""

    stored: dict[str, Array] = field(default_factory=dict)
    changed_earlier: set[tuple[int, int]] = field(default_factory=set)


class _Fenced(Core):
    """Gives a stray operand a padded copy to work on, so that it reads poison and writes nothing outside."""

    def __init__(self, chip: Chip, gm: dict[str, Array], ledger: Ledger, block: int, fill: int = POISON) -> None:
        super().__init__(chip, gm, ledger, block, fill)
        self._stand_ins: dict[Operand, Array] = {}

    def view(self, operand: Operand) -> Array:
        if self._stand_ins and operand in self._stand_ins:
            return self._stand_ins[operand]
        return super().view(operand)

    def offset_of(self, operand: Operand) -> int:
        return operand.offset if isinstance(operand.memory, Buffer) else operand.address(self.block, self._turn)

    def fenced(self, action: Callable[[Core], Array | None], strays: Sequence[Access]) -> Array | None:
        if not strays:
            return action(self)
        write_backs = []
        for operand, writes, _ in strays:
            offset = self.offset_of(operand)
            reach = max(each.reach for each in strays if each.operand == operand)
            copy = self._stand_ins.setdefault(operand, np.full(reach, self._fill, np.uint8))
            first, last = max(0, -offset), min(reach, operand.limit - offset)
            if first < last and (not operand.in_gm or operand.memory.name in self.gm):
                start = operand.address(self.block, self._turn)
                inside = self.memory_of(operand)[start + first : start + last]
                copy[first:last] = inside
                write_backs += [(inside, copy[first:last])] * writes
        result = action(self)
        self._stand_ins.clear()
        for inside, changed in write_backs:
            inside[:] = changed
        return result


class CheckedCore(_Fenced):
    def __init__(
        self,
        chip: Chip,
        gm: dict[str, Array],
        ledger: Ledger,
        block: int,
        facts_of: Callable[[Instruction], Facts],
        stores: StoreLog,
    ) -> None:
        super().__init__(chip, gm, ledger, block)
        self._facts_of, self._stores = facts_of, stores
        self._shadow = _Fenced(chip, {}, ledger, block, fill=UNSET)
        self._stores_made = 0

    def step(self, instruction: Instruction, turn: int = 0) -> Array | None:
        self._turn = turn
        self.ledger.go_on()
        faults, is_legal, accesses = self._facts_of(instruction)
        if not (faults or accesses):
            return instruction.execute(self)
        store = next((access for access in accesses if access.writes and access.operand.in_gm), None)
        self._stores_made += store is not None
        outside = [access.operand for access in accesses if is_legal and self._strays(instruction, access)]
        for fault in faults:
            if not (outside and fault.kind == "overlap"):  # running into the next buffer is the same fault
                self.report(fault)
        if not is_legal:
            return None  # as on the device, nothing is written
        if not accesses:
            return instruction.execute(self)

        strays = [access for access in accesses if access.operand in outside]
        if any(access.reach - access.operand.limit > _MOST_OUTSIDE for access in strays):
            return None
        is_faulty = strays or any(fault.severity == "error" for fault in faults)
        if is_faulty and self.ledger.failed and not isinstance(instruction, GetValue):
            return None  # the launch is lost, and only a scalar's value can still steer it
        if (store or isinstance(instruction, GetValue)) and not accesses[0].operand.in_gm and not strays:
            self._check_initialised(instruction, accesses[0], store)
        if store is None:
            self._shadow.fenced(instruction.taint, strays)
        if store is None or strays:
            return self.fenced(instruction.execute, strays)
        self._execute_store(instruction, store)
        return None

    def _layers(self, buffer: Buffer) -> list[Array]:
        return super()._layers(buffer) + self._shadow._layers(buffer)

    def _strays(self, instruction: Instruction, access: Access) -> bool:
        operand = access.operand
        memory, offset = operand.memory, self.offset_of(operand)
        if isinstance(memory, Buffer) and memory.address + memory.nbytes > self.ub.size:
            if not any(finding.kind == "ub-overflow" for finding in self.ledger.findings):
                advice = f"{memory.name} starts at {memory.address:,}; shrink it or move it down."
                overflow = ub_overflow([memory], self.chip, advice, instruction.where)
                assert overflow is not None
                self.ledger.report(overflow)
            self.memory_of(operand)
        if offset >= 0 and offset + access.reach <= operand.limit:
            return False
        size = "has" if operand.limit == memory.nbytes else "was declared to end at"
        message = (
            f"{instruction.name} {'writes' if access.writes else 'reads'} bytes {offset + int(access.spans[0, 0]):,} "
            f"to {offset + access.reach:,} of {memory.name}, which {size} {operand.limit:,} bytes. "
        )
        advice, cause = _way_back(instruction, operand, offset)
        self.report(Finding.of("out-of-bounds", message + advice, instruction.where, cause))
        return True

    def _check_initialised(self, instruction: Instruction, read: Access, store: Access | None) -> None:
        shadow = self._shadow.view(read.operand)
        if self.ledger.failed or not shadow[: read.reach].any():  # after an error, they would only echo it
            return
        unset = np.concatenate([start + np.flatnonzero(shadow[start:stop]) for start, stop in read.spans.tolist()])
        if unset.size:
            first, last = (read.operand.offset + int(unset[end]) for end in (0, -1))
            target = f"{store.operand.memory.name} in GM" if store else "a scalar"
            message = (
                f"{unset.size:,} uninitialised bytes reach {target}, from bytes {first:,} to {last + 1:,} of "
                f"{read.operand.memory.name}. Nothing wrote them, or what they were computed from. Write them "
                "first, or leave them out."
            )
            self.report(instruction.fault("uninitialised-read", message))

    def _execute_store(self, instruction: Instruction, store: Access) -> None:
        name, start = store.operand.memory.name, self.offset_of(store.operand)
        memory = self.gm[name]
        if name not in self._stores.stored:
            self._stores.stored[name] = np.zeros(memory.size, bool)
        stored = self._stores.stored[name]
        ranges = [slice(start + low, start + high) for low, high in store.spans.tolist()]
        before = [(each, memory[each].copy()) for each in ranges if stored[each].any()]
        instruction.execute(self)
        if any(((memory[each] != old) & stored[each]).any() for each, old in before):
            self._stores.changed_earlier.add((self.block, self._stores_made))
        for each in ranges:
            stored[each] = True


def _way_back(instruction: Instruction, operand: Operand, offset: int) -> tuple[str, Location | None]:
    """The likeliest fix for an access that is out of bounds, and the line to blame if it is another."""
    repeats = getattr(instruction, "extent", None)
    if isinstance(repeats, Repeats) and repeats.counter:
        setter = f", set at {repeats.mask_set_at}" if repeats.mask_set_at else ""
        advice = f"The mask is in counter mode{setter}, so it counts all the elements and the repeat count is ignored."
        return f"{advice} Call set_mask_norm() first.", repeats.mask_set_at
    if offset < 0:
        return "Check the offset, which is negative.", None
    if isinstance(instruction, VectorInstruction) and (strides := instruction.form.repeat_strides(operand)):
        given, dense = strides
        if given > dense:
            return f"Its repeat stride is {given} blocks; for dense {operand.dtype} in this call, use {dense}.", None
    return "Shorten the access, or enlarge the tensor.", None
