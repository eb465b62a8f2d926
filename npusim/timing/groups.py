"""The first short cut: one simulated core stands for a crew of cores that do the same at about the same time."""

from typing import NamedTuple

from npusim.chips import Chip
from npusim.program import Body, Copy, Group, Program, written_out

_CREWS = 8
_FULL_UP_TO_COPIES = 12  # per core; in shorter launches the start of each core matters


class Crew(NamedTuple):
    """`size` blocks from `first` on. `origins` holds the lowest offset that block 0 would touch in each tensor."""

    first: int
    size: int
    start_slot: float  # its place in the order of launching
    body: Body
    origins: dict[str, int]


def crews_of(program: Program, chip: Chip, shortcuts: bool) -> list[Crew]:
    size = -(-program.blocks // _CREWS) if shortcuts and program.blocks <= chip.cores else 1
    crews = []
    for group in program.groups:
        origins = _disjoint_origins(group) if min(size, len(group.blocks)) > 1 else None
        count = len(group.blocks) if origins is None else -(-len(group.blocks) // size)
        blocks = group.blocks
        for index in range(count):
            members = blocks[index * len(blocks) // count : (index + 1) * len(blocks) // count]
            # The first crew starts with the first core and the last with the last: those two bound the launch.
            slot = members.start + (len(members) - 1) * members.start / max(1, program.blocks - len(members))
            crews.append(Crew(members.start, len(members), slot, group.body, origins or {}))
    return crews


def _disjoint_origins(group: Group) -> dict[str, int] | None:
    """None unless the launch is long and each block keeps to its own slice of every tensor."""
    lows: dict[str, int] = {}
    highs: dict[str, int] = {}
    core_steps: dict[str, int] = {}
    copies = 0
    for instruction, count in written_out(group.body):
        for access in instruction.accesses() if isinstance(instruction, Copy) else ():
            gm, name = access.operand, access.operand.memory.name
            if gm.in_gm:
                copies += count
                ends = gm.offset, gm.offset + gm.step * (count - 1)
                lows[name] = min(lows.get(name, gm.offset), *ends)
                highs[name] = max(highs.get(name, 0), max(ends) + access.reach)
                if core_steps.setdefault(name, gm.core_step) != gm.core_step:
                    return None
    disjoint = all(highs[name] - lows[name] <= step for name, step in core_steps.items())
    return lows if disjoint and copies > _FULL_UP_TO_COPIES else None
