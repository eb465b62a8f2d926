"""How a tile's cast is done on a chip, and where the vendor's compiler would do otherwise."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from npusim.chips import Chip, products_where
from npusim.errors import Finding, ProgramError, refusal
from npusim.jit.platform import COMPILER_TARGETS
from npusim.numerics import Array, DType, Saturation, convert_codes, parse_mode
from npusim.numerics.chains import Step
from npusim.numerics.formats import bfloat16, float16, float32, int8, int16, int32, int64
from npusim.operators.links import Link, Plan
from npusim.operators.planner import vector_plan
from npusim.operators.probes import differing, probes, show

CAST_TYPES = (int8, int16, int32, int64, float16, bfloat16, float32)


class RoundMode(IntEnum):
    NoRound = 0
    Rint = 1
    Floor = 2
    Ceil = 3
    Round = 4
    Trunc = 5
    Odd = 6
    Default = 100


_FIVE = (RoundMode.Rint, RoundMode.Floor, RoundMode.Ceil, RoundMode.Round, RoundMode.Trunc)
_EXACT = (RoundMode.NoRound,)
# The pairs that the vendor's compiler takes, and the modes besides Default.
COMPILED_MODES: dict[DType, dict[DType, tuple[RoundMode, ...]]] = {
    float32: dict.fromkeys((int16, int32, int64, bfloat16), _FIVE) | {float16: (*_FIVE, RoundMode.Odd, *_EXACT)},
    float16: dict.fromkeys((int8, int16, int32, bfloat16), _FIVE) | {float32: _EXACT},
    bfloat16: {int32: _FIVE, float16: _FIVE, float32: _EXACT},
    int8: dict.fromkeys((float16, int16, int32), _EXACT),
    int16: {float16: _FIVE, float32: _EXACT, int32: _EXACT},
    int32: {float16: _FIVE, float32: _FIVE, int16: _EXACT, int64: _EXACT},
    int64: {float32: _FIVE, int32: _EXACT},
}


class TileCast(NamedTuple):
    plan: Plan
    rounding: str  # the mode in which `convert` gives the same values
    finding: Finding | None  # none if the vendor's compiler does just this

    @property
    def warning(self) -> str:
        return self.finding.message if self.finding else ""


def _round_mode(mode: RoundMode | str | None) -> RoundMode:
    if isinstance(mode, RoundMode):
        return mode
    name = "default" if mode is None else parse_mode(mode).replace("none", "noround")
    for member in RoundMode:
        if member.name.lower() == name:
            return member
    raise refusal("unsupported", "asc2 has no rounding mode {mode}.", advice="Use asc.cast.", mode=name)


def rounding_of(src: DType, dst: DType, mode: RoundMode) -> str:
    if mode is RoundMode.Default:
        return "rint" if src.is_float and dst.is_float else "trunc"
    return "trunc" if mode is RoundMode.NoRound else mode.name.lower()


def type_refusal(src: DType, dst: DType) -> Finding | None:
    if src is dst or (src in CAST_TYPES and dst in CAST_TYPES):
        return None
    problem, takes = "asc2.cast takes {takes}, so not {src} to {dst}.", ", ".join(map(str, CAST_TYPES))
    return Finding.of("unsupported", problem, advice="asc.cast has more types.", takes=takes, src=src, dst=dst)


def plan_tile_cast(chip: Chip, src: DType, dst: DType, mode: RoundMode | str | None = None) -> TileCast:
    """No mode is `Default`, and `none` is `NoRound`. Raises `ProgramError` beyond `CAST_TYPES`."""
    if fault := type_refusal(src, dst):
        raise ProgramError([fault])
    if src is dst:
        return TileCast(vector_plan(chip, src, dst), "none", None)
    return _planned(chip, src, dst, _round_mode(mode))


@lru_cache(maxsize=4096)
def _planned(chip: Chip, src: DType, dst: DType, mode: RoundMode) -> TileCast:
    rounding = rounding_of(src, dst, mode)
    try:
        never_rounds = (src.is_integer and dst.is_integer) or COMPILED_MODES[src].get(dst) == _EXACT
        saturate = None if chip.switchable_saturation else True
        plan: Plan | None = vector_plan(chip, src, dst, None if never_rounds else rounding, saturate)
    except ProgramError:
        plan = None
    objection = _objection(chip, src, dst, mode)

    def warning(problem: str, advice: str) -> Finding:
        return Finding.of("portability", problem, advice=advice, src=src, dst=dst, mode=mode.name, chip=chip.name)

    if plan and not plan.deviation:
        finding = warning(objection, f"For these values, write {_written(plan)}.") if objection else None
        return TileCast(plan, rounding, finding)
    emulation = Link((Step("emul", src, dst, rounding),), chip.default_saturation)
    problem = " No instructions on {chip} give these values, so npusim emulates the cast at an assumed cost."
    finding = warning((objection + problem).strip(), f"The closest is to write {_written(plan)}." if plan else "")
    return TileCast(Plan("aicore", (emulation,)), rounding, finding)


def _objection(chip: Chip, src: DType, dst: DType, mode: RoundMode) -> str:
    """A finding's template, or nothing."""
    accepted, pair = COMPILED_MODES[src].get(dst), "{src} to {dst}"
    if accepted is None:
        return f"The vendor's compiler refuses to cast {pair}."
    if mode not in (*accepted, RoundMode.Default):
        names = ", ".join(each.name for each in accepted)
        return f"The vendor's compiler refuses RoundMode.{{mode}} for {pair}; it takes Default, {names}."
    if not _works(chip, src, dst):
        able = ", ".join(
            products_where(lambda other: _works(other, src, dst) and other.architecture in COMPILER_TARGETS)
        )
        why = "never sets the scale that it needs" if chip.cast_modes(src, dst) else "has no instruction for it"
        return f"The vendor's compiler takes {pair}, but on {{chip}} it {why}; it works on {able}."
    if chip.cast_routine(src, dst) == "dequantise" and mode is not RoundMode.Rint:
        return f"The vendor's compiler ignores the mode for {pair}, and rounds to nearest even."
    if mode is RoundMode.NoRound and accepted != _EXACT:
        return f"NoRound truncates {pair}, as documented, but the vendor's compiler rounds to nearest even."
    return ""


