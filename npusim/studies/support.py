"""`check`: what a chip can do with a pair, from the same tables that the frontends run on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from npusim.chips import DEFAULT_CHIP, Chip, ChipSpec, load_chip
from npusim.errors import NpusimError, ProgramError, unknown_name
from npusim.frontends.operator.planner import reachable, vector_plan
from npusim.frontends.operator.stock import stock_plan, stock_refusal
from npusim.numerics import DType, parse_mode, parse_type
from npusim.program.casts import cast_refusal

Verdict = Literal["native", "chain", "aicpu", "unsupported"]


@dataclass(frozen=True, eq=False)
class Support:
    """With the api `vector`, `supported` means one instruction, and `chain` offers the way round."""

    supported: bool
    outlook: Verdict  # the verdict, as far as it is known without planning
    modes: list[str]
    # Gives the chain and the reason. Planning a way round takes time, so it waits until one is asked for.
    explain: Callable[[], tuple[list[str], str]] = field(repr=False)

    @cached_property
    def _explanation(self) -> tuple[list[str], str]:
        return self.explain()

    @property
    def verdict(self) -> Verdict:
        return "unsupported" if self.outlook == "chain" and not self.chain else self.outlook

    @property
    def chain(self) -> list[str]:
        return self._explanation[0]

    @property
    def reason(self) -> str:
        return self._explanation[1]

    @property
    def engine(self) -> str | None:
        return None if not self.supported else "aicpu" if self.outlook == "aicpu" else "aicore"

    def __bool__(self) -> bool:
        return self.supported

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("supported", "verdict", "engine", "chain", "modes", "reason")}


def check(
    src: object, to: object, *, chip: ChipSpec = DEFAULT_CHIP, mode: str | None = None, api: str = "aclnn"
) -> Support:
    """Whether `api` casts `src` to `to` on a chip: natively, by a chain, on the AI CPU, or not at all."""
    answer = APIS.get(str(api).strip().lower())
    if answer is None:
        raise unknown_name("api", api, APIS)
    return answer(load_chip(chip), parse_type(src), parse_type(to), None if mode is None else parse_mode(mode))


def _aclnn(chip: Chip, src: DType, dst: DType, mode: str | None) -> Support:
    if chip.aclnn.route(src, dst) is None:
        return Support(False, "unsupported", [], lambda: ([], stock_refusal(chip, src, dst)))
    plan = stock_plan(chip, src, dst)
    modes = [step.mode for step in plan.steps if step.mode != "none"][:1] or ["none"]
    if mode not in (None, "none", *modes) and not (mode == "rint" and modes == ["none"]):
        reason = f"aclnnCast takes no mode, and does this pair in {modes[0]}. For {mode}, ask with --api vector."
        return Support(False, "unsupported", modes, lambda: (plan.chain, reason))
    if plan.engine == "aicpu":
        reason = (
            f"aclnnCast on {chip.name} has no vector kernel for this pair, and falls back to the much slower AI CPU."
        )
        return Support(True, "aicpu", modes, lambda: (plan.chain, reason))
    steps = sum(not step.keeps_bits for step in plan.steps)
    reason = (
        f"aclnnCast on {chip.name} does this on the vector unit, in {f'{steps} steps' if steps > 1 else 'one step'}."
    )
    return Support(True, "chain" if steps > 1 else "native", modes, lambda: (plan.chain, reason))


def _vector(chip: Chip, src: DType, dst: DType, mode: str | None) -> Support:
    modes = list(chip.cast_modes(src, dst))
    native = bool(modes) and (mode is None or mode in modes)

    def explain() -> tuple[list[str], str]:
        reason = cast_refusal(chip, src, dst, mode) or f"One Cast instruction on {chip.name} does this."
        if native and chip.cast_routine(src, dst) == "dequantise":
            return [f"deq:{dst}"], f"{reason} It ignores the mode, and multiplies by the deq scale."
        if native and src is dst:
            return [f"cvt:{dst}:{mode or modes[0]}"], f"{reason} It rounds to a whole number, and is no copy."
        try:
            plan = vector_plan(chip, src, dst, mode or (modes[0] if native and len(modes) == 1 else None))
        except NpusimError as error:
            cause = error.findings[0].message if isinstance(error, ProgramError) else str(error)
            return [], cause if cause.startswith(reason) else f"{reason} {cause.partition(' Products that')[0]}"
        way_round = "" if native else "The chain shown gives what convert gives."
        return plan.chain, f"{reason} {plan.deviation or way_round}".strip()

    if native:
        return Support(True, "native", modes, explain)
    joined = dst in reachable(chip, src) and src is not dst
    return Support(False, "chain" if joined else "unsupported", modes, explain)


APIS: dict[str, Callable[[Chip, DType, DType, str | None], Support]] = {"aclnn": _aclnn, "vector": _vector}
