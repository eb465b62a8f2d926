"""Says what a chain does with values that its destination cannot hold, by trying it."""

from functools import lru_cache

import numpy as np

from npusim.frontends.operator.links import Plan, apply_links
from npusim.frontends.operator.probes import differing, probes
from npusim.numerics import convert_codes, decode, largest


@lru_cache(maxsize=512)
def overflow_rule(plan: Plan) -> str:
    src, dst = plan.src, plan.dst
    real_src, real_dst = src.part or src, dst.part or dst
    if src is dst or dst.kind == "bool" or real_dst.bits == 64 and real_dst.is_float:  # noqa: RUF021
        return "cannot overflow"
    inputs = probes(src, dst)
    values = decode(inputs, src).real
    low, high = real_dst.limits if real_dst.is_integer else (-largest(real_dst), largest(real_dst))
    with np.errstate(invalid="ignore"):
        wide = values.astype(np.float64)
        beyond = np.isfinite(wide) & ((wide > high * 1.25 + 1) | (wide < low * 1.25 - 0.99))
    if not beyond.any():
        return "cannot overflow"
    inputs = inputs[beyond]
    results = apply_links(plan.links, inputs)
    rounding = [step.mode for step in plan.steps if step.mode not in ("none", "hybrid")]
    mode = rounding[-1] if rounding else "rint"

    def matches(saturate: bool) -> bool:
        return not differing(results, convert_codes(inputs, src, dst, mode, saturate), dst).any()

    nan = "; NaN gives 0" if real_src.is_float and real_dst.is_integer else ""
    if matches(saturate=True):
        return f"saturates at {low:g} and {high:g}{nan}" if real_dst.is_float else f"saturates at {low} and {high}{nan}"
    if real_dst.is_float:
        beyond_largest = "NaN" if real_dst.inf_code is None else "infinity"
        if mode in ("floor", "ceil"):
            return f"gives {beyond_largest} where {mode} rounds away from zero, else saturates"
        return f"gives {beyond_largest} beyond {high:g}" if matches(saturate=False) else "is irregular; see the chain"
    if matches(saturate=False):
        return f"wraps, keeping the low bits{nan}"
    if any(step.op == "deq" for step in plan.steps) and not real_src.is_float:
        return "wraps near the range, but goes through float16 and is wrong far outside it"
    clamps = [step.dst for step in plan.steps if step.src.is_float and step.dst.is_integer]
    return f"saturates to {clamps[0]}, then wraps{nan}" if clamps else "is irregular; see the chain"
