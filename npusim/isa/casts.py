"""What a chip's conversions allow and cost, and the cast on the AI CPU. The vector unit's rows are in `rows.casts`."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import methodcaller

from npusim.chips import Chip, products_where
from npusim.errors import Finding
from npusim.isa.instruction import Core, Instruction, offered_by
from npusim.isa.lanes import dense_lanes, per_repeat
from npusim.isa.operands import Access, Operand
from npusim.isa.row import Cost
from npusim.numerics import Array, DType, Saturation, ceil_div
from npusim.numerics.chains import Step
from npusim.numerics.formats import float32, int32

# The steps of a chain that are plain vector instructions, each with its key among a chip's `repeat_cycles`.
_SINGLE_STEPS = ("and", "add", "mul", "div", "min", "max", "abs", "view", "copy")
_STEP_KEYS = {"mod": "routine_mod", "ne0": "routine_ne0"} | dict.fromkeys(_SINGLE_STEPS, "routine")
_PACKING_STEPS = ("low", "ext", "real", "imag0", "view", "copy")  # done by a register loop's loads and stores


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
        return f"{reason} {_same_type_advice(chip, src, mode)}"
    able = products_where(lambda other: mode in other.cast_modes(src, dst) if modes else other.cast_modes(src, dst))
    return f"{reason} {offered_by(able)}" if able or not modes else reason


def _same_type_advice(chip: Chip, dtype: DType, mode: str | None) -> str:
    """A Cast from a float type to itself, in a rounding mode, is meant to round to whole numbers."""
    if chip.cast_modes(dtype, dtype):
        return "This pair rounds to a whole number; to move data, use a copy."
    route = _rounding_route(chip, dtype, mode) if dtype.is_float and mode != "none" else None
    if route is None:
        return "Use a copy."
    steps = ", then ".join(f"to {dst} with CAST_{each.upper()}" for dst, each in route)
    limit = " That holds within the range of int32." if any(dst is int32 for dst, _ in route) else ""
    return f"To round to whole numbers, cast {steps}.{limit} To move data, use a copy."


def _rounding_route(chip: Chip, dtype: DType, mode: str | None) -> list[tuple[DType, str]] | None:
    """Each step's type and mode. Only one step rounds; the others are exact, in whichever mode they take."""
    for middle in ((float32,), (int32, float32)):
        types = [dtype, float32, *middle, dtype] if dtype is not float32 else [dtype, *middle]
        rounding = 1 if dtype is not float32 else 0
        modes = [chip.cast_modes(src, dst) for src, dst in pairwise(types)]
        if all(modes) and (mode or "rint") in modes[rounding]:
            return [(dst, mode or "rint" if at == rounding else modes[at][0]) for at, dst in enumerate(types[1:])]
    return None


def missing_type_faults(chip: Chip, steps: Sequence[Step]) -> Iterator[Finding]:
    """Steps stand in for instructions that are not public, but not for types that the chip lacks."""
    for dtype in dict.fromkeys(each for step in steps for each in (step.src, step.dst)):
        if not chip.has_type(dtype):
            others = offered_by(products_where(methodcaller("has_type", dtype)))
            yield Finding.of("unsupported", "{chip} has no {dtype}.", advice=others, chip=chip.name, dtype=dtype)


def conversion_cost(chip: Chip, src: DType, dst: DType) -> Cost:
    """That of one repeat, bank conflicts aside."""
    if chip.cast_routine(src, dst) == "software":
        return Cost(chip.emulated_repeat_cycles, chip.assumes("emulated_repeat_cycles"))
    if rate := chip.cast_rates.get(src.name, {}).get(dst.name):
        is_users = dst.name in chip.overrides.get("cast_rates", {}).get(src.name, {})
        return Cost(per_repeat(src, dst) / rate, is_users)
    if dst.bits < src.bits:
        return Cost(chip.narrowing_repeat_cycles, chip.assumes("narrowing_repeat_cycles"))
    listed = chip.repeat_cycles["cast"]
    return Cost(listed.of(src), listed.is_assumed)


def step_cycles(chip: Chip, step: Step, count: int) -> float:
    """The cost of a step that goes from UB to UB."""
    repeats = ceil_div(count, per_repeat(step.src, step.dst))
    if step.op in _STEP_KEYS:
        return chip.vector_cycles(_STEP_KEYS[step.op], step.src, repeats)
    if step.op != "emul" and (step.op == "deq" or chip.cast_modes(step.src, step.dst)):
        return chip.cast_startup_cycles + repeats * conversion_cost(chip, step.src, step.dst).cycles
    resizes = step.op in ("low", "ext")
    if resizes and step.dst.bits < step.src.bits:
        return chip.emulated_startup_cycles + ceil_div(count, 128) * chip.packing_repeat_cycles
    startup = chip.extension_startup_cycles if resizes else chip.emulated_startup_cycles
    return startup + repeats * chip.emulated_repeat_cycles


def register_step_cycles(chip: Chip, step: Step) -> float:
    """The cost of one register of a step whose values stay in registers."""
    if step.op in _PACKING_STEPS:
        return 0.0
    if step.op in _STEP_KEYS:
        return chip.repeat_cycles[_STEP_KEYS[step.op]].of(step.src) / chip.vector_alus
    return chip.emulated_repeat_cycles if step.op == "emul" else conversion_cost(chip, step.src, step.dst).cycles


class CpuCast(Instruction, frozen=True):
    """A whole cast from GM to GM on the AI CPU. Its time is rough."""

    dst: Operand
    src: Operand
    count: int
    steps: tuple[Step, ...]

    def faults(self, chip: Chip) -> Iterator[Finding]:
        return (fault.at(self.where) for fault in missing_type_faults(chip, self.steps))

    def accesses(self) -> Sequence[Access]:
        written, read = dense_lanes(self.dst.dtype, self.count), dense_lanes(self.src.dtype, self.count)
        return Access(self.src, False, read.spans), Access(self.dst, True, written.spans)

    def execute(self, core: Core) -> None:
        written, read = dense_lanes(self.dst.dtype, self.count), dense_lanes(self.src.dtype, self.count)
        written.write(core.view(self.dst), apply_steps(self.steps, read.read(core.view(self.src)), Saturation()))

    def cycles(self, chip: Chip) -> float:
        return chip.cycles_of(chip.aicpu_launch_us * 1000 + self.count * chip.aicpu_ns_per_element)


def apply_steps(steps: Sequence[Step], codes: Array, saturation: Saturation) -> Array:
    for step in steps:
        codes = step.apply(codes, saturation)
    return codes
