"""One block of a running launch: it runs each instruction as the kernel issues it, and keeps the list."""

import sys
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from npusim.errors import Finding, Location, ProgramError
from npusim.isa import GetValue, Instruction, Operand, SetValue, SyncAll
from npusim.jit.errors import KernelRuntimeError
from npusim.jit.flags import with_flags
from npusim.jit.layout import Layout
from npusim.jit.scalars import PlainValue
from npusim.jit.source import caller
from npusim.machine import Machine
from npusim.numerics import Array
from npusim.numerics.formats import int32

if TYPE_CHECKING:
    from npusim.jit.loops import RunningLoop

State = TypeVar("State")
_MOST_POLLS = 10_000
_current: ContextVar["Block | None"] = ContextVar("npusim_block", default=None)


@dataclass
class Launch:
    """What the blocks of one launch share."""

    machine: Machine
    blocks: int
    options: dict[str, Any]
    names: set[str]  # of tensors and buffers
    buffer_names: dict[tuple[str, int, int], str] = field(default_factory=dict)


class Block:
    def __init__(self, launch: Launch, index: int, wait_for_others: Callable[[], None]) -> None:
        self.launch, self.index, self.chip = launch, index, launch.machine.chip
        self.core = launch.machine.core(index)
        self.layout = Layout(self.core, launch.names, launch.buffer_names)
        self.instructions: list[Instruction] = []
        self.inserted: dict[int, list[Instruction]] = defaultdict(list)  # before the instruction at each position
        self.loops: list[RunningLoop] = []
        self.at_end: list[Callable[[], None]] = []
        self.inserts_flags: bool | None = launch.options["insert_sync"]
        self.entry: FrameType | None = None
        self._wait_for_others = wait_for_others
        self._states: dict[object, Any] = {}
        self._polls = 0

    def run(self, kernel: Callable[[], object]) -> tuple[Instruction, ...]:
        """The block's instructions, with the flags that are added for it."""
        token, self.entry = _current.set(self), sys._getframe()
        try:
            kernel()
            for action in self.at_end:
                action()
        finally:
            if overflow := self.layout.overflow():
                self.core.report(overflow)
            _current.reset(token)
            self.entry = None
            self._states.clear()  # these two refer back to the block, and would keep its UB alive
            self.at_end.clear()
        return () if self.core.ledger.failed else tuple(self._ordered())

    def _ordered(self) -> list[Instruction]:
        instructions = self.instructions
        if self.inserted:
            instructions = [each for i, last in enumerate(instructions) for each in (*self.inserted.get(i, ()), last)]
        if self.inserts_flags:
            return with_flags(instructions, self.chip)
        if self.launch.options["auto_sync"] and any(isinstance(each, GetValue | SetValue) for each in instructions):
            return with_flags(instructions, self.chip, only_scalar=True)
        return instructions

    def state(self, kind: Callable[["Block"], State]) -> State:
        """A frontend's own registers and bookkeeping for this block, made on first use."""
        if kind not in self._states:
            self._states[kind] = kind(self)
        return self._states[kind]

    def issue(self, instruction: Instruction) -> Array | None:
        self.instructions.append(instruction)
        return self.core.step(instruction)

    def get_value(self, element: Operand) -> PlainValue:
        load = GetValue(element, where=caller())
        self._polls = self._polls + 1 if self.instructions[-1:] == [load] else 0
        if self._polls == _MOST_POLLS:
            message = f"This reads one element {_MOST_POLLS:,} times running, and nothing can change it meanwhile. "
            self.refuse("deadlock", message + "To wait for another core, use sync_all().")
        code = self.issue(load)
        return PlainValue.from_code(0 if code is None else int(code[0]), element.dtype)

    def set_value(self, element: Operand, value: PlainValue) -> None:
        self.issue(SetValue(element, value.code, where=caller()))

    def sync_all(self) -> None:
        self.issue(SyncAll(where=caller()))
        if reason := SyncAll.refusal(self.launch.blocks, self.chip):
            self.refuse("deadlock", reason)
        self._wait_for_others()

    def report(self, kind: str, message: str, *others: Location | None) -> None:
        """A finding at the user's current line. The kernel goes on, and after an error the launch fails at its end."""
        self.core.report(Finding.of(kind, message, caller(), *others))

    def refuse(self, kind: str, message: str, *others: Location | None) -> NoReturn:
        """An error after which the kernel cannot go on."""
        self.core.ledger.note(Finding.of(kind, message, caller(), *others, core=self.index), fatal=True)
        raise ProgramError(self.core.ledger.findings)


def running_block() -> Block | None:
    return _current.get()


def current_block() -> Block:
    block = _current.get()
    if block is None:
        raise KernelRuntimeError(
            "This call works only inside a kernel. Put it in a @jit function, and launch that as kernel[cores](...)."
        )
    return block


def block_idx() -> PlainValue:
    return PlainValue(current_block().index, int32)


def block_num() -> PlainValue:
    return PlainValue(current_block().launch.blocks, int32)


def sync_all() -> None:
    """Waits until every block of the launch has come here and finished its earlier work."""
    current_block().sync_all()
