"""Warns of a loop that loads what an earlier iteration stored, which the vendor's compiler leaves unordered."""

from npusim.errors import Location
from npusim.isa import Copy
from npusim.kernel.block import Block, RunningLoop
from npusim.kernel.flags import block_conflicts

_MESSAGE = (
    "This load reads what an earlier iteration stored in {memory}. npusim orders the two, but the vendor's compiler "
    "overlaps iterations and may load stale values."
)
_ADVICE = "Pass gm_barrier=True to the loop."


class _CopiesInLoops:
    def __init__(self, block: Block) -> None:
        self._block = block
        self.copies: list[Copy] = []
        self.iterations: list[dict[RunningLoop, int]] = []
        block.at_end.append(self._check)

    def _check(self, launched_at: Location) -> None:
        copies = self.copies
        if {copy.src.memory for copy in copies if copy.src.in_gm}.isdisjoint(copy.dst.memory for copy in copies):
            return
        for store, load, *_ in block_conflicts(copies):
            if load.kind == "read" and load.access.operand.in_gm:
                before, now = self.iterations[store.who], self.iterations[load.who]
                loop = next((loop for loop in now if before.get(loop, now[loop]) != now[loop]), None)
                if loop and not loop.waits_for_stores:
                    loaded_at, stored_at = copies[load.who].where, copies[store.who].where
                    places, memory = (loaded_at or launched_at, stored_at), load.access.operand.memory.name
                    self._block.report("portability", _MESSAGE, *places, advice=_ADVICE, memory=memory)


def issue_copy(block: Block, copy: Copy) -> None:
    """Within a loop, it is also kept for the check."""
    if block.loops:
        state = block.state(_CopiesInLoops)
        state.copies.append(copy)
        state.iterations.append({loop: loop.iteration for loop in block.loops})
    block.issue(copy)
