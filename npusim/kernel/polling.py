"""Blocks that wait for each other by polling GM.

A kernel's loops cannot be seen from here, so polling is told by its effect: the block reads the same places again and
again, and touches no new one. Such a stretch is a spin. A block that spins lets the others run, and is deadlocked if
it has spun for very long and none of them can change what it reads.

A poll must also be told from a race, even where the writer happened to run first. So a load does not see another
block's store that nothing orders before it, which is one thing that the device may do. If the block spins on that
load, the stores are shown to it one by one, and each leaves a `WaitForStore` in the program, which orders the two
blocks for the hazard check. If it goes on reading after the last of them, then it was not waiting for it, and they
are taken out again.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from npusim.errors import Finding, ProgramError
from npusim.isa import Copy, CopyPad, GetValue, Instruction, Operand, RawLoad, RawStore, SetValue, WaitForStore
from npusim.kernel.signals import LARGEST_SIGNAL, Seen, Signal, Signals, undone
from npusim.kernel.turns import Turns
from npusim.machine import Core
from npusim.numerics import Array

WATCHED = frozenset({Copy, CopyPad, GetValue, SetValue, RawLoad, RawStore})

_READS_OF_A_SPIN = 20  # so many reads of one place make a spin
_READS_AT_A_POLL = 2  # or so many, at a line that has polled before
_READS_PAST_A_POLL = 3  # a loop that was waiting for a store ends within so many reads of it
_STUCK_READS, _STUCK_INSTRUCTIONS = 2_000, 200_000  # a spin is taken to be endless after both
_STUCK_SOONER = 100  # times, at a line where another block is stuck


@dataclass(slots=True)
class _Load:
    """One line's load of one place, during a spin."""

    source: Operand
    nbytes: int
    memory: Array | None  # what it reads, if that is in GM
    positions: list[int] = field(default_factory=list)
    reads: int = 0  # since it was last shown a store
    was_shown: bool = False
    values: set[bytes] = field(default_factory=set)  # several flags may be read through one place in UB
    repeats: int = 0  # how many reads have given a value that an earlier one gave


