"""The ways in which a device may have cast a pair, for `explain` to try."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from npusim.chips import Chip
from npusim.errors import NpusimError
from npusim.numerics import MODES, Array, DType, Saturation, convert_codes, effective_mode
from npusim.numerics.chains import Step
from npusim.numerics.formats import (
    bfloat16,
    float8_e4m3fn,
    float8_e5m2,
    float16,
    float32,
    hifloat8,
    int16,
    int32,
    int64,
    uint16,
)
from npusim.operators.links import Link, Plan, apply_links
from npusim.operators.planner import vector_plan
from npusim.operators.probes import probes
from npusim.operators.stock import stock_plan


@dataclass(frozen=True)
class Rule:
    """`kind` is one rounding by `convert`, an api on some `chips`, two conversions that a kernel might chain, a
    hand-written formula, or one rounding with another result for NaN.
    """

    kind: Literal["convert", "aclnn", "vector", "two steps", "formula", "special values"]
    mode: str | None
    saturate: bool | None
    chain: tuple[str, ...]
    apply: Callable[[Array], Array] = field(repr=False, compare=False)  # from codes to codes
    chips: tuple[str, ...] = ()
    is_default: bool = True  # the chips overflow so unless they are set otherwise

    def to_dict(self) -> dict[str, Any]:
        names = {"chain": list(self.chain), "chips": list(self.chips)}
        return {"kind": self.kind, "mode": self.mode, "saturate": self.saturate} | names


def modes_of(src: DType, dst: DType) -> list[str]:
    has_hybrid = dst is hifloat8 and src in (float32, float16)
    return [mode for mode in MODES if mode != "none" and (mode != "hybrid" or has_hybrid)]


def rounding(src: DType, dst: DType, mode: str | None = None, saturate: bool | None = None) -> Rule:
    mode, saturate = effective_mode(mode, src, dst), Saturation.of(saturate).governing(dst)
    return Rule("convert", mode, saturate, (), partial(convert_codes, src=src, dst=dst, mode=mode, saturate=saturate))


def stock(chip: Chip, src: DType, dst: DType, saturation_mode: bool = False) -> Rule | None:
    """aclnnCast, as the chip starts or with the device set to its saturation mode."""
    if chip.aclnn.route(src, dst) is None:
        return None
    plan = stock_plan(chip, src, dst)
    if saturation_mode:
        plan = plan._replace(links=tuple(link._replace(saturation=Saturation.of(True)) for link in plan.links))
    narrow_float = dst.is_float and dst.bits in (8, 16) and plan.engine == "aicore"
    rule = _of_plan("aclnn", plan, None, plan.links[0].saturation.floats if narrow_float else None, chip)
    return replace(rule, is_default=not saturation_mode or chip.default_saturation.floats)


def vector(chip: Chip, src: DType, dst: DType, mode: str, saturate: bool | None = None) -> Rule | None:
    """The Cast instruction, or the chain that npusim plans in its place."""
    try:
        rule = _of_plan("vector", vector_plan(chip, src, dst, mode, saturate), mode, saturate, chip)
    except NpusimError:
        return None
    return replace(rule, is_default=saturate in (None, chip.default_saturation.governing(dst)))


def _of_plan(kind: Literal["aclnn", "vector"], plan: Plan, mode: str | None, saturate: bool | None, chip: Chip) -> Rule:
    return Rule(kind, mode, saturate, tuple(plan.chain), partial(apply_links, plan.links), (chip.name,))


def likely_rules(src: DType, dst: DType, chips: Sequence[Chip]) -> list[Rule]:
    """One rounding, aclnnCast and the Cast instruction."""
    rules: list[Rule | None] = [rounding(src, dst, mode, on) for mode in modes_of(src, dst) for on in (True, False)]
    rules += [stock(chip, src, dst, saturation_mode) for saturation_mode in (False, True) for chip in chips]
    for chip in chips:
        legal = {effective_mode(None, src, dst) if mode == "none" else mode for mode in chip.cast_modes(src, dst)}
        rules += _vector_rules(chip, src, dst, [mode for mode in modes_of(src, dst) if mode in legal])
    return _merged(rules, src, dst)


def unlikely_rules(
    src: DType, dst: DType, chips: Sequence[Chip], known: Sequence[Rule], others: Iterable[Rule]
) -> list[Rule]:
    """Chains, and `others`, that behave like none of the `known` rules. Planning them takes time."""
    planned = [rule for chip in chips for rule in _vector_rules(chip, src, dst, modes_of(src, dst))]
    inputs, rules = probes(src, dst), []
    seen = {rule.apply(inputs).tobytes() for rule in known}
    detours = (rule for family in (_two_steps, _narrow_detours, _widened) for rule in family(src, dst))
    for rule in (*_merged(planned, src, dst), *others, *detours):
        if (behaviour := rule.apply(inputs).tobytes()) not in seen:
            seen.add(behaviour)
            rules.append(rule)
    return rules


def _vector_rules(chip: Chip, src: DType, dst: DType, modes: Sequence[str]) -> list[Rule | None]:
    flags = (True, False) if chip.switchable_saturation else (True,)
    return [vector(chip, src, dst, mode, saturate) for mode in modes for saturate in flags]


def _merged(rules: Sequence[Rule | None], src: DType, dst: DType) -> list[Rule]:
    """One rule for all the chips that do the same."""
    inputs, merged = probes(src, dst), dict[object, Rule]()
    for rule in filter(None, rules):
        key = replace(rule, chips=()), rule.apply(inputs).tobytes()
        first = merged.setdefault(key, rule)
        merged[key] = replace(first, chips=tuple(dict.fromkeys(first.chips + rule.chips)))
    return list(merged.values())


def _two_steps(src: DType, dst: DType) -> Iterator[Rule]:
    """The first step overflows as the hardware does by default, and rounds in the same mode or to nearest even."""
    if src.part or dst.part:
        return
    integers = (int32, int64, int16) if dst.is_integer else ()
    for via in (float32, float16, bfloat16, *integers):
        for mode in modes_of(via, dst) if via not in (src, dst) and not _widens(via, dst) else ():
            first_modes = [] if mode == "hybrid" else [mode]
            if via.is_float and mode != "rint":
                first_modes.append("rint")
            for first_mode in first_modes:
                for saturate in (True, False):
                    steps = Step("cvt", src, via, first_mode), Step("cvt", via, dst, mode)
                    yield _detour(steps, mode, second_saturates=saturate)


def _narrow_detours(src: DType, dst: DType) -> Iterator[Rule]:
    """An integer reaches a type that has no instruction from it by way of another integer, which may not hold it."""
    if not src.is_integer or dst.part:
        return
    for via in (int32, int16, uint16):
        if via.bits <= src.bits and via not in (src, dst):
            for first in (Step("low" if via.bits < src.bits else "view", src, via), Step("cvt", src, via, "none")):
                yield _detour((first, Step("cvt", via, dst, "none")))


def _widens(via: DType, dst: DType) -> bool:
    return via.is_float and dst.is_float and via.bits < dst.bits


def _widened(src: DType, dst: DType) -> Iterator[Rule]:
    """NumPy has no bfloat16 or float8, so a result is often widened again before it is saved."""
    for via in (float32, float16, bfloat16, float8_e4m3fn, float8_e5m2, hifloat8):
        if _widens(via, dst) and via is not src and not src.part:
            for mode in modes_of(src, via) if via.bits > 8 else [effective_mode(None, src, via)]:
                steps = Step("cvt", src, via, mode), Step("cvt", via, dst, "none")
                yield from (_detour(steps, mode, first_saturates=saturate) for saturate in (False, True))


def _detour(
    steps: tuple[Step, Step],
    mode: str | None = None,
    *,
    first_saturates: bool | None = None,
    second_saturates: bool | None = None,
) -> Rule:
    links = Link(steps[:1], Saturation.of(first_saturates)), Link(steps[1:], Saturation.of(second_saturates))
    saturate = second_saturates if first_saturates is None else first_saturates
    return Rule("two steps", mode, saturate, tuple(map(str, steps)), partial(apply_links, links))
