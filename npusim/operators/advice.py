"""Adds to a refused Cast the chain of instructions that does what it was meant to."""

from npusim.chips import Chip
from npusim.errors import Finding, NpusimError
from npusim.numerics import DType
from npusim.operators.links import Link, Plan
from npusim.operators.planner import vector_plan


def with_chain(chip: Chip, finding: Finding) -> Finding:
    """Any other finding is returned as it is. Planning takes time, so call it once for each fault."""
    facts = finding.facts
    if finding.kind != "unsupported" or finding.advice or not {"reason", "src", "dst", "mode"} <= facts.keys():
        return finding
    advice = _chain_advice(chip, facts["src"], facts["dst"], facts["mode"])
    if not advice:
        return finding
    problem, places = finding.rule.problem, finding.locations
    return Finding.of(finding.kind, problem, *places, advice="{chain}", core=finding.core, chain=advice, **facts)


def _chain_advice(chip: Chip, src: DType, dst: DType, mode: str) -> str:
    if src is dst:
        return ""  # the refusal has said what to do
    for wanted in dict.fromkeys([None if mode == "none" else mode, None]):
        try:
            plan = vector_plan(chip, src, dst, wanted)
        except NpusimError:
            continue
        opening = "Instead" if wanted or mode == "none" else f"No chain rounds in the mode {mode}; the usual one is to"
        return f"{opening} {_steps(plan)}. {plan.deviation}".strip()
    return "aclnnCast can do it on this chip." if chip.aclnn.route(src, dst) else ""


def _steps(plan: Plan) -> str:
    return ", then ".join(map(_in_words, plan.links))


def _in_words(link: Link) -> str:
    step = link.steps[0]
    if step.op in ("cvt", "soft"):
        words = f"cast to {step.dst} with CAST_{step.mode.upper()}"
    elif step.op == "deq":
        words = f"cast to {step.dst} with a deq scale of 1"
    elif step.op == "view":
        words = f"reinterpret as {step.dst}"
    else:
        words = f"apply {' '.join(link.spelling)}"
    if link.flipped:
        words += f" and saturation {'on' if link.saturation.governing(link.dst) else 'off'}"
    return words
