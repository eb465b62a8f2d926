"""Writes the cast operator's program: load, convert and store each tile."""

from collections.abc import Sequence

from npusim.chips import Chip
from npusim.isa import (
    Copy,
    CopyPad,
    CpuCast,
    Instruction,
    Operand,
    ScalarWork,
    SetControl,
    SetDeqScale,
    Tensor,
    round_up,
)
from npusim.operators.links import Link, Plan
from npusim.operators.pipeline import Items, Pipeline
from npusim.operators.tiling import Share, Split
from npusim.program import Body, Group, Program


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
    dequantises = any(step.op == "deq" for link in links for step in link.steps)
    once: list[Instruction] = [SetDeqScale(1.0)] if dequantises else []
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
        pipeline = Pipeline(len(self.split.buffers.inputs))
        whole_tiles, rest = divmod(share.elements, self.split.tile)
        work = pipeline.repeat(whole_tiles, lambda index: self._tile(pipeline, share, index, self.split.tile))
        if rest:
            work += self._tile(pipeline, share, whole_tiles, rest)
        return pipeline.body([ScalarWork(self.chip.operator_setup_cycles), *self.set_up], work)

    def _tile(self, pipeline: Pipeline, share: Share, index: int, count: int) -> Items:
        buffers, slot = self.split.buffers, pipeline.next_slots.input
        source = Operand(buffers.inputs[slot], self.x.dtype)
        result = Operand((buffers.outputs or buffers.inputs)[slot], self.y.dtype)
        copy = CopyPad if self.split.exact_copies else Copy
        load = copy(source, share.operand(self.x, index * self.split.tile), self.x.dtype.nbytes(count))
        store = copy(share.operand(self.y, index * self.split.tile), result, self.y.dtype.nbytes(count))
        stages = []
        for position, link in enumerate(self.links):
            is_last = position == len(self.links) - 1
            target = result if is_last else Operand(buffers.temporaries[position % 2], link.dst)
            stages.append([*self.before_link[position], link.instruction(self.chip, target, source, count)])
            source = target
        return pipeline.tile([load], stages, [store])
