"""A block that polls GM waits until the store that it saw is complete. Such a launch is simulated in full."""

import simpy

from npusim.chips import Chip
from npusim.isa import WaitForStore
from npusim.program import Body, Program, written_out
from npusim.program.loops import without_loops
from npusim.timing.pipes import POLL, SIGNAL, Op


class AwaitedStores:
    """An event for each, whose value is the time when it is complete."""

    def __init__(self, program: Program, chip: Chip, env: simpy.Environment) -> None:
        self._chip = chip
        self._all_have_cores = program.blocks <= chip.cores
        instructions = (each for group in program.groups for each, _ in written_out(group.body))
        self.events = {(each.block, each.store): env.event() for each in instructions if type(each) is WaitForStore}

    def ops_of(self, block: int, body: Body) -> list[Op]:
        ops, stores = [], 0
        for instruction in without_loops(body):
            op = Op.of(instruction, self._chip)
            # A block that has no core yet might never get one, so only a wait that must end is timed.
            if isinstance(instruction, WaitForStore) and (self._all_have_cores or instruction.block < block):
                op = op._replace(kind=POLL, detail=self.events[instruction.block, instruction.store])
            ops.append(op)
            if any(each.writes and each.operand.in_gm and len(each.spans) for each in instruction.accesses()):
                stores += 1
                if (block, stores) in self.events:
                    ops.append(op._replace(kind=SIGNAL, issue_cycles=0.0, detail=self.events[block, stores]))
        return ops
