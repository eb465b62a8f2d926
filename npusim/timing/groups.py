"""The first short cut: one simulated core stands for a crew of cores that do the same at about the same time."""

from itertools import pairwise
from typing import NamedTuple

from npusim.chips import Chip
from npusim.isa import Copy
from npusim.numerics import ceil_div
from npusim.program import Body, Group, Program, written_out
from npusim.timing.l2 import Pool

_CREWS = 8
# In a short launch the start of each core matters. A long one has, per core, some copies of many bytes, or many copies.
_SOME_COPIES, _MANY_BYTES, _MANY_COPIES = 16, 2**20, 96


class Crew(NamedTuple):
    """`size` blocks from `first` on. `slices` holds the part of each tensor that block 0 would keep to."""

    first: int
    size: int
    start_slot: float  # its place in the order of launching
    body: Body
    slices: dict[str, range]

    def pools(self) -> list[Pool]:
        return [Pool(name, own.start + self.first * len(own), len(own), self.size) for name, own in self.slices.items()]


def crews_of(program: Program, chip: Chip, shortcuts: bool) -> list[Crew]:
    size = ceil_div(program.blocks, _CREWS) if shortcuts and program.blocks <= chip.cores else 1
    # The first cores set how soon memory fills up, and the last one when the launch ends, so those crews are small.
    cuts = {1, 3, *range(size, program.blocks, size), program.blocks - 1}
    crews = []
    for group in program.groups:
        blocks = group.blocks
        slices = _own_slices(group) if min(size, len(blocks)) > 1 else None
        firsts = [block for block in blocks if slices is None or block in cuts or block == blocks.start]
        for first, stop in pairwise([*firsts, blocks.stop]):
            crews.append(Crew(first, stop - first, (first + stop - 1) / 2, group.body, slices or {}))
    return crews


def _own_slices(group: Group) -> dict[str, range] | None:
    """None unless the launch is long and each block keeps to its own slice of every tensor."""
    lows: dict[str, int] = {}
    highs: dict[str, int] = {}
    core_steps: dict[str, int] = {}
    copies = moved = 0
    for instruction, count in written_out(group.body):
        for access in instruction.accesses() if isinstance(instruction, Copy) else ():
            gm, name = access.operand, access.operand.memory.name
            if gm.in_gm:
                copies += count
                moved += count * access.reach
                ends = gm.offset, gm.offset + gm.step * (count - 1)
                lows[name] = min(lows.get(name, gm.offset), *ends)
                highs[name] = max(highs.get(name, 0), max(ends) + access.reach)
                if core_steps.setdefault(name, gm.core_step) != gm.core_step:
                    return None
    disjoint = all(highs[name] - lows[name] <= step for name, step in core_steps.items())
    is_long = copies > _MANY_COPIES or (copies > _SOME_COPIES and moved > _MANY_BYTES)
    return {name: range(low, low + core_steps[name]) for name, low in lows.items()} if disjoint and is_long else None
