"""Lets automatic buffers share UB, as the vendor's compiler does with `reuse_alloc`.

A kernel runs eagerly, so nobody knows yet whether a value will be needed again. Each expression therefore runs with
buffers of its own, even beyond the end of UB. Once the block has ended, its instructions show when each value was
alive. Expressions whose values were never alive together are then given the same place, and the instructions are
rewritten with the new addresses before they are checked for races and timed.

The two settings differ as far as the vendor's totals show:

1. An expression takes the first place that is free, and widens it if need be.
2. It takes the place of an operand that it may overwrite, or else the free place that fits best. A place that no copy
   touches needs no double buffering, and so exists once.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import structs

from npusim.isa import Buffer, Instruction, Operand, VectorInstruction
from npusim.isa.row import each_lane, form_of


class Step(NamedTuple):
    """An instruction, and the buffers that get a new value from it on."""

    instruction: Instruction
    claimed: Sequence[Buffer] = ()


@dataclass(eq=False)
class _Group:
    """One expression's buffers: one for each set of the loops around it."""

    buffers: Sequence[Buffer]
    rivals: set["_Group"] = field(default_factory=set)  # those that were alive at the same time
    overwrites: list["_Group"] = field(default_factory=list)  # operands of an element-wise instruction that wrote it
    is_copied: bool = False


@dataclass(eq=False)
class _Place:
    sets: int
    groups: list[_Group] = field(default_factory=list)

    @property
    def nbytes(self) -> int:
        return max(group.buffers[0].nbytes for group in self.groups)

    def is_free_for(self, group: _Group) -> bool:
        return self.sets == len(group.buffers) and group.rivals.isdisjoint(self.groups)

    @property
    def needs_every_set(self) -> bool:
        return any(group.is_copied or group in group.rivals for group in self.groups)


def shared_addresses(
    groups: Iterable[Sequence[Buffer]], steps: Iterable[Step], setting: int, base: int
) -> dict[Buffer, int]:
    """The address of each buffer, from `base` up. `groups` come in the order in which they were first used."""
    in_order = [_Group(buffers) for buffers in groups]
    _find_rivals({buffer: group for group in in_order for buffer in group.buffers}, steps)
    places: list[_Place] = []
    for group in in_order:
        free = [place for place in places if place.is_free_for(group)]
        if not free:
            chosen = _Place(len(group.buffers))
            places.append(chosen)
        elif setting == 1:
            chosen = free[0]
        else:
            chosen = _best(free, group)
        chosen.groups.append(group)

    addresses: dict[Buffer, int] = {}
    for place in places:
        step = place.nbytes if setting == 1 or place.needs_every_set else 0
        for group in place.groups:
            addresses |= {buffer: base + slot * step for slot, buffer in enumerate(group.buffers)}
        base += place.nbytes + (place.sets - 1) * step
    return addresses


def _best(free: list[_Place], group: _Group) -> _Place:
    for operand in reversed(group.overwrites):
        for place in free:
            if operand in place.groups:
                return place
    nbytes = group.buffers[0].nbytes
    return min(free, key=lambda place: (max(nbytes - place.nbytes, 0), place.nbytes))


def _find_rivals(group_of: Mapping[Buffer, _Group], steps: Iterable[Step]) -> None:
    alive: list[_Life] = []
    for life in sorted(_lives(group_of, steps), key=lambda life: life.start):
        alive = [other for other in alive if other.stop >= life.start]
        for other in alive:
            life.group.rivals.add(other.group)
            other.group.rivals.add(life.group)
        alive.append(life)


@dataclass(slots=True)
class _Life:
    """Of one value. An instruction reads at twice its position, and may write half a step later."""

    group: _Group
    start: int
    stop: int


def _lives(group_of: Mapping[Buffer, _Group], steps: Iterable[Step]) -> list[_Life]:
    lives: list[_Life] = []
    latest: dict[Buffer, _Life] = {}
    claimed: set[Buffer] = set()
    for position, (instruction, newly_claimed) in enumerate(steps):
        claimed.update(newly_claimed)
        in_place, sources = _may_work_in_place(instruction), []
        for operand, writes, _ in instruction.accesses():
            buffer = operand.memory
            if not isinstance(buffer, Buffer) or (group := group_of.get(buffer)) is None:
                continue
            time = 2 * position + 1 if writes and in_place else 2 * position
            if buffer not in latest or (writes and buffer in claimed):
                claimed.discard(buffer)
                latest[buffer] = _Life(group, time, time)
                lives.append(latest[buffer])
            latest[buffer].stop = time
            group.is_copied |= instruction.pipe != "vector"
            if not writes:
                sources.append(group)
            elif in_place and not group.overwrites:
                group.overwrites = sources
    return lives


def _may_work_in_place(instruction: Instruction) -> bool:
    if not (isinstance(instruction, VectorInstruction) and isinstance(instruction.extent, int)):
        return False
    given = instruction.form.given
    is_element_wise = instruction.form.runs_in_lockstep and all(role.shape is each_lane for role in given)
    return is_element_wise and len({(operand.dtype.bits, operand.offset) for operand in given.values()}) == 1


def relocated(instruction: Instruction, moved: Mapping[Buffer, Buffer]) -> Instruction:
    def new(operand: Operand) -> Operand:
        memory = operand.memory
        return structs.replace(operand, memory=moved.get(memory, memory)) if isinstance(memory, Buffer) else operand

    if isinstance(instruction, VectorInstruction):
        form = instruction.form
        operands = tuple([operand and new(operand) for operand in form.operands])
        return structs.replace(instruction, form=form_of(form.row, operands, form.extent, form.arguments, form.quirks))
    fields = structs.asdict(instruction)
    changes = {name: new(value) for name, value in fields.items() if isinstance(value, Operand)}
    return structs.replace(instruction, **changes) if changes else instruction
