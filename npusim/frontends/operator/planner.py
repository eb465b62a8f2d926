"""`api="vector"`: the Cast instruction, or the cheapest chain of instructions that gives what `convert` gives."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import count

import numpy as np

from npusim.chips import Chip, products_where
from npusim.errors import refusal
from npusim.frontends.operator.links import Link, Plan, apply_links
from npusim.frontends.operator.probes import differing, probes, show
from npusim.numerics import TYPES, Array, DType, Saturation, convert_codes, decode, effective_mode
from npusim.numerics.chains import Step
from npusim.program.casts import cast_refusal, step_cycles
from npusim.program.instruction import offered_by

Chain = tuple[Link, ...]
_PRICED_ELEMENTS = 8192
_VARIANTS_OF_A_TYPE = 12  # followed while looking for the closest chain


def next_types(chip: Chip, dtype: DType) -> list[DType]:
    """The types one Cast, or one change of view, away."""
    return [
        other
        for other in TYPES.values()
        if other is not dtype and (chip.cast_modes(dtype, other) or _can_view(dtype, other))
    ]


def _can_view(src: DType, dst: DType) -> bool:
    return src.bits == dst.bits and not any(dtype.is_float or dtype.part for dtype in (src, dst))


@lru_cache(maxsize=1024)
def reachable(chip: Chip, src: DType) -> frozenset[DType]:
    found, frontier = {src}, [src]
    while frontier:
        new = set(next_types(chip, frontier.pop())) - found
        found |= new
        frontier += new
    return frozenset(found)


@lru_cache(maxsize=1024)
def vector_plan(chip: Chip, src: DType, dst: DType, mode: str | None = None, saturate: bool | None = None) -> Plan:
    """Raises if no chain joins the types, or if none can round in the mode."""
    search = _Search(chip, src, dst, mode, saturate)
    if src is dst:
        if mode in (None, "none") or not chip.cast_modes(src, dst):
            return Plan("aicore", (Link((Step("copy", src, dst),), chip.default_saturation),))
        if reason := cast_refusal(chip, src, dst, mode):
            raise refusal("unsupported", reason)
        return Plan("aicore", (search.cast_link(src, dst, mode, search.saturation),))
    if dst not in reachable(chip, src):
        others = offered_by(products_where(lambda other: dst in reachable(other, src)))
        stock = " --api aclnn can do it here." if chip.aclnn.route(src, dst) else ""
        raise refusal(
            "unsupported",
            f"No chain of Cast instructions on {chip.name} leads from {src} to {dst}. {others}{stock}",
        )

    if chain := search.instruction():
        return Plan("aicore", chain, search.deviation(chain, "The Cast instruction departs from one rounding"))
    if chain := search.exact():
        return Plan("aicore", chain)
    chain = search.closest()
    if not search.honours_mode(chain):
        direct = cast_refusal(chip, src, dst, mode) if chip.cast_modes(src, dst) else None
        no_chain = f"No chain of instructions on {chip.name} rounds {src} to {dst} in the mode {mode}."
        raise refusal(
            "unsupported",
            f"{direct or ''} {no_chain} Use another mode, or npusim.convert on the host.".strip(),
        )
    return Plan("aicore", chain, search.deviation(chain, "No chain of instructions is exact, so this is the closest"))


class _Search:
    """Judges chains by what they make of the pair's probes."""

    def __init__(self, chip: Chip, src: DType, dst: DType, mode: str | None, saturate: bool | None) -> None:
        self.chip, self.src, self.dst, self.asked_mode = chip, src, dst, mode
        self.mode = effective_mode(mode, src, dst)
        asked = Saturation.of(saturate)
        self.saturate = asked.governing(dst)
        self.saturation = asked if chip.switchable_saturation else chip.default_saturation
        self.inputs = probes(src, dst)
        self.wanted = convert_codes(self.inputs, src, dst, self.mode, self.saturate)

    def cast_link(self, src: DType, dst: DType, mode: str, saturation: Saturation) -> Link:
        routine = self.chip.cast_routine(src, dst)
        if routine == "dequantise":
            return Link((Step("deq", src, dst),), saturation)
        return Link((Step("soft" if routine == "software" else "cvt", src, dst, mode),), saturation, routine)

    def _spelling_of(self, mode: str, src: DType, dst: DType) -> str | None:
        """The instruction's name for `mode`, if it has it. Where `none` stands alone or for rint, that is it."""
        legal = self.chip.cast_modes(src, dst)
        if "none" in legal and (mode == "rint" and (mode not in legal or self.asked_mode == "none")):
            return "none"
        return mode if mode in legal else None

    def instruction(self) -> Chain | None:
        """The one instruction for the pair and mode."""
        mode = self._spelling_of(self.mode, self.src, self.dst)
        ignores_mode = self.chip.cast_routine(self.src, self.dst) == "dequantise" and self.mode != "rint"
        return (self.cast_link(self.src, self.dst, mode, self.saturation),) if mode and not ignores_mode else None

    def exact(self) -> Chain | None:
        for chain, results in self._arrivals(self._keeps_enough):
            if not differing(results, self.wanted, self.dst).any():
                return chain
        return None

    def closest(self) -> Chain:
        followed: Counter[DType] = Counter()

        def within_beam(codes: Array, dtype: DType) -> bool:
            followed[dtype] += 1
            return followed[dtype] <= _VARIANTS_OF_A_TYPE

        arrivals = [(self._harm(results), chain) for chain, results in self._arrivals(within_beam)]
        least = min(harm for harm, _ in arrivals)
        return next(chain for harm, chain in arrivals if harm <= 1.1 * least)  # they come cheapest first

    def _harm(self, results: Array) -> float:
        wrong = differing(results, self.wanted, self.dst)
        got, wanted = (decode(codes[wrong], self.dst).real.astype(np.float64) for codes in (results, self.wanted))
        with np.errstate(all="ignore"):
            relative = np.fmin(1, np.abs(got - wanted) / np.abs(wanted))
        return float(relative.sum() + 0.01 * wrong.sum())

    def honours_mode(self, chain: Chain) -> bool:
        """Whether the chain is mostly right where it could follow the mode asked for or the usual one."""
        usual = convert_codes(self.inputs, self.src, self.dst, effective_mode(None, self.src, self.dst), self.saturate)
        results, matters = apply_links(chain, self.inputs), differing(usual, self.wanted, self.dst)
        follows, ignores = (np.count_nonzero(matters & (results == codes)) for codes in (self.wanted, usual))
        return bool(ignores <= follows / 4)

    def deviation(self, chain: Chain, lead: str) -> str:
        results = apply_links(chain, self.inputs)
        wrong = np.flatnonzero(differing(results, self.wanted, self.dst))
        if not wrong.size:
            return ""
        value, got, wanted = (
            show(codes, int(wrong[0]), dtype)
            for codes, dtype in ((self.inputs, self.src), (results, self.dst), (self.wanted, self.dst))
        )
        change = f"it changes {self.src} {value} to {self.dst} {got}, where convert gives {wanted}"
        return f"{lead}: on {self.chip.name} {change}."

    def _keeps_enough(self, codes: Array, dtype: DType) -> bool:
        """False once two probes that should end differently have become the same."""
        order = np.argsort(codes)
        codes, wanted = codes[order], self.wanted[order]
        return not ((codes[1:] == codes[:-1]) & (wanted[1:] != wanted[:-1])).any()

    def _arrivals(self, worth_following: Callable[[Array, DType], bool]) -> Iterator[tuple[Chain, Array]]:
        """Chains that end in the destination, with their results, cheapest first."""
        order = count()
        heap: list[tuple[float, int, Chain, Array]] = [(0.0, next(order), (), self.inputs)]
        seen = set()
        while heap:
            cost, _, chain, codes = heapq.heappop(heap)
            dtype, codes = (chain[-1].dst, chain[-1].apply(codes)) if chain else (self.src, codes)
            if (state := (dtype, hash(codes.tobytes()))) in seen:
                continue
            seen.add(state)
            if dtype is self.dst:
                yield chain, codes
            elif worth_following(codes, dtype):
                for link in self._links_from(dtype, chain):
                    price = step_cycles(self.chip, link.steps[0], _PRICED_ELEMENTS) if link.work else 1
                    heapq.heappush(heap, (cost + price, next(order), (*chain, link), codes))

    def _links_from(self, src: DType, chain: Chain) -> Iterator[Link]:
        visited = {self.src, *(link.dst for link in chain)}
        for dst in next_types(self.chip, src):
            if dst in visited or self.dst not in reachable(self.chip, dst):
                continue
            if _can_view(src, dst) and (dst.kind != "bool" or dst is self.dst):
                yield Link((Step("view", src, dst),), self.saturation)
            for mode in self._modes_worth_trying(src, dst):
                yield self.cast_link(src, dst, mode, self.saturation)
                if self.chip.switchable_saturation:
                    field = "integers" if dst.is_integer else "floats"
                    flipped = self.saturation._replace(**{field: not self.saturation.governing(dst)})
                    yield self.cast_link(src, dst, mode, flipped)
        used = {link.steps[0].op for link in chain}
        for op, instruction, constant in self._clamps(src):
            if op not in used and self.chip.computes(instruction, src):
                yield Link((Step(op, src, src, constant=constant),), self.saturation)

    def _modes_worth_trying(self, src: DType, dst: DType) -> list[str]:
        """The mode asked for, and those that keep what a later rounding depends on."""
        legal = self.chip.cast_modes(src, dst)
        mode = "ceil" if self.dst.kind == "bool" else self.mode
        helpers = ["odd"] + ["trunc"] * (mode == "round") if dst is not self.dst else []
        return (
            [self._spelling_of(mode, src, dst) or legal[0], *(each for each in helpers if each in legal)]
            if legal
            else []
        )

    def _clamps(self, dtype: DType) -> list[tuple[str, str, int]]:
        if self.dst.kind == "bool":
            return [("abs", "abs", 0), ("min", "mins", 1)]
        if not (dtype.is_integer and self.dst.is_integer and self.saturate):
            return []
        (low, high), (own_low, own_high) = self.dst.limits, dtype.limits
        return [("max", "maxs", low)] * (low > own_low) + [("min", "mins", high)] * (high < own_high)
