"""A core that trusts nothing: legality, bounds and uninitialised bytes are checked at every step.

Most of what there is to check depends only on an instruction's form, so it is worked out once, as `Facts`. Copies
that differ only in where they are in GM share theirs. An instruction whose facts are clean, and which stays within
its GM tensor, takes a fast path that only tracks uninitialised bytes and stores. Any other is checked in full.

Uninitialised bytes are tracked in a shadow of UB, on which each instruction runs a second time to move the marks. In a
loop most instructions touch no marked byte, and those are remembered as settled until something is marked again.
"""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from npusim.chips import BLOCK_BYTES, Chip
from npusim.errors import Finding, Location
from npusim.isa import Access, Buffer, Copy, Flag, GetValue, Instruction, Operand, Repeats, SetValue, VectorFunction
from npusim.isa.instruction import UNSET
from npusim.isa.operands import Iterations, ub_overflow
from npusim.isa.ordering import FlagInstruction
from npusim.isa.registers.execution import Registers
from npusim.isa.row import Pass
from npusim.isa.vector import VectorInstruction
from npusim.machine.fenced_core import FencedCore
from npusim.machine.in_place import casts_in_place
from npusim.machine.ledger import Ledger
from npusim.machine.non_finite import cast_warning
from npusim.machine.store_log import StoreLog
from npusim.machine.suspects import Suspects
from npusim.numerics import Array, DType

_MOST_SETTLED = 4096
_MOST_OUTSIDE = 1 << 26  # an allowed access that goes further out of bounds than this is dropped whole


class Facts(NamedTuple):
    """What holds of an instruction wherever and whenever it runs."""

    faults: tuple[Finding, ...]
    is_legal: bool
    accesses: list[Access]
    is_clean: bool  # it has no faults, and stays within its buffers, which lie within UB
    gm_reach: int | None  # how far it goes from its address in GM, if it has one
    casts_in_place: bool

    @classmethod
    def of(cls, chip: Chip, ledger: Ledger, instruction: Instruction) -> "Facts":
        faults = tuple(instruction.faults(chip))
        is_legal = all(fault.kind != "unsupported" for fault in faults)
        runs = is_legal or "unsupported" in ledger.allow
        accesses = [access for access in instruction.accesses() if len(access.spans)] if runs else []
        is_clean = not faults and all(_fits_in_ub(access, chip) for access in accesses)
        gm_reach = next((access.reach for access in accesses if access.operand.in_gm), None)
        return cls(faults, is_legal, accesses, is_clean, gm_reach, bool(accesses) and casts_in_place(instruction))


def _fits_in_ub(access: Access, chip: Chip) -> bool:
    operand, memory = access.operand, access.operand.memory
    if not isinstance(memory, Buffer):
        return True
    return memory.address + memory.nbytes <= chip.ub_bytes and 0 <= operand.offset <= operand.limit - access.reach


def _near_the_start(gm: Operand) -> Operand:
    """Of a copy's place in GM, only its alignment can make it illegal."""
    return structs.replace(gm, offset=gm.offset % BLOCK_BYTES, end=None)


def _new_shadow(core: FencedCore, fill: int) -> FencedCore:
    shadow = FencedCore(core.chip, {}, core.ledger, core.block, fill=fill)
    shadow.real = core
    shadow.special = dict.fromkeys(core.special, fill == 0)  # a trail starts with nothing marked
    return shadow


