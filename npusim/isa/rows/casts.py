"""The Cast instruction, and the stand-in for steps of a chain that have no public instruction."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa.casts import (
    apply_steps,
    cast_refusal,
    conversion_cost,
    missing_type_faults,
    register_step_cycles,
    step_cycles,
)
from npusim.isa.costs import streaming_cycles
from npusim.isa.lanes import Repeats, per_repeat
from npusim.isa.row import ROUND_MODE, Context, Cost, Form, Option, Row
from npusim.isa.rows.elementwise import CONVERTING
from npusim.numerics import Array, decode, effective_mode
from npusim.numerics.chains import Step
from npusim.numerics.formats import hifloat8
from npusim.numerics.routines import cast_instruction
from npusim.numerics.tables import Converter, converter


@lru_cache(maxsize=1024)
def _plain_converter(form: Form, saturate: bool) -> Converter | None:
    """The conversion of a Cast between two real types, looked up once."""
    dst, src = form.types
    if src is dst or src.part or dst.part:
        return None
    return converter(src, dst, effective_mode(form.options["mode"], src, dst), saturate)


def _cast(context: Context, codes: Array) -> Array:
    form, core, where = context
    dst, src = form.types
    control, routine = core.control, core.chip.cast_routine(src, dst)
    saturate = control.integers if dst.is_integer else control.floats
    if control.per_instruction:
        saturate = routine != "dequantise"
    if routine == "dequantise" and core.deq_scale is None:
        problem = "This Cast multiplies by a scale that was never set."
        core.report(Finding.of("scale-unset", problem, where, advice="{set_deq_scale} first."))
    scale = 1.0 if core.deq_scale is None else core.deq_scale
    if routine is None and (convert := _plain_converter(form, saturate)):
        result = convert(codes)
    else:
        result = cast_instruction(codes, src, dst, form.options["mode"], saturate, routine, scale)
    if control.keep_nan and dst.is_float and dst.bits == 8 and dst is not hifloat8:
        result[np.isnan(decode(codes, src))] = dst.nan_code
    return result


def _listed_cast(form: Form, chip: Chip) -> Iterator[Finding]:
    dst, src = form.types
    if reason := cast_refusal(chip, src, dst, form.options["mode"]):
        yield form.fault("unsupported", "{reason}", reason=reason, src=src, dst=dst, mode=form.options["mode"])
    elif isinstance(form.extent, Repeats) and (src.part or chip.cast_routine(src, dst) == "software"):
        problem = "Cast from {src} to {dst} has only the count form."
        yield form.fault("unsupported", problem, advice="Pass a count.", src=src, dst=dst)


def _cast_cost(form: Form, chip: Chip) -> Cost:
    dst, src = form.types
    repeat = conversion_cost(chip, src, dst)
    return Cost(chip.cast_startup_cycles + streaming_cycles(form, chip, repeat.cycles), repeat.is_assumed)


def _routine(context: Context, codes: Array) -> Array:
    return apply_steps(context.form.options["steps"], codes, context.core.control.saturation)


def _routine_cost(form: Form, chip: Chip) -> Cost:
    """Always assumed, since the instructions that the steps become are not public."""
    steps, count = form.options["steps"], form.repeats * form.width
    if not chip.vector_registers:
        return Cost(sum(step_cycles(chip, step, count) for step in steps), True)
    computing = sum(register_step_cycles(chip, step) * count / per_repeat(step.src, step.dst) for step in steps)
    return Cost(chip.cast_startup_cycles + max(form.repeats, computing), True)


ROWS = (
    Row(
        name="cast",
        asc="cast",
        cpp="Cast",
        title="Cast",
        roles=CONVERTING,
        options=(Option("mode", ROUND_MODE, parameter="round_mode"),),
        function=_cast,
        checks=(_listed_cast,),
        cost=_cast_cost,
    ),
    # Steps of a stock kernel as one instruction: a register loop, or a step whose lowering is not public.
    Row(
        name="routine",
        title="Routine",
        roles=CONVERTING,
        options=(Option("steps", tuple[Step, ...]),),
        function=_routine,
        checks=(lambda form, chip: missing_type_faults(chip, form.options["steps"]),),
        cost=_routine_cost,
    ),
)
