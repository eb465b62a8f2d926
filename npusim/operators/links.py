"""A chain as the vector unit runs it: links, each of which goes from UB to UB."""

from collections.abc import Sequence
from typing import NamedTuple

from npusim.chips import Chip
from npusim.errors import Location
from npusim.isa import Instruction, Operand, vector_instruction
from npusim.numerics import Array, DType, Saturation
from npusim.numerics.chains import Step
from npusim.numerics.routines import cast_instruction

ARITHMETIC = {"abs": "abs", "add": "adds", "mul": "muls", "div": "muls", "min": "mins", "max": "maxs"}


class Link(NamedTuple):
    steps: tuple[Step, ...]
    saturation: Saturation
    routine: str | None = None  # the chip's way with a Cast that is not one plain rounding
    flipped: bool = False  # its saturation flag is not as the user asked

    @property
    def spelling(self) -> list[str]:
        if not self.flipped:
            return [str(step) for step in self.steps]
        saturates = self.saturation.governing(self.dst)
        if self.src.is_integer and self.dst.is_integer and not saturates:
            return [f"low:{self.dst}"]
        return [f"{self.steps[0]}:{'sat' if saturates else 'nosat'}"]

    @property
    def src(self) -> DType:
        return self.steps[0].src

    @property
    def dst(self) -> DType:
        return self.steps[-1].dst

    @property
    def work(self) -> list[Step]:
        """The steps that change bits."""
        return [step for step in self.steps if not step.keeps_bits]

    def apply(self, codes: Array) -> Array:
        for step in self.steps:
            if step.op == "cvt":
                saturate = self.saturation.governing(step.dst)
                codes = cast_instruction(codes, step.src, step.dst, step.mode, saturate, self.routine)
            else:
                codes = step.apply(codes, self.saturation)
        return codes

    def instruction(
        self, chip: Chip, dst: Operand, src: Operand, count: int, where: Location | None = None
    ) -> Instruction:
        """The chip's own instruction for this link, or a routine where it has none."""
        if len(self.work) == 1:
            step = self.work[0]
            operands = dst.viewed_as(step.dst), src.viewed_as(step.src)
            if step.op in ("cvt", "soft", "deq") and step.mode in chip.cast_modes(step.src, step.dst):
                return vector_instruction(chip, "cast", *operands, extent=count, mode=step.mode, where=where)
            if step.op in ARITHMETIC and chip.computes(ARITHMETIC[step.op], step.src):
                scalar = 1 / step.constant if step.op == "div" else step.constant
                return vector_instruction(
                    chip, ARITHMETIC[step.op], *operands, extent=count, scalar=scalar, where=where
                )
        operands = dst.viewed_as(self.dst), src.viewed_as(self.src)
        return vector_instruction(chip, "routine", *operands, extent=count, steps=self.steps, where=where)


def apply_links(links: Sequence[Link], codes: Array) -> Array:
    for link in links:
        codes = link.apply(codes)
    return codes


class Plan(NamedTuple):
    """How a chip casts a pair. `deviation` says how that differs from `convert`, where it is meant not to."""

    engine: str
    links: tuple[Link, ...]
    deviation: str = ""

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(step for link in self.links for step in link.steps)

    @property
    def chain(self) -> list[str]:
        return [step for link in self.links for step in link.spelling]

    @property
    def src(self) -> DType:
        return self.links[0].src

    @property
    def dst(self) -> DType:
        return self.links[-1].dst

    def vector_links(self, chip: Chip) -> list[Link]:
        """The links that take an instruction. Register-based kernels copy even where no bit changes."""
        return [link for link in self.links if link.work or (chip.vector_registers and link.src is not link.dst)]
