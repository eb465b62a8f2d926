"""The Cast instruction, and the stand-ins for steps that have no public instruction."""

from collections.abc import Iterator, Sequence

import numpy as np

from npusim.chips import Chip, products_where
from npusim.errors import Finding
from npusim.isa.instruction import Core, Instruction, offered_by
from npusim.isa.lanes import Repeats, lanes_of, per_repeat
from npusim.isa.operands import Access, Operand
from npusim.isa.vector import VectorInstruction
from npusim.numerics import Array, DType, Saturation, ceil_div, decode
from npusim.numerics.chains import Step
from npusim.numerics.formats import hifloat8
from npusim.numerics.routines import cast_instruction

# How many plain vector instructions a step stands for.
_SINGLE_OPS = ("and", "add", "mul", "div", "min", "max", "abs", "view", "copy")
_INSTRUCTIONS = {"mod": 5, "ne0": 2} | dict.fromkeys(_SINGLE_OPS, 1)
_PACKING_OPS = ("low", "ext", "real", "imag0", "view", "copy")  # done by a register loop's loads and stores
_ALUS = 2


def cast_refusal(chip: Chip, src: DType, dst: DType, mode: str | None) -> str | None:
    """Why one Cast instruction cannot do this, or None if it can. No mode stands for any."""
    modes = chip.cast_modes(src, dst)
    if modes and (mode is None or mode in modes):
        return None
    if not modes:
        reason = f"{chip.name} has no Cast instruction from {src} to {dst}."
    else:
        reason = f"Cast from {src} to {dst} on {chip.name} takes {', '.join(modes)}, but not {mode}."
    if src is dst:
        return reason + (" This pair rounds to a whole number; to move data, use a copy." if modes else " Use a copy.")
    able = products_where(lambda other: mode in other.cast_modes(src, dst) if modes else other.cast_modes(src, dst))
    return f"{reason} {offered_by(able)}" if able or not modes else reason


def convert_cycles(chip: Chip, src: DType, dst: DType) -> float:
    """The cycles that one repeat of a conversion takes, bank conflicts aside."""
    if chip.cast_routine(src, dst) == "software":
        return chip.emulated_repeat_cycles
    if rate := chip.cast_rates.get(src.name, {}).get(dst.name):
        return per_repeat(src, dst) / rate
    return chip.narrowing_repeat_cycles if dst.bits < src.bits else 1.0


class Cast(VectorInstruction, frozen=True):
    mode: str

    def faults(self, chip: Chip) -> Iterator[Finding]:
        dst, src = self.types
        if reason := cast_refusal(chip, src, dst, self.mode):
            yield self.fault("unsupported", reason)
            return
        if isinstance(self.extent, Repeats) and (src.part or chip.cast_routine(src, dst) == "software"):
            yield self.fault("unsupported", f"Cast from {src} to {dst} has only the count form. Pass a count.")
        yield from super().faults(chip)

    def compute(self, core: Core, *inputs: Array) -> Array:
        dst, src = self.types
        control, routine = core.control, core.chip.cast_routine(src, dst)
        saturate = routine != "dequantise" if control.per_instruction else control.saturation.governing(dst)
        if routine == "dequantise" and core.deq_scale is None:
            advice = "Call set_deq_scale(1.0) first."
            core.report(self.fault("scale-unset", f"This Cast multiplies by a scale that was never set. {advice}"))
        scale = 1.0 if core.deq_scale is None else core.deq_scale
        codes = cast_instruction(inputs[0], src, dst, self.mode, saturate, routine, scale)
        if control.keep_nan and dst.is_float and dst.bits == 8 and dst is not hifloat8:
            codes[np.isnan(decode(inputs[0], src))] = dst.nan_code
        return codes

    def cycles(self, chip: Chip) -> float:
        dst, src = self.types
        converting = self.repeats * convert_cycles(chip, src, dst)
        # A conversion that takes over a cycle a repeat hides that much of the wait for banks.
        return chip.cast_startup_cycles + max(converting, min(converting, self.repeats) + self.conflict_cycles(chip))


class Routine(VectorInstruction, frozen=True):
    """Steps of a stock kernel as one instruction: a register loop, or a step whose lowering is not public."""

    steps: tuple[Step, ...]

    def compute(self, core: Core, *inputs: Array) -> Array:
        return _apply(self.steps, inputs[0], core.control.saturation)

    def cycles(self, chip: Chip) -> float:
        count = self.repeats * per_repeat(*self.types)
        if not chip.vector_registers:
            return sum(step_cycles(chip, step, count) for step in self.steps)
        computing = sum(_register_cycles(chip, step) * count / per_repeat(step.src, step.dst) for step in self.steps)
        return chip.cast_startup_cycles + max(self.repeats, computing)


def step_cycles(chip: Chip, step: Step, count: int) -> float:
    """The cost of a step that goes from UB to UB."""
    repeats = ceil_div(count, per_repeat(step.src, step.dst))
    if step.op in _INSTRUCTIONS:
        return _INSTRUCTIONS[step.op] * (chip.vector_startup_cycles + repeats)
    if step.op != "emul" and (step.op == "deq" or chip.cast_modes(step.src, step.dst)):
        return chip.cast_startup_cycles + repeats * convert_cycles(chip, step.src, step.dst)
    resizes = step.op in ("low", "ext")
    if resizes and step.dst.bits < step.src.bits:
        return chip.emulated_startup_cycles + ceil_div(count, 128) * chip.packing_repeat_cycles
    startup = chip.extension_startup_cycles if resizes else chip.emulated_startup_cycles
    return startup + repeats * chip.emulated_repeat_cycles


def _register_cycles(chip: Chip, step: Step) -> float:
    if step.op in _PACKING_OPS:
        return 0.0
    if step.op in _INSTRUCTIONS:
        return _INSTRUCTIONS[step.op] / _ALUS
    return chip.emulated_repeat_cycles if step.op == "emul" else convert_cycles(chip, step.src, step.dst)


class CpuCast(Instruction, frozen=True):
    """A whole cast from GM to GM on the AI CPU. Its time is rough."""

    dst: Operand
    src: Operand
    count: int
    steps: tuple[Step, ...]

    def accesses(self) -> Sequence[Access]:
        written, read = lanes_of(self.count, (self.dst.dtype, self.src.dtype))
        return Access(self.src, False, read.spans), Access(self.dst, True, written.spans)

    def execute(self, core: Core) -> None:
        written, read = lanes_of(self.count, (self.dst.dtype, self.src.dtype))
        written.write(core.view(self.dst), _apply(self.steps, read.read(core.view(self.src)), Saturation()))

    def cycles(self, chip: Chip) -> float:
        return chip.cycles_of(chip.aicpu_launch_us * 1000 + self.count * chip.aicpu_ns_per_element)


def _apply(steps: Sequence[Step], codes: Array, saturation: Saturation) -> Array:
    for step in steps:
        codes = step.apply(codes, saturation)
    return codes
