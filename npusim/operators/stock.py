"""`api="aclnn"`: the route of the vendor's operator, and what it refuses or does not promise."""

from collections.abc import Iterator

import numpy as np

from npusim.chips import Chip, products_where
from npusim.errors import Finding, NpusimError, refusal
from npusim.isa.instruction import offered_by
from npusim.numerics import DType, TypedArray, decode
from npusim.numerics.chains import Step
from npusim.numerics.formats import int4
from npusim.operators.links import Link, Plan
from npusim.operators.planner import vector_plan
from npusim.operators.search import reachable

MOST_DIMENSIONS = 8


def stock_plan(chip: Chip, src: DType, dst: DType) -> Plan:
    route = chip.aclnn.route(src, dst)
    if route is None:
        raise refusal("unsupported", stock_refusal(chip, src, dst))
    passes = route.passes if chip.vector_registers else tuple((step,) for step in route.steps)
    return Plan(route.engine, tuple(_link(chip, steps) for steps in passes))


def _link(chip: Chip, steps: tuple[Step, ...]) -> Link:
    is_one_cast = len(steps) == 1 and steps[0].op == "cvt"
    routine = chip.cast_routine(steps[0].src, steps[0].dst) if is_one_cast else None
    return Link(steps, chip.default_saturation, routine)


def stock_refusal(chip: Chip, src: DType, dst: DType) -> str:
    """Why aclnnCast has no route for a pair, and the ways out."""
    if not chip.aclnn.types:
        way_out = f'Use its Cast instruction with --api vector (api="vector"){_vector_chain(chip, src, dst)}.'
        return f"{chip.name} has no aclnnCast. {way_out}"
    if not chip.aclnn.takes(src, as_output=False):
        cause = f"does not take {src} as input"
    elif not chip.aclnn.takes(dst, as_output=True):
        cause = f"does not take {dst}"
    else:
        cause = f"has no kernel from {src} to {dst}"
    others = offered_by(products_where(lambda other: other.aclnn.route(src, dst)))
    if dst in reachable(chip, src):
        way_out = f'Use Cast instructions instead, with --api vector (api="vector"){_vector_chain(chip, src, dst)}.'
    else:
        way_out = "The host can convert instead (npusim.convert)."
    reports = [chip.aclnn.reports[name] for name in dict.fromkeys([src.name, dst.name]) if name in chip.aclnn.reports]
    return " ".join([f"aclnnCast on {chip.name} {cause}, and returns 161002.", *reports, others, way_out])


def _vector_chain(chip: Chip, src: DType, dst: DType) -> str:
    try:
        return f": {' '.join(vector_plan(chip, src, dst).chain)}"
    except NpusimError:
        return ""


def shape_findings(dst: DType, shape: tuple[int, ...]) -> Iterator[Finding]:
    """Shapes that the simulated operator tiles, but the vendor's entry point turns away."""
    if len(shape) > MOST_DIMENSIONS:
        yield Finding.of("portability", "On the device aclnnCast returns 161002 past 8 dimensions. Reshape first.")
    if dst is int4 and 0 not in shape and (shape[-1] if shape else 1) % 2:
        message = "On the device aclnnCast returns 561002 for int4 with an odd last axis. Pad it to an even length."
        yield Finding.of("portability", message)


def range_findings(chip: Chip, source: TypedArray, dst: DType) -> Iterator[Finding]:
    """Inputs for which the vendor does not promise the right value."""
    if limits := chip.aclnn.exact_ranges.get((source.dtype, dst)):
        values = decode(source.flat_codes(), source.dtype).real
        if count := int(np.count_nonzero((values < limits[0]) | (values > limits[1]))):
            yield Finding.of(
                "inexact-range",
                "{outside:,} of {inputs:,} inputs lie outside {low} to {high}, where aclnnCast from {src} to {dst} on "
                "{chip} is guaranteed. They get the chain's value, which may be neither clamped nor wrapped.",
                advice="Clamp them first.",
                outside=count,
                inputs=values.size,
                low=f"{limits[0]:.0f}",
                high=f"{limits[1]:.0f}",
                src=source.dtype,
                dst=dst,
                chip=chip.name,
            )
