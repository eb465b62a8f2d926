"""Flags and barriers. They change no bytes; the timing model and the hazard check give them meaning."""

from collections.abc import Iterator
from typing import NamedTuple

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa.instruction import VENDOR_PIPE_NAMES, Instruction, Pipe
from npusim.isa.operands import Operand


class Flag(NamedTuple):
    """One bit that the pipe `source` raises and the pipe `target` waits for."""

    source: Pipe
    target: Pipe
    id: int = 0

    @property
    def event(self) -> str:
        return f"{VENDOR_PIPE_NAMES[self.source]}_{VENDOR_PIPE_NAMES[self.target]}"

    def __str__(self) -> str:
        return f"{self.event} {self.id}"


class _Ordering(Instruction, frozen=True):
    def issue_cycles(self, chip: Chip) -> float:
        return chip.flag_issue_cycles


class FlagInstruction(_Ordering, frozen=True):
    flag: Flag

    def faults(self, chip: Chip) -> Iterator[Finding]:
        if not 0 <= self.flag.id < chip.event_ids:
            problem = "{chip} has event ids 0 to {last_id}, but this {instruction} uses {id}."
            yield self.fault("unsupported", problem, chip=chip.name, last_id=chip.event_ids - 1, id=self.flag.id)
        if self.flag.source == self.flag.target:
            advice = "Use a barrier on {pipe} instead."
            yield self.fault(
                "unsupported", "A flag must join two different pipes.", advice=advice, pipe=self.flag.source
            )


class SetFlag(FlagInstruction, frozen=True):
    """Raises the flag once all earlier work on its source pipe is complete."""

    @property
    def pipe(self) -> Pipe:
        return self.flag.source


class WaitFlag(FlagInstruction, frozen=True):
    """Stalls the flag's target pipe until the flag is up, then lowers it."""

    @property
    def pipe(self) -> Pipe:
        return self.flag.target


class Barrier(_Ordering, frozen=True):
    """Holds later work on one pipe until its earlier work is complete. With no pipe, drains them all."""

    on: Pipe | None = None

    @property
    def pipe(self) -> Pipe:
        return self.on or "scalar"

    def faults(self, chip: Chip) -> Iterator[Finding]:
        if self.on == "scalar":
            yield self.fault("unsupported", "A barrier on PIPE_S is not allowed; the scalar unit needs none.")


class SyncAll(_Ordering, frozen=True):
    """Drains every pipe, then waits until every block of the launch has done so."""

    @staticmethod
    def hang(blocks: int, chip: Chip) -> Finding | None:
        """Why a launch of so many blocks hangs at one, or None if it need not."""
        if blocks <= chip.cores:
            return None
        problem = "{sync_all} waits for all {blocks:,} blocks, but {chip} runs only {cores} at a time, so it hangs."
        advice = "Launch at most {cores}."
        return Finding.of("deadlock", problem, advice=advice, blocks=blocks, chip=chip.name, cores=chip.cores)


class WaitForStore(_Ordering, frozen=True):
    """The scalar unit has polled `length` bytes of GM until it saw a store of another block.

    `store` counts that block's stores to GM, from 1. The polling loads are instructions of their own.
    """

    polled: Operand
    length: int
    block: int
    store: int

    def hang(self, core: int) -> Finding:
        problem = "This waits forever for store {store:,} of block {block}, which cannot happen before it."
        return self.fault("deadlock", problem, core=core, store=self.store, block=self.block)
