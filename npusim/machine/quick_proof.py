"""Shows that a program with loops and groups has no hazard, without following every iteration of every block.

It has two halves. If no byte of GM that is written is touched by any other access, then GM has no race, whatever
the order. That leaves UB and the flags, which are the same for every block of a group and in every iteration.

Suppose that with each loop cut to two iterations, every flag is set and waited for by turns, the set first. Then
each iteration leaves the flags as it found them, and all that orders two instructions lies between them in the
program. So whatever orders the first iteration against the second orders any iteration against the next. And a pipe
never forgets what it has waited for, so it is ordered against all later ones too. Hence if the shortened block has
no race, the whole one has none.

The proof can only say yes. A program that it cannot clear gets the full check, which words the findings.
"""

from collections import defaultdict

import numpy as np
from msgspec import structs

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa import Access, Flag, SetFlag, SetValue, WaitFlag
from npusim.machine.happens_before import BlockOrder, Event
from npusim.machine.hazards import races
from npusim.numerics import Array
from npusim.program import Body, Group, Loop, Program, unrolled, with_loop_counts
from npusim.program.conflicts import Touch, kind_of

_KEPT_ITERATIONS = 2


def is_hazard_free(program: Program, chip: Chip) -> bool:
    """False means only that the proof does not apply."""
    if not any(map(_repeats, program.groups)) or not _stores_are_exclusive(program):
        return False
    sync_counts = set()
    for group in program.groups:
        body = _shortened(group.body)
        if not _flags_alternate(body):
            return False
        findings: list[Finding] = []
        order = BlockOrder(group.blocks.start, body, chip, findings.append)
        if findings or order.waits or _races_in_ub(order.events):
            return False
        sync_counts.add(len(order.syncs))
    return sync_counts == {0} or (len(sync_counts) == 1 and program.blocks <= chip.cores)


def _repeats(group: Group) -> bool:
    """Where nothing does, the full check is as quick."""
    return len(group.blocks) > 1 or any(isinstance(item, Loop) for item in group.body)


def _races_in_ub(events: list[Event]) -> bool:
    touches = [
        Touch(event, event.pipe, kind_of(event.instruction, access), access, access.operand.address())
        for event in events
        for access in event.instruction.accesses()
        if not access.operand.in_gm
    ]
    return any(races(touches))


def _shortened(body: Body) -> Body:
    return tuple(
        structs.replace(item, count=min(item.count, _KEPT_ITERATIONS), body=_shortened(item.body))
        if isinstance(item, Loop)
        else item
        for item in body
    )


def _flags_alternate(body: Body) -> bool:
    raised: set[Flag] = set()
    for instruction, _ in unrolled(body):
        if isinstance(instruction, (SetFlag, WaitFlag)):
            if (instruction.flag in raised) != isinstance(instruction, WaitFlag):
                return False
            raised ^= {instruction.flag}
    return True


def _stores_are_exclusive(program: Program) -> bool:
    """Whether each byte of GM that is written is touched just once."""
    places: dict[tuple[str, bool], list[tuple[Access, range, tuple[int, ...]]]] = defaultdict(list)
    for group in program.groups:
        for instruction, counts in with_loop_counts(group.body):
            if isinstance(instruction, SetValue) and instruction.element.in_gm and program.blocks > 1:
                return False  # it writes a whole cache line
            for access in instruction.accesses():
                if access.operand.in_gm:
                    places[access.operand.memory.name, access.writes].append((access, group.blocks, counts))

    for name in [name for name, writes in places if writes]:
        written = np.concatenate([_ranges(*place) for place in places[name, True]])
        starts, stops = written[np.argsort(written[:, 0])].T
        if (starts[1:] < stops[:-1]).any():
            return False
        for place in places[name, False]:
            read_starts, read_stops = _ranges(*place).T
            ended_before = np.searchsorted(stops, read_starts, "right")
            begun_before_its_end = np.searchsorted(starts, read_stops, "left")
            if (begun_before_its_end > ended_before).any():
                return False
    return True


def _ranges(access: Access, blocks: range, counts: tuple[int, ...]) -> Array:
    """Rows of (start, stop), for every block and every iteration of the loops with these counts."""
    operand = access.operand
    addresses = operand.offset + operand.core_step * np.arange(blocks.start, blocks.stop)
    steps = (*operand.steps, *[0] * len(counts))
    for count, step in zip(counts, steps, strict=False):
        addresses = np.add.outer(addresses, step * np.arange(count)).ravel()
    return np.add.outer(addresses, access.spans).reshape(-1, 2)
