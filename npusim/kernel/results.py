"""What vector instructions leave in special registers. The scalar unit waits for the vector pipe to read one."""

from npusim.chips import products_where
from npusim.errors import Location
from npusim.isa.instruction import offered_by
from npusim.isa.rows.partial_reductions import EXTREME
from npusim.isa.rows.reductions import SUM
from npusim.isa.rows.selection import KEPT
from npusim.kernel.block import Block
from npusim.kernel.events import set_flag, wait_flag
from npusim.numerics import DType


def hand_over(block: Block, event: str, where: Location) -> None:
    """A flag that a call sets and waits for itself. It takes the last id, which kernels are told to leave alone."""
    set_flag(block, event, block.chip.event_ids - 1, where)
    wait_flag(block, event, block.chip.event_ids - 1, where)


def kept_count(block: Block, where: Location) -> int:
    """How many elements the latest GatherMask kept."""
    hand_over(block, "V_S", where)
    return int(block.core.special.get(KEPT, 0))


def sum_code(block: Block, dtype: DType, where: Location) -> int:
    """GetAccVal: the total of the latest ReduceSum."""
    return _codes(block, SUM, "ReduceSum", "reduce_sum", dtype, where)[0]


def extreme_codes(block: Block, dtype: DType, where: Location) -> list[int]:
    """GetReduceMaxMinCount: the extreme of the latest reduction to a maximum or a minimum, and its index."""
    return _codes(block, EXTREME, "WholeReduceMax or WholeReduceMin", "whole_reduce_max", dtype, where)


def _codes(block: Block, register: str, setter: str, key: str, dtype: DType, where: Location) -> list[int]:
    if "keeps-result" not in block.chip.quirks_of(key):
        advice = offered_by(products_where(lambda other: "keeps-result" in other.quirks_of(key)))
        problem = "{chip} keeps no result of {setter} in a register."
        block.report("unsupported", problem, where, advice=advice, chip=block.chip.name, setter=setter)
    hand_over(block, "V_S", where)
    if register not in block.core.special:
        problem, advice = "This reads a register that nothing has set.", "Call {setter} first."
        block.report("uninitialised-read", problem, where, advice=advice, setter=setter)
    return [int(code) % 2**dtype.bits for code in block.core.special.get(register, (0, 0))]
