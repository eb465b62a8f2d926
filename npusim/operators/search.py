"""Searches a chip's Cast instructions, views and arithmetic for a chain that meets a goal.

Chains are tried cheapest first, as in Dijkstra's algorithm. A chain's state is what it has made of the goal's probe
values, so two chains that give the same values in the same type are followed only once. The search for an exact chain
drops any that has merged two probes which should end up different. If none is exact, a second search keeps the chains
that do least harm.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import count

from npusim.chips import Chip
from npusim.isa.casts import step_cycles
from npusim.numerics import TYPES, Array, DType, Saturation
from npusim.numerics.chains import Step
from npusim.operators.goal import Goal
from npusim.operators.links import ARITHMETIC, Link

Chain = tuple[Link, ...]

_PRICED_ELEMENTS = 8192
# Charged for each instruction and each flag that is switched, so that a short, plain chain wins a near tie.
_STEP_PRICE = 256
_MOST_LINKS = 8
_VARIANTS_OF_A_TYPE = 24  # the cheapest ways into a type that are followed, when looking for an exact chain
_UNDOES = {"div": "mul", "add": "subtract"}
_WORTHWHILE = 0.95  # a dearer chain must cut the harm to this share


@lru_cache(maxsize=1024)
def next_types(chip: Chip, dtype: DType) -> tuple[DType, ...]:
    """The types one Cast, or one change of view, away."""
    others = (other for other in TYPES.values() if other is not dtype)
    return tuple(other for other in others if chip.cast_modes(dtype, other) or _can_view(dtype, other))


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


class ChainSearch:
    def __init__(self, chip: Chip, goal: Goal) -> None:
        self.chip, self.goal = chip, goal
        self.saturation = goal.saturation if chip.switchable_saturation else chip.default_saturation

    def instruction(self) -> Chain | None:
        """The one instruction for the pair and mode."""
        src, dst, mode = self.goal.src, self.goal.dst, self.goal.mode
        spelling = self._spelling_of(mode, src, dst)
        ignores_mode = self.chip.cast_routine(src, dst) == "dequantise" and mode != "rint"
        return (self._cast(src, dst, spelling, self.saturation),) if spelling and not ignores_mode else None

    def exact(self) -> Chain | None:
        followed: Counter[DType] = Counter()

        def is_promising(chain: Chain, codes: Array) -> bool:
            dtype = chain[-1].dst
            if followed[dtype] == _VARIANTS_OF_A_TYPE or not self.goal.can_still_be_met(codes):
                return False
            followed[dtype] += 1
            return True

        arrivals = self._arrivals(is_promising)
        return next((chain for chain, results in arrivals if not self.goal.wrong(results).any()), None)

    def closest(self) -> Chain | None:
        """The least harmful chain, unless it ignores the mode asked for."""
        goal = self.goal
        least_harm: dict[object, float] = {}

        def beats_cheaper_chains(chain: Chain, codes: Array) -> bool:
            dtype = chain[-1].dst
            kind = dtype, _arithmetic_in(chain), chain[-1].src if dtype.bits == chain[-1].src.bits else None
            harm = goal.harm(goal.finished(codes, dtype))
            if kind in least_harm and harm >= _WORTHWHILE * least_harm[kind]:
                return False
            least_harm[kind] = harm
            return True

        # Switching the floats' flag would trade infinity and NaN for a few huge numbers.
        arrivals = self._arrivals(beats_cheaper_chains, lambda link: not (link.flipped and link.dst.is_float))
        judged = [(goal.harm(results), chain, results) for chain, results in arrivals]
        least = min((harm for harm, _, _ in judged), default=0)
        best = ((chain, results) for harm, chain, results in judged if _WORTHWHILE * harm <= least)
        return next((chain for chain, results in best if goal.follows_mode(results)), None)

    def _arrivals(
        self, worth_following: Callable[[Chain, Array], bool], allowed: Callable[[Link], bool] = bool
    ) -> Iterator[tuple[Chain, Array]]:
        """Chains that end in the destination, with what they make of the probes, cheapest first."""
        goal, order = self.goal, count()
        heap: list[tuple[float, int, Chain, Array]] = [(0.0, next(order), (), goal.inputs)]
        seen = set()
        onward = cache(lambda dtype: [(self._price(link), link) for link in self._links_from(dtype) if allowed(link)])
        while heap:
            cost, _, chain, codes = heapq.heappop(heap)
            dtype, codes = (chain[-1].dst, chain[-1].apply(codes)) if chain else (goal.src, codes)
            if (state := (dtype, hash(codes.tobytes()))) in seen:
                continue
            seen.add(state)
            # A bool byte above 1 is true, but not to every reader.
            if dtype is goal.dst and (dtype.kind != "bool" or codes.max() <= 1):
                yield chain, codes
            if not chain or (len(chain) < _MOST_LINKS and worth_following(chain, codes)):
                for price, link in onward(dtype):
                    if _may_follow(chain, link):
                        heapq.heappush(heap, (cost + price, next(order), (*chain, link), codes))

    def _price(self, link: Link) -> float:
        if not link.work:
            return 1
        return step_cycles(self.chip, link.steps[0], _PRICED_ELEMENTS) + _STEP_PRICE * (1 + link.flipped)

    def _links_from(self, src: DType) -> Iterator[Link]:
        goal = self.goal
        for dst in next_types(self.chip, src):
            if goal.dst not in reachable(self.chip, dst):
                continue
            if _can_view(src, dst) and (dst.kind != "bool" or dst is goal.dst):
                yield Link((Step("view", src, dst),), self.saturation)
            for mode in self._modes_worth_trying(src, dst):
                yield self._cast(src, dst, mode, self.saturation)
                if self.chip.switchable_saturation and _flag_matters(src, dst):
                    field = "integers" if dst.is_integer else "floats"
                    other = self.saturation._replace(**{field: not self.saturation.governing(dst)})
                    yield self._cast(src, dst, mode, other)._replace(flipped=True)
        for op, constant in [*self._arithmetic(src), *self._biases(src)]:
            if self._computes(op, src):
                yield Link((Step(op, src, src, constant=constant),), self.saturation)
        if goal.dst.kind == "bool" and src.is_float and src.bits in (16, 32):
            # After abs only a zero has no bit set, and NaN would not survive a Cast to an integer.
            yield Link((Step("view", src, TYPES[f"int{src.bits}"]),), self.saturation)

    def _cast(self, src: DType, dst: DType, mode: str, saturation: Saturation) -> Link:
        routine = self.chip.cast_routine(src, dst)
        if routine == "dequantise":
            return Link((Step("deq", src, dst),), saturation)
        return Link((Step("soft" if routine == "software" else "cvt", src, dst, mode),), saturation, routine)

    def _spelling_of(self, mode: str, src: DType, dst: DType) -> str | None:
        """The instruction's name for `mode`, if it has it. Where `none` stands alone or for rint, that is it."""
        legal = self.chip.cast_modes(src, dst)
        if "none" in legal and mode == "rint" and (mode not in legal or self.goal.asked_mode == "none"):
            return "none"
        return mode if mode in legal else None

    def _modes_worth_trying(self, src: DType, dst: DType) -> list[str]:
        """The mode asked for, and those that keep what a later rounding depends on."""
        legal = self.chip.cast_modes(src, dst)
        if not legal:
            return []
        mode = "ceil" if self.goal.dst.kind == "bool" else self.goal.mode
        helpers = ["odd", "trunc"] if mode == "round" else ["odd"]
        if dst is self.goal.dst:
            helpers = []
        return [self._spelling_of(mode, src, dst) or legal[0], *(each for each in helpers if each in legal)]

    def _arithmetic(self, dtype: DType) -> list[tuple[str, int]]:
        dst = self.goal.dst
        if dst.kind == "bool":
            # Arithmetic on bfloat16 ignores the saturation flag, unlike a chain's step.
            return [] if dtype.name == "bfloat16" else [("abs", 0), ("min", 1)]
        if dst.is_integer and not self.goal.saturate and dst.bits < 16:
            # A wrapping product pushes the high bits out of an int16, and float16 then holds the rest exactly.
            op = {"int16": "mul", "float16": "div"}.get(dtype.name)
            return [(op, 2 ** (16 - dst.bits))] if op else []
        if not (dtype.is_integer and dst.is_integer and self.goal.saturate):
            return []
        (low, high), (own_low, own_high) = dst.limits, dtype.limits
        clamps = [("max", low)] if low > own_low else []
        return [*clamps, ("min", high)] if high < own_high else clamps

    def _biases(self, dtype: DType) -> list[tuple[str, int]]:
        """An unsigned source can cross a signed Cast with half its range taken off, and then put back."""
        src = self.goal.src
        if src.name not in ("uint16", "uint32") or dtype.kind == "uint" or self.goal.dst.kind == "bool":
            return []
        half = 2 ** (src.bits - 1)
        if dtype.bits > src.bits:
            return [("add", half)]
        return [("add", -half)] if dtype.name == f"int{src.bits}" else []

    def _computes(self, op: str, dtype: DType) -> bool:
        """A chip that has no form with a scalar compares with a vector of constants."""
        return self.chip.computes(ARITHMETIC[op] if ARITHMETIC[op] in self.chip.arithmetic else op, dtype)


def _role(link: Link) -> str:
    step = link.steps[0]
    return "subtract" if step.op == "add" and step.constant < 0 else step.op


def _arithmetic_in(chain: Chain) -> frozenset[str]:
    return frozenset(_role(link) for link in chain if link.src is link.dst)


def _may_follow(chain: Chain, link: Link) -> bool:
    role = _role(link)
    if role == "subtract":
        return len(chain) == 1
    if link.src is link.dst:
        used = _arithmetic_in(chain)
        return role not in used and (role not in _UNDOES or _UNDOES[role] in used)
    if role == "view" and link.src.is_float:
        return bool(chain) and _role(chain[-1]) == "abs"
    return True


def _flag_matters(src: DType, dst: DType) -> bool:
    if src.is_float:
        return dst.is_integer or dst.bits in (8, 16)
    return dst.bits < src.bits
