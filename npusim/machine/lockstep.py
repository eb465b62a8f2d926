"""Runs all the blocks of a group at once, so that each instruction costs a few NumPy calls for all of them.

Every block still has a UB of its own, and every byte goes through it. The order of the blocks cannot matter, because
this is only for trusted programs: those without races, which read nothing in UB that they have not written.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from npusim.chips import Chip
from npusim.isa import Buffer, Instruction, Operand, SyncAll
from npusim.machine.core import Core
from npusim.machine.ledger import Ledger
from npusim.numerics import Array
from npusim.program import Group, unrolled, written_out


def can_run_in_lockstep(group: Group, chip: Chip) -> bool:
    for instruction, _ in written_out(group.body):
        if isinstance(instruction, SyncAll):
            return False
        for memory in (access.operand.memory for access in instruction.accesses()):
            if isinstance(memory, Buffer) and memory.address + memory.nbytes > chip.ub_bytes:
                return False  # an overflow that the user allowed
    return True


class LockstepCores(Core):
    """Stands for every block of a group. `view` is that of one block, and `views` has a row for each."""

    def __init__(self, chip: Chip, gm: dict[str, Array], ledger: Ledger, group: Group) -> None:
        super().__init__(chip, gm, ledger, group.blocks.start, ub=np.empty(0, np.uint8))
        self._group = group
        self._ubs = np.empty((len(group.blocks), chip.ub_bytes), np.uint8)

    def run(self) -> None:
        for instruction, iterations in unrolled(self._group.body):
            self._iterations = iterations
            if instruction.runs_in_lockstep:
                instruction.execute_in_lockstep(self)
            elif instruction.accesses():
                self._execute_on_each(instruction)
            else:
                instruction.execute(self)

    def views(self, operand: Operand) -> Array:
        if not operand.in_gm:
            return self._ubs[:, operand.address() :]
        memory, blocks = self.memory_of(operand), self._group.blocks
        first, last = (operand.address(block, self._iterations) for block in (blocks[0], blocks[-1]))
        return as_strided(memory[first:], (len(blocks), memory.size - max(first, last)), (operand.core_step, 1))

    def _execute_on_each(self, instruction: Instruction) -> None:
        for block, ub in zip(self._group.blocks, self._ubs, strict=True):
            self.block, self.ub = block, ub
            instruction.execute(self)
