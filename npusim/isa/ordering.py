"""Flags and barriers. They change no bytes; the timing model and the hazard check give them meaning."""

from collections.abc import Iterator
from typing import NamedTuple

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa.instruction import VENDOR_PIPE_NAMES, Instruction, Pipe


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
            message = f"{chip.name} has event ids 0 to {chip.event_ids - 1}, but this {self.name} uses {self.flag.id}."
            yield self.fault("unsupported", message)
        if self.flag.source == self.flag.target:
            yield self.fault("unsupported", f"A flag joins two pipes. Use a barrier on {self.flag.source} instead.")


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
    def refusal(blocks: int, chip: Chip) -> str | None:
        """Why a launch of so many blocks hangs at one, or None if it need not."""
        if blocks <= chip.cores:
            return None
        return (
            f"sync_all waits for all {blocks:,} blocks, but {chip.name} runs only {chip.cores} at a time, so it hangs. "
            f"Launch at most {chip.cores}."
        )