def _works(chip: Chip, src: DType, dst: DType) -> bool:
    return bool(chip.cast_modes(src, dst)) and (chip.deq_scale_preset or chip.cast_routine(src, dst) != "dequantise")


def _written(plan: Plan) -> str:
    """As calls of `.to`, if the compiler takes every step."""
    steps = [link.steps[0] for link in plan.links]
    modes = []
    for link, step in zip(plan.links, steps, strict=True):
        accepted = COMPILED_MODES.get(step.src, {}).get(step.dst)
        if step.op != "cvt" or link.flipped or not accepted:
            return f"these steps with asc: {' '.join(plan.chain)}"
        modes.append(RoundMode.Default if accepted == _EXACT else RoundMode[step.mode.replace("none", "rint").title()])
    if len(steps) == 2 and folding_warning(steps[0].src, steps[0].dst, steps[1].dst, (modes[0], modes[1])):
        modes[0] = _unfoldable_mode(steps[0].src, steps[0].dst, steps[1].dst, (modes[0], modes[1]))
    spelt = ("" if mode is RoundMode.Default else f", RoundMode.{mode.name}" for mode in modes)
    return "these steps: " + "".join(f".to({step.dst}{mode})" for step, mode in zip(steps, spelt, strict=True))


def _cast(codes: Array, src: DType, dst: DType, mode: RoundMode) -> Array:
    return convert_codes(codes, src, dst, rounding_of(src, dst, mode), Saturation().governing(dst))


def _probes(first: DType, middle: DType, last: DType) -> Array:
    return np.concatenate([probes(first, middle), probes(first, middle if first is last else last)])


def _unfoldable_mode(first: DType, middle: DType, last: DType, modes: tuple[RoundMode, RoundMode]) -> RoundMode:
    """The compiler folds only casts of one mode. This is another for the first that gives the same values, if any."""
    inputs = _probes(first, middle, last)
    results = {mode: _cast(_cast(inputs, first, middle, mode), middle, last, modes[1]) for mode in (*_FIVE, modes[0])}
    others = (mode for mode in _FIVE if mode is not modes[1])
    return next((mode for mode in others if not differing(results[mode], results[modes[0]], last).any()), modes[0])


@lru_cache(maxsize=1024)
def folding_warning(first: DType, middle: DType, last: DType, modes: tuple[RoundMode, RoundMode]) -> Finding | None:
    """What to say of two casts in a row, if the compiler folds them and that can change a value."""
    if first is not last and (modes[0] is not modes[1] or last not in COMPILED_MODES[first]):
        return None
    inputs = _probes(first, middle, last)
    ignores_mode = (first, last) == (int32, float16)
    stepwise = _cast(_cast(inputs, first, middle, modes[0]), middle, last, modes[1])
    folded = _cast(inputs, first, last, RoundMode.Rint if ignores_mode else modes[1])
    changed = np.flatnonzero(differing(stepwise, folded, last))
    if not changed.size:
        return None
    at = int(changed[0])
    action = "deletes both casts" if first is last else "folds them into one cast"
    return Finding.of(
        "portability",
        "npusim casts {src} to {middle} to {dst} step by step, but the vendor's compiler {action}: for {value} it "
        "gives {folded}, not {stepwise}.",
        advice="To keep both, store the {middle} tile and load it again.",
        src=first,
        middle=middle,
        dst=last,
        action=action,
        value=show(inputs, at, first),
        folded=show(folded, at, last),
        stepwise=show(stepwise, at, last),
    )
