"""`check`: what a chip can do with a pair, from the same tables that the frontends run on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, NamedTuple

from npusim.chips import DEFAULT_CHIP, Chip, ChipSpec, load_chip
from npusim.chips.quantisers import TITLES
from npusim.errors import NpusimError, ProgramError, UsageError, unknown_name
from npusim.files import parse_shape
from npusim.isa.casts import cast_refusal
from npusim.numerics import MODES, TYPES, DType, parse_mode, parse_type
from npusim.numerics.formats import float64, int4
from npusim.operators.links import Plan
from npusim.operators.planner import vector_plan
from npusim.operators.quantisers.plan import plan_scaled
from npusim.operators.quantisers.scheme import Scheme, names_a_scheme
from npusim.operators.quantisers.support import modes_of, nearest_scheme, scheme_refusal
from npusim.operators.search import reachable
from npusim.operators.stock import stock_plan

Verdict = Literal["native", "chain", "aicpu", "unsupported"]
_MOST_RANK = 64  # NumPy's


@dataclass(frozen=True, eq=False, repr=False)
class Support:
    """What `check` answers. It is true if the cast is supported."""

    supported: bool
    """Whether the api takes the cast. For the api `vector`, that means in one instruction."""
    outlook: Verdict  # the verdict, as far as it is known without planning
    modes: list[str]
    """The rounding modes that the api has for this pair."""
    # Gives the chain and the reason. Planning a way round takes time, so it waits until one is asked for.
    explain: Callable[[], tuple[list[str], str]] = field(repr=False)
    remark: str = ""
    """What to know about the chip as a whole, if anything."""
    nearest: str | None = None
    """For a scheme that the chip lacks, the closest that it has."""

    @cached_property
    def _explanation(self) -> tuple[list[str], str]:
        return self.explain()

    @property
    def verdict(self) -> Verdict:
        """`native`, `chain` (several steps), `aicpu` or `unsupported`."""
        if self.supported or self.outlook != "chain":
            return self.outlook
        is_another_mode = self.modes and len(self.chain) == 1
        return "chain" if self.chain and not is_another_mode else "unsupported"

    @property
    def chain(self) -> list[str]:
        """The steps of the cast, or of the way round where the api `vector` has no instruction."""
        return self._explanation[0]

    @property
    def reason(self) -> str:
        """The answer in words, with any conditions and the way out."""
        return self._explanation[1]

    @property
    def engine(self) -> str | None:
        """`aicore` or `aicpu`; None if it is not supported."""
        return None if not self.supported else "aicpu" if self.outlook == "aicpu" else "aicore"

    def __bool__(self) -> bool:
        return self.supported

    def __repr__(self) -> str:
        return f"<Support {self.verdict}: {self.reason}>"

    def to_dict(self) -> dict[str, Any]:
        names = "supported", "verdict", "engine", "chain", "modes", "reason", "remark"
        return {name: getattr(self, name) for name in names} | ({"nearest": self.nearest} if self.nearest else {})


class _Call(NamedTuple):
    """What is asked besides the chip and the pair."""

    mode: str | None
    shape: tuple[int, ...] | None
    contiguous: bool
    out_contiguous: bool
    feature_level: object


def check(
    src: object,
    to: object,
    *,
    chip: ChipSpec = DEFAULT_CHIP,
    mode: str | None = None,
    api: str = "aclnn",
    rank: int | None = None,
    shape: int | str | Sequence[int] | None = None,
    contiguous: bool = True,
    out_contiguous: bool = True,
    feature_level: object = None,
    scale: str | None = None,
    **scheme_options: Any,
) -> Support:
    """Whether `api` casts `src` to `to` on a chip: natively, by a chain, on the AI CPU, or not at all.

    `rank` or `shape`, and contiguity, matter to `aclnn` and `directml`; `feature_level` to `directml` alone.
    With a `scale`, or to `mxfp8` or `mxfp4`, it asks about the quantiser, and takes the options of `quantize`.
    """
    api, chip = parse_api(api), load_chip(chip)
    scheme_options = {name: value for name, value in scheme_options.items() if value is not None}
    if scale is not None or names_a_scheme(to):
        if api != "aclnn":
            raise UsageError(f"A scaled cast is a stock operator, which the api {api} does not have. Drop the api.")
        return _scaled(chip, parse_type(src), Scheme.of(to, scale, mode, **scheme_options), _shape(rank, shape))
    for name in scheme_options:
        raise UsageError(f"check takes {name} only with a scale, if at all. Name a scale too, or leave it out.")
    if feature_level is not None and api != "directml":
        raise UsageError(f"A feature level applies only to --api directml, not {api}. Drop it, or change the api.")
    call = _Call(mode and parse_mode(mode), _shape(rank, shape), contiguous, out_contiguous, feature_level)
    return replace(APIS[api](chip, parse_type(src), parse_type(to), call), remark=chip.remark)


def matrix(chip: ChipSpec, **question: Any) -> dict[tuple[DType, DType], Support]:
    """`check` of every pair."""
    chip = load_chip(chip)
    return {(src, dst): check(src, dst, chip=chip, **question) for src in TYPES.values() for dst in TYPES.values()}


def differences(first: ChipSpec, second: ChipSpec, **question: Any) -> dict[tuple[DType, DType], list[Support]]:
    """The pairs that two chips do differently: by verdict, by modes, or by the steps of a supported cast."""

    def traits(support: Support) -> object:
        return support.outlook, support.modes, support.supported and support.chain

    ours, theirs = matrix(first, **question), matrix(second, **question)
    return {pair: [ours[pair], theirs[pair]] for pair in ours if traits(ours[pair]) != traits(theirs[pair])}


def parse_api(spec: object) -> str:
    if (name := str(spec).strip().lower()) not in APIS:
        raise unknown_name("api", spec, APIS)
    return name


def _shape(rank: int | None, shape: int | str | Sequence[int] | None) -> tuple[int, ...] | None:
    """A rank alone stands for a shape that breaks no rule on its sizes."""
    if rank is not None and not (isinstance(rank, Integral) and 0 <= rank <= _MOST_RANK):
        raise UsageError(f"The rank must be a whole number from 0 to {_MOST_RANK}, not {rank!r}.")
    sizes = None if shape is None else parse_shape(shape)
    if sizes is not None and rank not in (None, len(sizes)):
        raise UsageError(f"The shape has {len(sizes)} dimensions, but the rank is {rank}. Give only one of them.")
    return (2,) * rank if sizes is None and rank is not None else sizes


def _refused(reason: str, modes: Sequence[str] = ()) -> Support:
    return Support(False, "unsupported", list(modes), lambda: ([], reason))


def _scaled(chip: Chip, src: DType, scheme: Scheme, shape: tuple[int, ...] | None) -> Support:
    if reason := scheme_refusal(chip, scheme, src):
        nearest = nearest_scheme(chip, scheme, src)
        return replace(_refused(reason), nearest=str(nearest) if nearest else None)
    try:
        plan, findings = plan_scaled(chip, scheme, src, shape or (1024, 1024 * math.prod(scheme.size[-1:])))
    except UsageError as error:
        return _refused(str(error))
    sentences = [f"{TITLES[scheme.operator]} on {chip.name} does this.", *(finding.message for finding in findings)]
    if plan.divides:
        sentences.append("It divides, and the vendor does not specify a quotient's last bit.")
    return Support(True, "native", list(modes_of(scheme, chip)), lambda: (plan.chain, " ".join(sentences)))


def _aclnn(chip: Chip, src: DType, dst: DType, call: _Call) -> Support:
    from npusim.frontends.aclnn.rules import cast_failures, needs_contiguous_input

    shape = (2,) if call.shape is None else call.shape
    if failure := next(cast_failures(chip, src, dst, shape, call.contiguous, call.out_contiguous), None):
        returns = f" It returns {failure.status}." if chip.aclnn.route(src, dst) else ""
        return _refused(failure.cause + returns)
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


def _directml(chip: Chip, src: DType, dst: DType, call: _Call) -> Support:
    from npusim.frontends.directml import levels

    level, shape = levels.parse_level(call.feature_level), (2,) * 4 if call.shape is None else call.shape
    if reason := levels.cast_refusal(chip, level, src, dst, len(shape)):
        return _refused(reason)
    if 0 in shape:
        return _refused("DirectML has no empty tensors: no size may be 0.")
    return _stock("DirectML's cast", chip, src, dst, call)


def range_text(low: float, high: float) -> str:
    return f"from {low:.0f} up" if math.isinf(high) else f"from {low:.0f} to {high:.0f}"


def route_mode(plan: Plan) -> str:
    """The mode that an aclnnCast route rounds in: that of the first step that names one."""
    return next((step.mode for step in plan.steps if step.mode != "none"), "none")


def _stock(operator: str, chip: Chip, src: DType, dst: DType, call: _Call, conditions: Sequence[str] = ()) -> Support:
    """The answer for a pair that aclnnCast has a route for."""
    plan = stock_plan(chip, src, dst)
    modes = [route_mode(plan)]
    if call.mode not in (None, "none", *modes) and not (call.mode == "rint" and modes == ["none"]):
        reason = f"{operator} takes no mode, and does this pair in {modes[0]}. For {call.mode}, ask with --api vector."
        return Support(False, "unsupported", modes, lambda: (plan.chain, reason))
    steps = sum(not step.keeps_bits for step in plan.steps)
    if plan.engine == "aicpu":
        how = "has no vector kernel for this pair, and falls back to the much slower AI CPU."
    elif steps:
        how = f"does this on the vector unit, in {f'{steps} steps' if steps > 1 else 'one step'}."
    else:
        how = "only copies, since no bit changes."
    sentences = [f"{operator} on {chip.name} {how}", *conditions]
    if limits := chip.aclnn.exact_ranges.get((src, dst)):
        sentences.append(f"Only inputs {range_text(*limits)} are guaranteed.")
    if not (call.contiguous and call.out_contiguous):
        sentences.append("A non-contiguous tensor costs a further copy, through workspace.")
    verdict: Verdict = "aicpu" if plan.engine == "aicpu" else "chain" if steps > 1 else "native"
    return Support(True, verdict, modes, lambda: (plan.chain, " ".join(sentences)))


def _vector(chip: Chip, src: DType, dst: DType, call: _Call) -> Support:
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


def _asc2(chip: Chip, src: DType, dst: DType, call: _Call) -> Support:
    """`native` is what the vendor's compiler does too. The rest runs here with a portability warning."""
    from npusim.frontends.asc2.casting import COMPILED_MODES, plan_tile_cast, type_refusal
    from npusim.jit.platform import COMPILER_TARGETS

    modes = [mode for mode in MODES if mode != "hybrid"]
    if reason := type_refusal(src, dst):
        return _refused(reason)
    if call.mode not in (None, *modes):
        return _refused(f"asc2 has no rounding mode {call.mode}. Ask with --api vector.", modes)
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


