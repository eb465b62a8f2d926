"""The values of one launch: GM, and a core for each block."""

from collections.abc import Iterator
from functools import lru_cache, partial

from npusim.chips import Chip
from npusim.isa import Instruction, SyncAll, WaitForStore
from npusim.machine.checked_core import CheckedCore, Facts
from npusim.machine.core import Core
from npusim.machine.ledger import Ledger
from npusim.machine.lockstep import LockstepCores, can_run_in_lockstep
from npusim.machine.store_log import StoreLog
from npusim.numerics import Array
from npusim.program import Body, Program, unrolled


class Machine:
    """`gm` maps each tensor's name to its bytes, which the launch changes in place."""

    def __init__(self, chip: Chip, gm: dict[str, Array], ledger: Ledger, checked: bool = True) -> None:
        self.chip, self.gm, self.ledger, self.checked = chip, gm, ledger, checked
        self.stores = StoreLog()
        self._facts_of = lru_cache(maxsize=4096)(partial(Facts.of, chip, ledger))

    def core(self, block: int, ub: Array | None = None) -> Core:
        """A core with a fresh UB. `ub` gives the bytes to keep it in, such as memory that another process shares."""
        if self.checked:
            return CheckedCore(self.chip, self.gm, self.ledger, block, self._facts_of, self.stores, ub)
        return Core(self.chip, self.gm, self.ledger, block, ub=ub)

    def run(self, program: Program) -> None:
        if not self.checked and all(can_run_in_lockstep(group, self.chip) for group in program.groups):
            for group in program.groups:
                LockstepCores(self.chip, self.gm, self.ledger, group).run()
        else:
            self._run_block_by_block(program)
        if self.ledger.failed:
            self.ledger.raise_errors()

    def _run_block_by_block(self, program: Program) -> None:
        """Blocks run one after another, and take turns wherever one waits."""
        stores_made: dict[int, int] = {}  # by each block, when it last paused

        def has_happened(wait: Instruction) -> bool:
            return isinstance(wait, WaitForStore) and stores_made.get(wait.block, 0) >= wait.store

        running = {block: self._until_each_wait(block, body, stores_made) for block, body in program.bodies()}
        waiting: dict[int, Instruction] = {}
        ready = list(running)
        while ready:
            for block in ready:
                waiting.pop(block, None)
                if wait := next(running[block], None):
                    waiting[block] = wait
            # If no store ends a wait, all go on: from a SyncAll, or from a hang that the hazard check will report.
            ready = [block for block, wait in waiting.items() if has_happened(wait)] or sorted(waiting)

    def _until_each_wait(self, block: int, body: Body, stores_made: dict[int, int]) -> Iterator[Instruction]:
        core = self.core(block)
        for instruction, iterations in unrolled(body):
            core.step(instruction, iterations)
            if isinstance(instruction, (SyncAll, WaitForStore)):
                stores_made[block] = core.stores_made
                yield instruction
        stores_made[block] = core.stores_made