class CheckedCore(FencedCore):
    def __init__(
        self,
        chip: Chip,
        gm: dict[str, Array],
        ledger: Ledger,
        block: int,
        facts_of: Callable[[Instruction], Facts],
        stores: StoreLog,
        ub: Array | None = None,
    ) -> None:
        super().__init__(chip, gm, ledger, block, ub=ub)
        self._facts_of, self._stores = facts_of, stores
        core = weakref.proxy(self)  # a cycle would keep each block's UB until the next collection
        self._shadow = _new_shadow(core, UNSET)
        self._suspects = Suspects(core, self._shadow, partial(_new_shadow, core), stores.non_finite)
        self._legal_flags: set[Flag] = set()  # most of a kernel's instructions set or wait for one of these
        self._settled: dict[int, Facts] = {}  # by their ids, which holding them keeps in use

    def step(self, instruction: Instruction, iterations: Iterations = ()) -> Array | None:
        self._iterations = iterations
        if self.ledger.failed:
            self.ledger.go_on()
        elif isinstance(instruction, FlagInstruction):
            if instruction.flag in self._legal_flags:
                return None
        elif isinstance(instruction, Copy) and self._ran_clean_copy(instruction):
            return None
        facts = self._facts_of(instruction)
        if facts.is_clean and not facts.accesses:
            if isinstance(instruction, FlagInstruction):
                self._legal_flags.add(instruction.flag)
            return instruction.execute(self)
        if facts.is_clean and facts.gm_reach is None and not isinstance(instruction, (GetValue, SetValue)):
            if id(facts) not in self._settled:
                self._taint(instruction, facts)
            self._suspects.follow(instruction, facts.casts_in_place)
            return instruction.execute(self)
        return self._step_in_full(instruction, facts)

    def _ran_clean_copy(self, copy: Copy) -> bool:
        """Runs a copy to or from GM, unless something may be wrong with it."""
        loads = copy.src.in_gm
        if loads:
            gm, facts = copy.src, self._facts_of(structs.replace(copy, src=_near_the_start(copy.src), where=None))
        elif copy.dst.in_gm:
            gm, facts = copy.dst, self._facts_of(structs.replace(copy, dst=_near_the_start(copy.dst), where=None))
        else:
            return False
        start = gm.address(self.block, self._iterations)
        if not facts.is_clean or facts.gm_reach is None or not 0 <= start <= gm.limit - facts.gm_reach:
            return False
        is_settled = id(facts) in self._settled
        if loads:
            if not is_settled:
                self._taint(copy, facts)
            self._suspects.follow(copy, False)
            copy.execute(self)
        else:
            read, written = facts.accesses
            self.stores_made += 1
            if not (is_settled or self._settles(facts)):
                self._check_initialised(copy, read, written)
            self._suspects.stored(read, written)
            self._execute_store(copy, written, start)
        return True

    def _taint(self, instruction: Instruction, facts: Facts) -> None:
        instruction.taint(self._shadow)
        row = instruction.form.row if isinstance(instruction, VectorInstruction) else None
        may_settle = isinstance(instruction, Copy) or (row and not row.sets and not row.uses)
        if not (may_settle and self._settles(facts)):
            self._settled.clear()

    def _settles(self, facts: Facts) -> bool:
        """Remembers an instruction if no byte of UB that it touches is marked."""
        for access in facts.accesses:
            if not access.operand.in_gm and np.count_nonzero(self._shadow.view(access.operand)[: access.reach]):
                return False
        if len(self._settled) < _MOST_SETTLED:
            self._settled[id(facts)] = facts
        return True

    def _step_in_full(self, instruction: Instruction, facts: Facts) -> Array | None:
        accesses = facts.accesses
        store = next((access for access in accesses if access.writes and access.operand.in_gm), None)
        if store is not None:
            self.stores_made += 1
        leaving = [each.operand for each in accesses if facts.is_legal and not self._check_bounds(instruction, each)]
        for fault in facts.faults:
            if not (leaving and fault.kind == "overlap"):  # running into the next buffer is the same fault
                self.report(fault)
        if not facts.is_legal:
            return None  # as on the device, nothing is written
        if not accesses:
            return instruction.execute(self)

        outside = [access for access in accesses if access.operand in leaving]
        if any(access.reach - access.operand.limit > _MOST_OUTSIDE for access in outside):
            return None
        is_faulty = outside or any(fault.severity == "error" for fault in facts.faults)
        if is_faulty and self.ledger.failed and not isinstance(instruction, GetValue):
            return None  # the launch is lost, and only a scalar's value can still steer it
        leaves_ub = (store or isinstance(instruction, GetValue)) and not accesses[0].operand.in_gm
        if leaves_ub and not outside:
            self._check_initialised(instruction, accesses[0], store)
        if store is None:
            if any(access.writes for access in accesses):
                self._settled.clear()
            self._shadow.fenced(instruction.taint, outside)
        if outside:
            return self.fenced(instruction.execute, outside)
        if store is None:
            self._suspects.follow(instruction, facts.casts_in_place)
        elif leaves_ub:
            self._suspects.stored(accesses[0], store)
        if isinstance(instruction, SetValue):
            self._suspects.non_finite.scalar_stored(instruction, accesses[0], instruction.code)
        if store is not None:
            self._execute_store(instruction, store, self.offset_of(store.operand))
        elif (code := instruction.execute(self)) is not None:
            self._suspects.scalar_loaded(accesses[0], code)
            return code
        return None

    def computed(self, instruction: VectorInstruction, step: Pass, inputs: Sequence[Array], result: Array) -> None:
        if not self._padded_copies:
            self._suspects.non_finite.computed(instruction, step, inputs, result)

    def computed_in_registers(self, function: VectorFunction, values: Registers) -> None:
        if not self._padded_copies:
            self._suspects.follow_function(function, values)

    def casting_scalar(self, dst: DType, where: Location) -> None:
        if origin := self._suspects.non_finite.scalar_origin:
            self.report(cast_warning(origin, dst, where))

    def saved(self, buffer: Buffer) -> list[Any]:
        return [*super().saved(buffer), self._shadow.saved(buffer), self._suspects.trails.saved(buffer)]

    def restore(self, buffer: Buffer, saved: list[Any]) -> None:
        super().restore(buffer, saved)
        self._settled.clear()
        self._shadow.restore(buffer, saved[1])
        self._suspects.restore(buffer, saved[2])

    def _check_bounds(self, instruction: Instruction, access: Access) -> bool:
        """Reports an access that leaves its tensor or buffer, and says whether it stays inside."""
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
            return True
        verb = "writes" if access.writes else "reads"
        size = "has" if operand.limit == memory.nbytes else "was declared to end at"
        problem = (
            f"{{instruction}} {verb} bytes {{start:,}} to {{stop:,}} of {{memory}}, which {size} {{limit:,}} bytes."
        )
        advice, facts = _likeliest_fix(instruction, operand, offset)
        facts |= {"instruction": instruction.name, "memory": memory.name, "limit": operand.limit}
        facts |= {"start": offset + int(access.spans[0, 0]), "stop": offset + access.reach}
        blamed = instruction.where, facts.get("mask_set_at")
        self.report(Finding.of("out-of-bounds", problem, *blamed, advice=advice, **facts))
        return False

    def _check_initialised(self, instruction: Instruction, read: Access, store: Access | None) -> None:
        shadow = self._shadow.view(read.operand)
        if self.ledger.failed or not np.count_nonzero(shadow[: read.reach]):  # after an error, they would echo it
            return
        unset = np.concatenate([start + np.flatnonzero(shadow[start:stop]) for start, stop in read.spans.tolist()])
        if unset.size:
            first, last = (read.operand.offset + int(unset[end]) for end in (0, -1))
            fault = instruction.fault(
                "uninitialised-read",
                "{nbytes:,} uninitialised bytes reach {target}, from bytes {start:,} to {stop:,} of {memory}. "
                "They were never written, or were computed from bytes that never were.",
                advice="Write them first, or leave them out.",
                nbytes=unset.size,
                target=f"{store.operand.memory.name} in GM" if store else "a scalar",
                start=first,
                stop=last + 1,
                memory=read.operand.memory.name,
            )
            self.report(fault)

    def _execute_store(self, instruction: Instruction, store: Access, start: int) -> None:
        """`start` is the store's offset in its tensor."""
        name = store.operand.memory.name
        memory, stored = self.gm[name], self._stores.stored[name]
        before = []
        for low, high in store.spans.tolist():
            for part in stored.add(start + low, start + high):
                before.append((part, memory[part].tobytes()))
        instruction.execute(self)
        if before and any(memory[part].tobytes() != old for part, old in before):
            self._stores.changed_earlier.add((self.block, self.stores_made))


def _likeliest_fix(instruction: Instruction, operand: Operand, offset: int) -> tuple[str, dict[str, Any]]:
    """The advice for an access that is out of bounds, and the facts that it rests on."""
    repeats = getattr(instruction, "extent", None)
    if isinstance(repeats, Repeats) and repeats.counter:
        effect = ", so it counts all the elements and the repeat count is ignored. {set_mask_norm}."
        if repeats.mask_set_at:
            return "The mask is in counter mode, set at {mask_set_at}" + effect, {"mask_set_at": repeats.mask_set_at}
        return "The mask is in counter mode" + effect, {}
    if offset < 0:
        return "Check the offset, which is negative.", {}
    if isinstance(instruction, VectorInstruction) and (strides := instruction.form.repeat_strides(operand)):
        given, dense = strides
        if given > dense:
            advice = "Its repeat stride is {stride} blocks; for dense {dtype} in this call, use {dense_stride}."
            return advice, {"stride": given, "dtype": operand.dtype, "dense_stride": dense}
    return "Shorten the access, or enlarge the tensor.", {}
