"""The first fast path: one simulated core stands for a group of cores that do the same at about the same time."""

import math
from itertools import pairwise
from typing import NamedTuple

from npusim.chips import Chip
from npusim.isa import Copy
from npusim.numerics import ceil_div
from npusim.program import Body, Group, Program, with_loop_counts
from npusim.timing.l2 import GroupSlices

_CORE_GROUPS = 8
# In a short launch the start of each core matters. A long one has, per core, some copies of many bytes, or many copies.
_SOME_COPIES, _MANY_BYTES, _MANY_COPIES = 16, 2**20, 96


class CoreGroup(NamedTuple):
    """`size` blocks from `first` on. `slices` holds the part of each tensor that block 0 would keep to."""

    first: int
    size: int
    body: Body
    slices: dict[str, range]

    @property
    def middle(self) -> float:
        """Its place in the order of launching."""
        return self.first + (self.size - 1) / 2

    def slices_in_l2(self) -> list[GroupSlices]:
        return [
            GroupSlices(tensor, own.start + self.first * len(own), len(own), self.size)
            for tensor, own in self.slices.items()
        ]


def core_groups(program: Program, chip: Chip, fast_paths: bool) -> list[CoreGroup]:
    may_group = fast_paths and program.blocks <= chip.cores
    size = ceil_div(program.blocks, _CORE_GROUPS) if may_group else 1
    # The first cores set how soon memory fills up, and the last one when the launch ends, so those groups are small.
    cuts = {1, 3, *range(size, program.blocks, size), program.blocks - 1}
    groups = []
    for group in program.groups:
        blocks = group.blocks
        slices = _own_slices(group) if min(size, len(blocks)) > 1 else None
        firsts = [block for block in blocks if slices is None or block in cuts or block == blocks.start]
        for first, stop in pairwise([*firsts, blocks.stop]):
            groups.append(CoreGroup(first, stop - first, group.body, slices or {}))
    return groups


def _own_slices(group: Group) -> dict[str, range] | None:
    """None unless the launch is long and each block keeps to its own slice of every tensor."""
    lows: dict[str, int] = {}
    highs: dict[str, int] = {}
    core_steps: dict[str, int] = {}
    copies = moved = 0
    for instruction, counts in with_loop_counts(group.body):
        if not isinstance(instruction, Copy):
            continue
        for access in instruction.accesses():
            gm, tensor = access.operand, access.operand.memory.name
            if not gm.in_gm:
                continue
            copies += math.prod(counts)
            moved += math.prod(counts) * access.reach
            travels = [step * (count - 1) for step, count in zip(gm.steps, counts, strict=False)]
            lowest = gm.offset + sum(travel for travel in travels if travel < 0)
            highest = gm.offset + sum(travel for travel in travels if travel > 0)
            lows[tensor] = min(lows.get(tensor, lowest), lowest)
            highs[tensor] = max(highs.get(tensor, 0), highest + access.reach)
            if core_steps.setdefault(tensor, gm.core_step) != gm.core_step:
                return None
    are_disjoint = all(highs[tensor] - lows[tensor] <= step for tensor, step in core_steps.items())
    is_long = copies > _MANY_COPIES or (copies > _SOME_COPIES and moved > _MANY_BYTES)
    if not (are_disjoint and is_long):
        return None
    return {tensor: range(low, low + core_steps[tensor]) for tensor, low in lows.items()}
