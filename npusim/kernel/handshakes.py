"""The calls with which one block signals to another through a workspace in GM, which must start as zeros.

Each signal is one 32-byte block of the workspace. A block waits for one by copying it to UB until it has changed.
"""

from npusim.chips import BLOCK_BYTES
from npusim.errors import Location
from npusim.isa import Copy, Operand, vector_instruction
from npusim.kernel.block import Block
from npusim.kernel.copies import copy_elements
from npusim.kernel.events import pipe_barrier
from npusim.kernel.results import hand_over
from npusim.numerics.formats import int32

_ELEMENTS = BLOCK_BYTES // int32.sizeof()


class _Slot:
    """Block number `slot` of the workspace, with a block of UB to work in."""

    def __init__(self, block: Block, gm: Operand, ub: Operand, slot: int, where: Location) -> None:
        self._block, self._where = block, where
        self._gm, self._ub = gm.viewed_as(int32).moved(slot * BLOCK_BYTES), ub.viewed_as(int32)

    def change(self, old: int, new: int) -> None:
        """Waits until it is `old`, and then sets it, between two barriers on all pipes."""
        block, where = self._block, self._where
        pipe_barrier(block, "ALL", where)
        while self._read() != old and not block.core.ledger.failed:
            pass
        hand_over(block, "S_V", where)
        block.issue(vector_instruction(block.chip, "duplicate", self._ub, extent=_ELEMENTS, scalar=new, where=where))
        hand_over(block, "V_MTE3", where)
        block.issue(Copy(self._gm, self._ub, BLOCK_BYTES, where=where))
        pipe_barrier(block, "ALL", where)

    def _read(self) -> int:
        copy_elements(self._block, self._ub, self._gm, _ELEMENTS, self._where)
        hand_over(self._block, "MTE2_S", self._where)
        return self._block.get_value(self._ub, self._where)


def ib_set(block: Block, gm: Operand, ub: Operand, block_index: int, event_id: int, where: Location) -> None:
    _Slot(block, gm, ub, event_id * block.block_count + block_index, where).change(0, 1)


def ib_wait(block: Block, gm: Operand, ub: Operand, block_index: int, event_id: int, where: Location) -> None:
    _Slot(block, gm, ub, event_id * block.block_count + block_index, where).change(1, 0)


def notify_next_block(block: Block, gm: Operand, ub: Operand, where: Location) -> None:
    if block.index < block.block_count - 1:
        ib_set(block, gm, ub, block.index, 0, where)


def wait_pre_block(block: Block, gm: Operand, ub: Operand, where: Location) -> None:
    if block.index:
        ib_wait(block, gm, ub, block.index - 1, 0, where)