def _scalar(chip: Chip, src: DType, dst: DType, call: _Call) -> Support:
    from npusim.kernel.scalars import scalar_cast_modes, scalar_cast_refusal

    modes = scalar_cast_modes(chip, src, dst)
    mode = "rint" if (call.mode, modes) == ("none", ("rint",)) else call.mode  # that overload takes no mode
    if reason := scalar_cast_refusal(chip, src, dst, mode):
        return _refused(reason, modes)
    reason = f"The scalar unit of {chip.name} does this, one value at a time."
    if src.bits == 4:
        reason += " It converts only the low four bits of a byte."
    return Support(True, "native", list(modes), lambda: ([f"cvt:{dst}:{mode or modes[0]}"], reason))


def _reinterpret(chip: Chip, src: DType, dst: DType, call: _Call) -> Support:
    from npusim.kernel.views import reinterpret_refusal

    if reason := reinterpret_refusal(chip):
        return _refused(reason)
    if call.mode not in (None, "none"):
        return _refused(f"ReinterpretCast changes no bit, so it cannot round in the mode {call.mode}.", ["none"])
    reason = f"A GlobalTensor on {chip.name} takes any other type, and keeps its address and bytes."
    if dst.bits > src.bits:
        reason += f" Its size rounds down to whole {dst} elements."
    return Support(True, "native", ["none"], lambda: ([f"view:{dst}"], reason))


APIS: dict[str, Callable[[Chip, DType, DType, _Call], Support]] = {
    "aclnn": _aclnn,
    "vector": _vector,
    "asc2": _asc2,
    "scalar": _scalar,
    "reinterpret": _reinterpret,
    "directml": _directml,
}
