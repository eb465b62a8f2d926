"""One block of a running launch: it runs each instruction as the kernel issues it, and keeps the list."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, TypeVar

from npusim.errors import Finding, Location, ProgramError
from npusim.isa import GetValue, Instruction, Operand, ScalarWork, SetValue, SyncAll
from npusim.kernel.flags import FlagPlacer
from npusim.kernel.layout import BufferNames, Layout
from npusim.kernel.polling import WATCHED, Polling
from npusim.kernel.registers import Registers
from npusim.kernel.signals import Signals
from npusim.kernel.turns import Turns
from npusim.machine import Core
from npusim.numerics import Array

State = TypeVar("State")
_ADDRESS_OPERATIONS = 8  # so much arithmetic before a copy or vector instruction is part of the measured cost of issue


class Options(NamedTuple):
    """What the vendor's compiler is asked to do for a kernel."""

    insert_sync: bool | None = None  # place all the flags; if None, only once the kernel uses an automatic buffer
    auto_sync: bool = True  # place the flags to and from the scalar unit
    reuse_alloc: int = 0  # 1 or 2 lets automatic buffers share bytes


@dataclass(eq=False)
class RunningLoop:
    """A loop that the block is in. `slot` is the set of automatic buffers that this iteration uses, out of `slots`."""

    slots: int = 1
    slot: int = 0
    iteration: int = 0
    written_out: bool = False  # each iteration is separate code, with buffers of its own
    waits_for_stores: bool = False


class Shared(NamedTuple):
    """What the blocks of one launch have in common."""

    block_count: int
    options: Options
    buffer_names: BufferNames
    flags: FlagPlacer
    signals: Signals


class Block:
    def __init__(self, core: Core, shared: Shared, turns: Turns) -> None:
        self.core, self.chip, self.index = core, core.chip, core.block
        self.block_count, self.options, self._flags = shared.block_count, shared.options, shared.flags
        self.layout = Layout(core, shared.buffer_names)
        self.registers = Registers(core.chip)
        self.instructions: list[Instruction] = []
        self.inserted: dict[int, list[Instruction]] = defaultdict(list)  # before the instruction at each position
        self.loops: list[RunningLoop] = []
        self.at_end: list[Callable[[Location], None]] = []
        self.inserts_flags = shared.options.insert_sync
        self.scalar_operations = 0  # that the kernel has done since its last instruction
        self._turns = turns
        self._states: dict[object, Any] = {}
        self._polling = Polling(core, self.instructions, shared.signals, turns, shared.block_count)

    def run(self, kernel: Callable[["Block"], object], launched_at: Location) -> tuple[Instruction, ...]:
        """The block's instructions, with the flags that are added for it."""
        try:
            kernel(self)
            self._charge_arithmetic(self.scalar_operations, launched_at)
            for action in self.at_end:
                action(launched_at)
        finally:
            if overflow := self.layout.overflow():
                self.core.report(overflow)
            self._states.clear()  # these two refer back to the block, and would keep its UB alive
            self.at_end.clear()
        return () if self.core.ledger.failed else tuple(self._ordered())

    def _ordered(self) -> list[Instruction]:
        self._polling.end_spin()
        instructions, left_out = self.instructions, self._polling.left_out
        if self.inserted or left_out:
            instructions = []
            for position, instruction in enumerate(self.instructions):
                instructions += self.inserted.get(position, ())
                if position not in left_out:
                    instructions.append(instruction)
        if self.inserts_flags:
            return self._flags.with_flags(instructions)
        if self.options.auto_sync and not {GetValue, SetValue}.isdisjoint(map(type, instructions)):
            return self._flags.with_flags(instructions, only_scalar=True)
        return instructions

    def state(self, kind: Callable[["Block"], State]) -> State:
        """Another module's bookkeeping for this block, made on first use."""
        if kind not in self._states:
            self._states[kind] = kind(self)
        return self._states[kind]

    def issue(self, instruction: Instruction) -> Array | None:
        if self.scalar_operations:
            covered = 0 if instruction.pipe == "scalar" else _ADDRESS_OPERATIONS
            self._charge_arithmetic(self.scalar_operations - covered, instruction.where)
        self.instructions.append(instruction)
        if type(instruction) in WATCHED:
            return self._polling.step(instruction)
        return self.core.step(instruction)

    def _charge_arithmetic(self, operations: int, where: Location | None) -> None:
        self.scalar_operations = 0
        if operations > 0:
            self.instructions.append(ScalarWork(operations * self.chip.scalar_operation_cycles, where=where))

    def get_value(self, element: Operand, where: Location) -> int:
        """The element's code. For a four-bit type, the byte that holds it. Other blocks may run meanwhile."""
        code = self.issue(GetValue(element, where=where))
        return 0 if code is None else int(code[0])

    def set_value(self, element: Operand, code: int, where: Location) -> None:
        self.issue(SetValue(element, code, where=where))

    def sync_all(self, where: Location) -> None:
        """Returns once every other block has come to its own SyncAll, or ended."""
        self.issue(SyncAll(where=where))
        if hang := SyncAll.hang(self.block_count, self.chip):
            self._stop(hang.at(where, core=self.index))
        self._turns.wait_for_all()
        self._polling.passed_sync_all()

    def report(self, kind: str, problem: str, where: Location, *others: Location | None, **details: Any) -> None:
        """The kernel goes on past this finding, and after an error the launch fails at its end.

        The details are the advice and the facts, as for `Finding.of`.
        """
        self.core.report(Finding.of(kind, problem, where, *others, **details))

    def refuse(self, kind: str, problem: str, where: Location, *others: Location | None, **details: Any) -> NoReturn:
        """An error after which the kernel cannot go on."""
        self._stop(Finding.of(kind, problem, where, *others, core=self.index, **details))

    def _stop(self, finding: Finding) -> NoReturn:
        self.core.ledger.note(finding, fatal=True)
        raise ProgramError(self.core.ledger.findings)
