"""What each api makes of a pair, from the same tables that its frontend runs on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from npusim.chips import Chip
from npusim.chips.quantisers import TITLES
from npusim.errors import NpusimError, ProgramError, UsageError
from npusim.isa.casts import cast_refusal
from npusim.numerics import MODES, DType
from npusim.numerics.formats import float64, int4
from npusim.operators.links import Plan
from npusim.operators.planner import vector_plan
from npusim.operators.quantisers.plan import plan_scaled
from npusim.operators.quantisers.scheme import Scheme
from npusim.operators.quantisers.support import modes_of, nearest_scheme, scheme_refusal
from npusim.operators.search import reachable
from npusim.operators.stock import stock_plan
from npusim.studies.support.answer import Support, Verdict, refused


class Call(NamedTuple):
    """What is asked besides the chip and the pair."""

    mode: str | None
    shape: tuple[int, ...] | None
    contiguous: bool
    out_contiguous: bool
    feature_level: object


def scaled_support(chip: Chip, src: DType, scheme: Scheme, shape: tuple[int, ...] | None) -> Support:
    if reason := scheme_refusal(chip, scheme, src):
        nearest = nearest_scheme(chip, scheme, src)
        return replace(refused(reason), nearest=str(nearest) if nearest else None)
    try:
        plan, findings = plan_scaled(chip, scheme, src, shape or (1024, 1024 * math.prod(scheme.size[-1:])))
    except UsageError as error:
        return refused(str(error))
    sentences = [f"{TITLES[scheme.operator]} on {chip.name} does this.", *(finding.message for finding in findings)]
    if plan.divides:
        sentences.append("It divides, and the vendor does not specify a quotient's last bit.")
    return Support(True, "native", list(modes_of(scheme, chip)), lambda: (plan.chain, " ".join(sentences)))


def _aclnn(chip: Chip, src: DType, dst: DType, call: Call) -> Support:
    from npusim.frontends.aclnn.rules import cast_failures, needs_contiguous_input

    shape = (2,) if call.shape is None else call.shape
    if failure := next(cast_failures(chip, src, dst, shape, call.contiguous, call.out_contiguous), None):
        returns = f" It returns {failure.status}." if chip.aclnn.route(src, dst) else ""
        return refused(failure.cause + returns)
    if 0 in shape:
        return Support(True, "native", ["none"], lambda: ([], "An empty tensor passes, and launches nothing."))
    conditions = ["The input must be contiguous."] if needs_contiguous_input(src, dst) else []
    if dst is int4:
        conditions.append("The output must be contiguous too, and the last axis must be even.")
    if dst is float64 and src is not dst:
        conditions.append(
            "In PyTorch, tensor.double() and tensor.to(torch.float64) give float32 instead. "
            "Only the forms that also name a device run this cast."
        )
    return _stock("aclnnCast", chip, src, dst, call, conditions)


def _directml(chip: Chip, src: DType, dst: DType, call: Call) -> Support:
    from npusim.frontends.directml import levels

    level, shape = levels.parse_level(call.feature_level), (2,) * 4 if call.shape is None else call.shape
    if reason := levels.cast_refusal(chip, level, src, dst, len(shape)):
        return refused(reason)
    if 0 in shape:
        return refused("DirectML has no empty tensors: no size may be 0.")
    return _stock("DirectML's cast", chip, src, dst, call)


def range_text(low: float, high: float) -> str:
    return f"from {low:.0f} up" if math.isinf(high) else f"from {low:.0f} to {high:.0f}"


def route_mode(plan: Plan) -> str:
    """The mode that an aclnnCast route rounds in: that of the first step that names one."""
    return next((step.mode for step in plan.steps if step.mode != "none"), "none")


def _stock(operator: str, chip: Chip, src: DType, dst: DType, call: Call, conditions: Sequence[str] = ()) -> Support:
    """The answer for a pair that aclnnCast has a route for."""
    plan = stock_plan(chip, src, dst)
    modes = [route_mode(plan)]
    if call.mode not in (None, "none", *modes) and not (call.mode == "rint" and modes == ["none"]):
        reason = f"{operator} takes no mode, and does this pair in {modes[0]}. For {call.mode}, ask with --api vector."
        return Support(False, "unsupported", modes, lambda: (plan.chain, reason))
    steps = sum(not step.keeps_bits for step in plan.steps)
    verdict: Verdict = "native"
    if plan.engine == "aicpu":
        verdict, how = "aicpu", "has no vector kernel for this pair, and falls back to the much slower AI CPU."
    elif steps > 1:
        verdict, how = "chain", f"does this on the vector unit, in {steps} steps."
    elif steps:
        how = "does this on the vector unit, in one step."
    else:
        how = "only copies, since no bit changes."
    sentences = [f"{operator} on {chip.name} {how}", *conditions]
    if limits := chip.aclnn.exact_ranges.get((src, dst)):
        sentences.append(f"Only inputs {range_text(*limits)} are guaranteed.")
    if not (call.contiguous and call.out_contiguous):
        sentences.append("A non-contiguous tensor costs a further copy, through workspace.")
    return Support(True, verdict, modes, lambda: (plan.chain, " ".join(sentences)))


def _vector(chip: Chip, src: DType, dst: DType, call: Call) -> Support:
    mode, modes = call.mode, list(chip.cast_modes(src, dst))
    native = bool(modes) and (mode is None or mode in modes)

    def explain() -> tuple[list[str], str]:
        reason = cast_refusal(chip, src, dst, mode) or f"One Cast instruction on {chip.name} does this."
        if native and chip.cast_routine(src, dst) == "dequantise":
            return [f"deq:{dst}"], f"{reason} It ignores the mode, and multiplies by the deq scale."
        if native and src is dst:
            return [f"cvt:{dst}:{mode or modes[0]}"], f"{reason} It rounds to a whole number; it does not just copy."
        try:
            plan = vector_plan(chip, src, dst, mode or (modes[0] if native and len(modes) == 1 else None))
        except ProgramError as error:
            (cause,) = error.findings
            return [], cause.message if "cast_refusal" in cause.facts else f"{reason} {cause.problem}"
        except NpusimError as error:
            return [], f"{reason} {error}"
        way_round = "" if native or src is dst else "The chain shown gives the correctly rounded result."
        return plan.chain, f"{reason} {plan.deviation or way_round}".strip()

    if native:
        return Support(True, "native", modes, explain)
    joined = dst in reachable(chip, src) and src is not dst and not (modes and mode == "none")
    return Support(False, "chain" if joined else "unsupported", modes, explain)


def _asc2(chip: Chip, src: DType, dst: DType, call: Call) -> Support:
    """`native` is what the vendor's compiler does too. The rest runs here with a portability warning."""
    from npusim.frontends.asc2.casting import COMPILED_MODES, plan_tile_cast, type_refusal
    from npusim.jit.platform import COMPILER_TARGETS

    modes = [mode for mode in MODES if mode != "hybrid"]
    if fault := type_refusal(src, dst):
        return refused(fault.message)
    if call.mode not in (None, *modes):
        return refused(f"asc2 has no rounding mode {call.mode}. Ask with --api vector.", modes)
    if src is dst:
        return Support(True, "native", modes, lambda: ([], "A cast to the same type returns its input, in any mode."))

    def explain() -> tuple[list[str], str]:
        planned = plan_tile_cast(chip, src, dst, call.mode)
        reason = planned.warning or f"asc2.cast on {chip.name} is one Cast instruction."
        if chip.architecture not in COMPILER_TARGETS:
            reason += " The vendor's compiler has no target for this chip."
        return planned.plan.chain, reason

    has_instruction = dst in COMPILED_MODES[src] and chip.cast_modes(src, dst)  # else planning would take time
    native = has_instruction and not plan_tile_cast(chip, src, dst, call.mode).warning
    return Support(True, "native" if native else "chain", modes, explain)


