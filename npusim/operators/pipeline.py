"""Writes pipelined loops: load, compute and store each tile, with the flags that let the three pipes overlap.

Inputs and outputs each have `slots` sets of buffers, which tiles use in rotation. A slot's flag says that its buffers
are free. All start out free, so that every iteration of a loop is like the next. An operator describes one tile at a
time, with plain addresses, and `repeat` turns like tiles into a loop.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import structs

from npusim.isa import Copy, Flag, Instruction, SetFlag, WaitFlag
from npusim.program import Body, Loop
from npusim.program.loops import operand_fields

Items = list[Instruction | Loop]
Stage = Sequence[Instruction]  # work on the vector pipe, with any register writes that it needs first


class Slots(NamedTuple):
    """The sets of buffers that a tile uses."""

    input: int
    output: int


class Pipeline:
    """One core's program. Ask for `next_slots`, then write the `tile` that uses them."""

    def __init__(self, slots: int) -> None:
        self.next_slots = Slots(0, 0)
        self._slots = slots
        self._free_flags: dict[Flag, None] = {}  # in order of first use

    def body(self, set_up: Iterable[Instruction], work: Items) -> Body:
        return *set_up, *map(SetFlag, self._free_flags), *work, *map(WaitFlag, self._free_flags)

    def load_once(self, loads: Sequence[Copy]) -> list[Instruction]:
        """For buffers that every tile reads, such as scales."""
        return [*loads, *_hand_over(Flag("mte2", "vector"))] if loads else []

    def store_once(self, stores: Sequence[Copy]) -> list[Instruction]:
        """For a result that must be in GM before the core goes on."""
        return [*_hand_over(Flag("vector", "mte3")), *stores, *_hand_over(Flag("mte3", "scalar"))]

    def tile(self, loads: Sequence[Copy], stages: Sequence[Stage], stores: Sequence[Copy]) -> Items:
        """Without stages, the tile is stored from the buffers that it was loaded into."""
        slots = self.next_slots
        self.next_slots = Slots(self._after(slots.input, loads), self._after(slots.output, stores))
        if not stages:
            free = self._free(Flag("mte3", "mte2", slots.input))
            return [WaitFlag(free), *loads, *_hand_over(Flag("mte2", "mte3", slots.input)), *stores, SetFlag(free)]

        work = [list(stage) for stage in stages]
        before: list[Instruction] = []
        after: list[Instruction] = []
        if loads:
            free = self._free(Flag("vector", "mte2", slots.input))
            before = [WaitFlag(free), *loads, *_hand_over(Flag("mte2", "vector", slots.input))]
            work[_stages_using(stages, {load.dst.memory for load in loads})[-1]].append(SetFlag(free))
        if stores:
            free = self._free(Flag("mte3", "vector", slots.output))
            after = [*_hand_over(Flag("vector", "mte3", slots.output)), *stores, SetFlag(free)]
            work[_stages_using(stages, {store.src.memory for store in stores})[0]].insert(0, WaitFlag(free))
        return [*before, *(instruction for stage in work for instruction in stage), *after]

    def repeat(self, count: int, write: Callable[[int], Items]) -> Items:
        """`write(0)` to `write(count - 1)`, which may differ only in slots and in evenly spaced GM offsets."""
        start, items, period = self.next_slots, Items(), 0
        while period < count and (period == 0 or self.next_slots != start):
            items += write(period)
            period += 1
        done = period
        if period and count >= 2 * period:
            following = [item for index in range(period, 2 * period) for item in write(index)]
            items, done = [Loop(count // period, _stepping(items, following))], count // period * period
        for index in range(done, count):
            items += write(index)
        return items

    def _after(self, slot: int, copies: Sequence[Copy]) -> int:
        return (slot + 1) % self._slots if copies else slot

    def _free(self, flag: Flag) -> Flag:
        self._free_flags[flag] = None
        return flag


def _hand_over(flag: Flag) -> list[Instruction]:
    return [SetFlag(flag), WaitFlag(flag)]


def _stages_using(stages: Sequence[Stage], buffers: set[object]) -> list[int]:
    return [
        number
        for number, stage in enumerate(stages)
        if any(access.operand.memory in buffers for instruction in stage for access in instruction.accesses())
    ]


def _stepping(first: Sequence[Instruction | Loop], second: Sequence[Instruction | Loop], depth: int = 0) -> Body:
    """The body of the loop whose first two iterations these are."""
    body: Items = []
    for item, later in zip(first, second, strict=True):
        if isinstance(item, Loop):
            assert isinstance(later, Loop)
            body.append(Loop(item.count, _stepping(item.body, later.body, depth + 1)))
            continue
        for name in operand_fields(type(item)):
            operand = getattr(item, name)
            if step := getattr(later, name).offset - operand.offset:
                inner_steps = (*operand.steps, *[0] * depth)[:depth]
                item = structs.replace(item, **{name: operand.with_steps([*inner_steps, step])})
        body.append(item)
    return tuple(body)
