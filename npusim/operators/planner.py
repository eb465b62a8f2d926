"""`api="vector"`: the Cast instruction, or the cheapest chain of instructions that gives what `convert` gives."""

from functools import lru_cache

from npusim.chips import Chip, products_where
from npusim.errors import ProgramError, UsageError, refusal
from npusim.isa.casts import cast_refusal
from npusim.isa.instruction import offered_by
from npusim.numerics import DType, effective_mode
from npusim.numerics.chains import Step
from npusim.operators.goal import Goal
from npusim.operators.links import Link, Plan
from npusim.operators.search import Chain, ChainSearch, reachable


@lru_cache(maxsize=1024)
def vector_plan(chip: Chip, src: DType, dst: DType, mode: str | None = None, saturate: bool | None = None) -> Plan:
    """Raises if no chain joins the types, or if none can round in the mode."""
    try:
        effective_mode(mode, src, dst)
    except UsageError as error:  # hybrid, on a pair that no chip rounds so
        raise refusal("unsupported", str(error)) from None
    # What such a chip makes of NaN is its own rule, which no chain could undo.
    has_nan_rule = "nan-gives-largest" in chip.cast_routines.get(src.name, {}).values()
    goal = Goal(src, dst, mode, saturate, judges_nan=not has_nan_rule)
    if src is dst and (mode in (None, "none") or not chip.cast_modes(src, dst)):
        return Plan("aicore", (Link((Step("copy", src, dst),), chip.default_saturation),))
    if dst not in reachable(chip, src):
        raise _no_chain(chip, src, dst)

    search = ChainSearch(chip, goal)
    if chain := search.instruction():
        departure = "rounds to whole numbers" if src is dst else "differs from a single rounding"
        return _plan(goal, chain, f"The Cast instruction on {chip.name} {departure}")
    if src is dst:
        raise _no_mode(chip, src, dst, goal.mode)
    if chain := search.exact() or search.closest():
        return _plan(goal, chain, f"No chain of instructions on {chip.name} is exact, so this is the closest")
    if goal.mode == effective_mode(None, src, dst):
        raise _no_chain(chip, src, dst)
    raise _no_mode(chip, src, dst, goal.mode)


def _plan(goal: Goal, chain: Chain, why_inexact: str) -> Plan:
    change = goal.changed_value(chain)
    return Plan("aicore", chain, f"{why_inexact}: {change}." if change else "")


def _no_chain(chip: Chip, src: DType, dst: DType) -> ProgramError:
    others = offered_by(
        products_where(lambda other: other.architecture != chip.architecture and dst in reachable(other, src))
    )
    advice = f"{others} --api aclnn can do it here." if chip.aclnn.route(src, dst) else others
    problem = "No chain of Cast instructions on {chip} leads from {src} to {dst}."
    return refusal("unsupported", problem, advice=advice, chip=chip.name, src=src, dst=dst)


def _no_mode(chip: Chip, src: DType, dst: DType, mode: str) -> ProgramError:
    """It has the fact `cast_refusal` if the pair has an instruction, but not with this mode."""
    facts = {"chip": chip.name, "src": src, "dst": dst, "mode": mode}
    problem = (
        "No chain of instructions on {chip} rounds {src} to {dst} in the mode {mode}. "
        "Use another mode, or npusim.convert on the host."
    )
    if chip.cast_modes(src, dst) and (direct := cast_refusal(chip, src, dst, mode)):
        facts["cast_refusal"] = direct
        problem = "{cast_refusal}" if src is dst else "{cast_refusal} " + problem
    return refusal("unsupported", problem, **facts)