def _scalar(chip: Chip, src: DType, dst: DType, call: Call) -> Support:
    from npusim.kernel.scalars import scalar_cast_modes, scalar_cast_refusal

    modes = scalar_cast_modes(chip, src, dst)
    mode = "rint" if (call.mode, modes) == ("none", ("rint",)) else call.mode  # that overload takes no mode
    if reason := scalar_cast_refusal(chip, src, dst, mode):
        return refused(reason, modes)
    reason = f"The scalar unit of {chip.name} does this, one value at a time."
    if src.bits == 4:
        reason += " It converts only the low four bits of a byte."
    return Support(True, "native", list(modes), lambda: ([f"cvt:{dst}:{mode or modes[0]}"], reason))


def _reinterpret(chip: Chip, src: DType, dst: DType, call: Call) -> Support:
    from npusim.kernel.views import reinterpret_refusal

    if reason := reinterpret_refusal(chip):
        return refused(reason)
    if call.mode not in (None, "none"):
        return refused(f"ReinterpretCast changes no bit, so it cannot round in the mode {call.mode}.", ["none"])
    reason = f"A GlobalTensor on {chip.name} takes any other type, and keeps its address and bytes."
    if dst.bits > src.bits:
        reason += f" Its size rounds down to whole {dst} elements."
    return Support(True, "native", ["none"], lambda: ([f"view:{dst}"], reason))


APIS: dict[str, Callable[[Chip, DType, DType, Call], Support]] = {
    "aclnn": _aclnn,
    "vector": _vector,
    "asc2": _asc2,
    "scalar": _scalar,
    "reinterpret": _reinterpret,
    "directml": _directml,
}