class Polling:
    """Runs one block's `WATCHED` instructions. `left_out` has the positions of those that only repeat a poll."""

    def __init__(self, core: Core, instructions: list[Instruction], signals: Signals, turns: Turns, blocks: int):
        self._core, self._instructions, self._signals, self._turns = core, instructions, signals, turns
        self._has_company = blocks > 1
        self._hides_stores = "race" not in core.ledger.allow  # an allowed race runs in program order
        self.left_out: set[int] = set()
        self._seen: Seen = {}
        self._epoch = 0
        self._touched: set[object] = set()  # from the block's first scalar load on
        self._polling_lines: set[object] = set()
        self._loads: dict[Instruction, _Load] = {}
        self._last_shown: _Load | None = None
        self._due: list[WaitForStore] = []  # until the scalar unit has the value
        self._waits: list[int] = []  # the positions of this spin's
        self._quiet_reads: Counter[Instruction] = Counter()
        self._something_happened()

    def step(self, instruction: Instruction) -> Array | None:
        if isinstance(instruction, Copy):
            if self._touched:
                self._touch(instruction)
            if instruction.dst.in_gm:
                if instruction.length <= LARGEST_SIGNAL:
                    return self._store(instruction, instruction.dst, instruction.length)
            elif self._touched or instruction.src.memory.name in self._signals.tensors:
                return self._load(instruction, instruction.src, instruction.accesses()[0].reach)
            return self._core.step(instruction)
        if isinstance(instruction, SetValue):
            if self._touched:
                self._touch(instruction.element)
            return self._store(instruction, instruction.element, instruction.element.dtype.sizeof())
        assert isinstance(instruction, GetValue)
        self._touch(instruction)
        code = self._load(instruction, instruction.element, instruction.element.dtype.sizeof())
        self._after_scalar_load(instruction, b"" if code is None else code.tobytes())
        return code

    def passed_sync_all(self) -> None:
        self._epoch += 1
        self._signals.start_epoch(self._epoch)
        self.end_spin()

    def end_spin(self) -> None:
        if self._last_shown is not None:
            if self._last_shown.reads > _READS_PAST_A_POLL:
                self.left_out.update(self._waits)
            else:
                self._polling_lines.update(each.where for each, load in self._loads.items() if load.was_shown)
                self._leave_out_repeats(self._last_shown.positions)
            self._last_shown, self._waits = None, []
        self._loads.clear()
        self._something_happened()

    def _touch(self, place: object) -> None:
        if place not in self._touched:
            self._touched.add(place)
            self.end_spin()

    def _something_happened(self) -> None:
        self._quiet_since, self._waited_in_vain = len(self._instructions), False
        self._quiet_reads.clear()

    def _bytes(self, operand: Operand, nbytes: int) -> Array | None:
        """Those of an access to GM that is in bounds, if there are other blocks."""
        if not (self._has_company and operand.in_gm and 0 <= operand.offset <= operand.limit - nbytes):
            return None
        return self._core.gm[operand.memory.name][operand.offset : operand.offset + nbytes]

    def _store(self, store: Instruction, target: Operand, nbytes: int) -> Array | None:
        is_one_run = not isinstance(store, Copy) or store.bursts == 1
        memory = self._bytes(target, nbytes) if is_one_run and nbytes <= LARGEST_SIGNAL else None
        if memory is None:
            return self._core.step(store)
        core, before = self._core, memory.tobytes()
        core.step(store)
        if memory.tobytes() != before:
            replaced = np.frombuffer(before, np.uint8)
            self._signals.add(target.memory.name, target.offset, replaced, core.block, core.stores_made, self._seen)
        return None

    def _load(self, instruction: Instruction, source: Operand, nbytes: int) -> Array | None:
        load = self._loads.get(instruction)
        if load is None:
            load = self._loads[instruction] = _Load(source, nbytes, self._bytes(source, nbytes))
        load.reads += 1
        load.positions.append(len(self._instructions) - 1)
        if load.memory is None or not (unseen := self._unseen(source, nbytes)):
            return self._core.step(instruction)
        if load.reads >= self._reads_of_a_spin(instruction, load):
            self._see(unseen[0])
            self._due.append(WaitForStore(source, nbytes, unseen[0].block, unseen[0].number, where=instruction.where))
            load.reads, load.was_shown, self._last_shown = 0, True, load
            unseen = self._unseen(source, nbytes)
        with undone(self._core.gm[source.memory.name], unseen if self._hides_stores else ()):
            return self._core.step(instruction)

    def _unseen(self, source: Operand, nbytes: int) -> list[Signal]:
        if source.memory.name not in self._signals.tensors:
            return []
        start = source.offset
        return self._signals.unseen(source.memory.name, start, start + nbytes, self._core.block, self._seen)

    def _reads_of_a_spin(self, instruction: Instruction, load: _Load) -> int:
        return _READS_AT_A_POLL if load.was_shown or instruction.where in self._polling_lines else _READS_OF_A_SPIN

    def _see(self, signal: Signal) -> None:
        """From here on the block knows of that store, and of all that its writer knew of."""
        news = {**signal.seen, signal.block: signal.number}
        self._seen = {**self._seen, **{block: max(n, self._seen.get(block, 0)) for block, n in news.items()}}
        self._something_happened()

    def _after_scalar_load(self, instruction: GetValue, value: bytes) -> None:
        if self._due:
            self._waits += range(len(self._instructions), len(self._instructions) + len(self._due))
            self._instructions += self._due
            self._due = []
        load = self._loads[instruction]
        load.repeats += value in load.values
        load.values.add(value)
        if len(load.positions) == 1:
            return
        self._quiet_reads[instruction] += 1
        if self._quiet_reads[instruction] <= self._reads_of_a_spin(instruction, load):
            return
        is_stuck = self._is_stuck(instruction, load)
        if (self._waited_in_vain and not is_stuck) or self._has_stores_to_see():
            return
        if is_stuck:
            self._signals.stuck_at.add(instruction.where)
            if not self._wait(is_stuck=True):
                self._deadlock(instruction, load)
        else:
            self._waited_in_vain = not self._wait(is_stuck=False)

    def _has_stores_to_see(self) -> bool:
        """Whether some load that the spin still makes has yet to be shown a store."""
        lately = (self._quiet_since + len(self._instructions)) // 2
        current = (load for load in self._loads.values() if load.memory is not None and load.positions[-1] >= lately)
        return any(self._unseen(load.source, load.nbytes) for load in current)

    def _is_stuck(self, instruction: Instruction, load: _Load) -> bool:
        sooner = _STUCK_SOONER if instruction.where in self._signals.stuck_at else 1
        spun = len(self._instructions) - self._quiet_since
        return load.repeats * sooner >= _STUCK_READS and spun * sooner >= _STUCK_INSTRUCTIONS

    def _wait(self, is_stuck: bool) -> bool:
        """Lets the other blocks run, and says whether they changed anything that this spin reads."""
        polled = [(load.memory, load.memory.tobytes()) for load in self._loads.values() if load.memory is not None]

        def has_changed() -> bool:
            return any(memory.tobytes() != before for memory, before in polled)

        if not (polled and self._turns.wait_until(has_changed, is_stuck)):
            return False
        self._something_happened()
        return True

    def _deadlock(self, instruction: GetValue, load: _Load) -> None:
        chip, ledger = self._core.chip, self._core.ledger
        problem = "This loop has read {memory} {reads:,} times and seen no change, and no other core can change it."
        advice = "Check that another block stores there, or wait with {sync_all}."
        copied = (each.source for each in self._loads.values() if each.source.in_gm)
        polled = instruction.element if instruction.element.in_gm else next(copied, instruction.element)
        facts: dict[str, Any] = {"memory": polled.memory.name, "reads": load.repeats}
        if self._turns.has_unstarted_blocks:
            advice = "{chip} runs only {cores} blocks at a time, so the later ones never start. Launch at most {cores}."
            facts |= {"chip": chip.name, "cores": chip.cores}
        finding = Finding.of("deadlock", problem, instruction.where, advice=advice, core=self._core.block, **facts)
        ledger.note(finding, fatal=True)
        raise ProgramError(ledger.findings)

    def _leave_out_repeats(self, positions: list[int]) -> None:
        """How often a poll failed is an accident of the turns, so iterations that only repeat one are not kept."""
        waits = set(self._waits)
        iterations = [
            {position: self._instructions[position] for position in range(start, stop) if position not in waits}
            for start, stop in pairwise(positions)
        ]
        for earlier, later in pairwise(iterations):
            if [*later.values()] == [*earlier.values()] and not any(map(_stores_to_gm, later.values())):
                self.left_out.update(later)


def _stores_to_gm(instruction: Instruction) -> bool:
    return any(access.writes and access.operand.in_gm for access in instruction.accesses())
