"""Writes the operator's program: load, convert and store each tile, with the flags that order them."""

from collections.abc import Sequence

from npusim.chips import Chip
from npusim.isa import (
    Copy,
    CopyPad,
    CpuCast,
    Flag,
    Instruction,
    Operand,
    ScalarWork,
    SetControl,
    SetDeqScale,
    SetFlag,
    Tensor,
    WaitFlag,
    round_up,
)
from npusim.numerics import ceil_div
from npusim.operators.links import Link, Plan
from npusim.operators.tiling import Share, Split
from npusim.program import Body, Group, Loop, Program


def cast_program(chip: Chip, plan: Plan, split: Split, shape: tuple[int, ...]) -> Program:
    """Its tensors are `x` and `y`, padded to whole blocks."""
    x, y = (
        Tensor(name, dtype, shape, round_up(dtype.nbytes(split.elements)))
        for name, dtype in (("x", plan.src), ("y", plan.dst))
    )
    if plan.engine == "aicpu" and split.elements:
        task = CpuCast(Operand(y, y.dtype), Operand(x, x.dtype), split.elements, plan.steps)
        return Program("cast", (x, y), (Group(range(1), (task,)),))
    writer = _Writer(chip, plan, split, x, y)
    return Program("cast", (x, y), tuple(Group(share.cores, writer.body(share)) for share in split.shares))


def register_writes(chip: Chip, links: Sequence[Link]) -> tuple[list[Instruction], list[list[Instruction]]]:
    """What to set once, and what to set before each link because the links disagree."""
    once: list[Instruction] = [SetDeqScale(1.0)] * any(step.op == "deq" for link in links for step in link.steps)
    each: list[list[Instruction]] = [[] for _ in links]
    for field, default in chip.default_saturation._asdict().items():
        governed = {
            index: getattr(link.saturation, field)
            for index, link in enumerate(links)
            if link.dst.is_integer == (field == "integers")
        }
        if len(set(governed.values())) > 1:
            for index, on in governed.items():
                each[index].append(SetControl(field, on))
        elif governed and default not in governed.values():
            once.append(SetControl(field, not default))
    return once, each


class _Writer:
    def __init__(self, chip: Chip, plan: Plan, split: Split, x: Tensor, y: Tensor) -> None:
        self.chip, self.split, self.x, self.y = chip, split, x, y
        self.links = plan.vector_links(chip)
        self.set_up, self.before_link = register_writes(chip, self.links)

    def body(self, share: Share) -> Body:
        tile, buffers = self.split.tile, len(self.split.slots.inputs)
        tiles = ceil_div(share.elements, tile)
        turns = share.elements // (tile * buffers)
        # Every buffer starts out free, so that each turn of the loop is like the next.
        free = [flag for slot in range(min(buffers, tiles)) for flag in self._free_flags(slot)]
        body: list[Instruction | Loop] = [
            ScalarWork(self.chip.operator_setup_cycles),
            *self.set_up,
            *map(SetFlag, free),
        ]
        if turns > 1:
            turn = (each for slot in range(buffers) for each in self._tile(share, slot, slot, tile * buffers))
            body.append(Loop(turns, tuple(turn)))
        for index in range(turns * buffers if turns > 1 else 0, tiles):
            body += self._tile(share, index, index % buffers, 0)
        return *body, *map(WaitFlag, free)

    def _free_flags(self, slot: int) -> list[Flag]:
        if not self.links:
            return [Flag("mte3", "mte2", slot)]
        return [Flag("vector", "mte2", slot), Flag("mte3", "vector", slot)]

    def _tile(self, share: Share, index: int, slot: int, stride: int) -> list[Instruction]:
        split, slots = self.split, self.split.slots
        count = min(split.tile, share.elements - index * split.tile)
        core_stride = share.elements if len(share.cores) > 1 else 0
        start = share.start - share.cores.start * core_stride + index * split.tile
        x, y = (
            Operand(tensor, tensor.dtype, size(start), step=size(stride), core_step=size(core_stride))
            for tensor, size in ((self.x, self.x.dtype.nbytes), (self.y, self.y.dtype.nbytes))
        )
        source, result = (
            Operand(slots.inputs[slot], x.dtype),
            Operand((slots.outputs or slots.inputs)[slot], y.dtype),
        )
        copy = CopyPad if split.exact_copies else Copy
        load, store = copy(source, x, x.dtype.nbytes(count)), copy(y, result, y.dtype.nbytes(count))
        if not self.links:
            (free,), loaded = self._free_flags(slot), Flag("mte2", "mte3", slot)
            return [WaitFlag(free), load, SetFlag(loaded), WaitFlag(loaded), store, SetFlag(free)]

        input_free, output_free = self._free_flags(slot)
        loaded, converted = Flag("mte2", "vector", slot), Flag("vector", "mte3", slot)
        instructions = [WaitFlag(input_free), load, SetFlag(loaded), WaitFlag(loaded)]
        for position, link in enumerate(self.links):
            is_last = position == len(self.links) - 1
            target = result if is_last else Operand(slots.temporaries[position % 2], link.dst)
            instructions += [WaitFlag(output_free)] * is_last + self.before_link[position]
            instructions.append(link.instruction(self.chip, target, source, count))
            instructions += [SetFlag(input_free)] * (position == 0)
            source = target
        return [*instructions, SetFlag(converted), WaitFlag(converted), store, SetFlag(output_free)]
