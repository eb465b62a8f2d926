"""One launch of a user's kernel: its blocks run, then their instructions are checked and timed as a program."""

from collections.abc import Callable
from functools import partial

from npusim.errors import Location, ProgramError
from npusim.isa import Instruction
from npusim.kernel.arrays import GlobalMemory
from npusim.kernel.block import Block, Options, Shared
from npusim.kernel.errors import KernelValueError
from npusim.kernel.flags import FlagPlacer
from npusim.kernel.layout import BufferNames
from npusim.kernel.signals import Signals
from npusim.kernel.turns import Turns
from npusim.machine import Machine
from npusim.numerics import Array
from npusim.operators.advice import with_chain
from npusim.program import Group, Program
from npusim.program.program import MOST_BLOCKS
from npusim.program.rolling import rolled_groups
from npusim.runtime import Device, Result

_LEAST_ROLLED = 4096  # instructions; a smaller launch is checked and timed one instruction at a time


def check_block_count(blocks: int) -> None:
    if not 1 <= blocks <= MOST_BLOCKS:
        raise KernelValueError(f"A kernel runs on 1 to {MOST_BLOCKS:,} blocks, not {blocks:,}.")


class Launch:
    """The kernel changes the arrays of `memory` in place. `where` is the line that launches it."""

    def __init__(
        self, name: str, blocks: int, device: Device, memory: GlobalMemory, options: Options, where: Location
    ) -> None:
        check_block_count(blocks)
        device.check_fits(sum(tensor.nbytes for tensor in memory.tensors))
        self._name, self._blocks, self._device, self._memory, self._where = name, blocks, device, memory, where
        self._machine = Machine(device.chip, memory.bytes, device.ledger())
        self._machine.ledger.advise = partial(with_chain, device.chip)
        self._shared = Shared(blocks, options, BufferNames(memory.bytes), FlagPlacer(device.chip), Signals())
        self._bodies: dict[int, tuple[Instruction, ...]] = {}

    def run(
        self,
        kernel: Callable[[Block], object],
        ub_of: Callable[[int], Array] | None = None,
        on_resume: Callable[[], object] | None = None,
    ) -> None:
        """Calls `kernel` with each block. One that waits for another keeps its thread, and the next gets another.

        `ub_of` gives the bytes for each block's UB, where the kernel needs them in a certain place. `on_resume`
        is called in a block's thread whenever it goes on after waiting.
        """

        def run_block(index: int) -> None:
            core = self._machine.core(index, ub_of(index) if ub_of else None)
            block = Block(core, self._shared, turns)
            self._bodies[index] = block.run(kernel, self._where)

        ledger, turns = self._machine.ledger, Turns(self._blocks, self._device.chip.cores, run_block, on_resume)
        try:
            turns.run()
        except ProgramError as error:
            noted = {(finding.kind, finding.locations) for finding in ledger.findings}
            for finding in error.findings:
                if (finding.kind, finding.locations) not in noted:
                    ledger.note(finding, fatal=True)
            raise ProgramError(ledger.findings).with_traceback(error.__traceback__) from None
        except Exception:
            if ledger.failed:  # the kernel went on past that error, and tripped over what it left
                ledger.raise_errors()
            raise

    def finish(self) -> Result:
        """Checks and times what the blocks issued."""
        if not self._machine.ledger.failed:
            self._memory.copy_back()
        program = Program(self._name, tuple(self._memory.tensors), self._groups())
        return self._device.finish(program, self._machine, self._memory.aliases)

    def _groups(self) -> tuple[Group, ...]:
        bodies = [self._bodies[index] for index in range(self._blocks)]
        if sum(map(len, bodies)) < _LEAST_ROLLED:
            return tuple(Group(range(index, index + 1), body) for index, body in enumerate(bodies))
        # Views whose ends differ would keep blocks apart, and their ends matter only if some access went past one.
        went_outside = any(finding.kind == "out-of-bounds" for finding in self._machine.ledger.findings)
        return rolled_groups(bodies, keep_bounds=went_outside)
