"""Rolls the instructions that a kernel issued back into loops, and like blocks into groups.

Each instruction is split into a pattern, which is everything but its offset in GM, and that offset. A stretch is a
loop if its patterns repeat with some period, and each offset moves by the same step from one period to the next. Short
periods are tried first, and a loop that is found becomes a single item with a pattern of its own, so that a later
pass can find the loop around it. Blocks are a group if they have the same patterns, and their offsets are evenly
spaced. Nothing is lost: unrolling gives the same instructions again.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from msgspec import structs

from npusim.isa import Instruction, Operand, SyncAll
from npusim.program.loops import operand_fields, with_gm_operands
from npusim.program.program import Body, Group, Loop

_MOST_PERIODS_TRIED = 32  # from one item; a queue's event ids may take several tiles to come round
_LEAST_ITERATIONS = 3
_LONGEST_PERIODS = (8, 64, 2**16, 2**16)  # of each pass, in items
_UNSEEN = -1

Offsets = tuple[int, ...]  # of every GM operand in an item, in order


class _Repeat(NamedTuple):
    """The pattern of a loop."""

    iterations: int
    patterns: tuple[int, ...]
    steps: tuple[Offsets, ...]  # for each item of the body


_Loops = dict[int, _Repeat]  # by the position of each one's first item


class _Items(NamedTuple):
    patterns: list[int]
    offsets: list[Offsets]


def rolled_groups(bodies: Sequence[Sequence[Instruction]], keep_bounds: bool = True) -> tuple[Group, ...]:
    """Takes each block's instructions. Without `keep_bounds`, the ends that users declare for views are dropped."""
    roller = _Roller(keep_bounds)
    blocks = [roller.rolled(body) for body in bodies]
    groups, first = [], 0
    while first < len(blocks):
        stop, core_steps = _group_from(blocks, first)
        groups.append(Group(range(first, stop), roller.body(blocks[first], core_steps, first)))
        first = stop
    return tuple(groups)


def _group_from(blocks: list[_Items], first: int) -> tuple[int, list[Offsets]]:
    """Where the group that starts at `first` stops, and its steps from one block to the next."""
    steps, stop = _differences(blocks[first].offsets, blocks[first].offsets), first + 1
    while stop < len(blocks) and blocks[stop].patterns == blocks[first].patterns:
        found = _differences(blocks[stop - 1].offsets, blocks[stop].offsets)
        if stop > first + 1 and found != steps:
            break
        steps, stop = found, stop + 1
    return stop, steps


def _differences(earlier: Sequence[Offsets], later: Sequence[Offsets]) -> list[Offsets]:
    pairs = zip(earlier, later, strict=True)
    return [tuple(map(int.__sub__, new, old)) if old else () for old, new in pairs]


class _Roller:
    """Numbers the patterns of one launch, so that comparing two is comparing two integers."""

    def __init__(self, keep_bounds: bool) -> None:
        self._keep_bounds = keep_bounds
        self._numbers: dict[Hashable, int] = {}
        self._patterns: list[Instruction | _Repeat] = []
        self._by_identity: dict[int, int] = {}  # kernels issue the same object again where they can
        self._syncs: set[int] = set()
        self._last_passes: dict[int, tuple[list[int], _Loops]] = {}  # the patterns last searched, and their loops

    def rolled(self, instructions: Sequence[Instruction]) -> _Items:
        items = _Items([self._by_identity.get(id(each), _UNSEEN) for each in instructions], [()] * len(instructions))
        for position, number in enumerate(items.patterns):
            if number == _UNSEEN:
                items.patterns[position], items.offsets[position] = self._split(instructions[position])
        for number, longest_period in enumerate(_LONGEST_PERIODS):
            patterns, loops = self._last_passes.get(number, ([], {}))
            if items.patterns != patterns or not _has_loops(items, loops):  # most blocks are like the one before
                loops = self._find_loops(items, longest_period)
                self._last_passes[number] = items.patterns, loops
            items = self._with_loops(items, loops)
        return items

    def _split(self, instruction: Instruction) -> tuple[int, Offsets]:
        if id(instruction) in self._by_identity:
            return self._by_identity[id(instruction)], ()
        offsets, changed = [], {}
        for name in operand_fields(type(instruction)):
            operand = getattr(instruction, name)
            if operand.in_gm:
                offsets.append(operand.offset)
                changed[name] = structs.replace(operand, offset=0, end=operand.end if self._keep_bounds else None)
        if changed:
            return self._number(structs.replace(instruction, **changed)), tuple(offsets)
        number = self._by_identity[id(instruction)] = self._number(instruction)
        if isinstance(instruction, SyncAll):
            self._syncs.add(number)
        return number, ()

    def _number(self, pattern: Instruction | _Repeat) -> int:
        number = self._numbers.setdefault(pattern, len(self._patterns))
        if number == len(self._patterns):
            self._patterns.append(pattern)
        return number

    def _with_loops(self, items: _Items, loops: _Loops) -> _Items:
        patterns: list[int] = []
        offsets: list[Offsets] = []
        done = 0
        for start, loop in loops.items():
            period = len(loop.patterns)
            first_iteration = tuple(chain.from_iterable(items.offsets[start : start + period]))
            patterns += *items.patterns[done:start], self._number(loop)
            offsets += *items.offsets[done:start], first_iteration
            done = start + loop.iterations * period
        return _Items(patterns + items.patterns[done:], offsets + items.offsets[done:])

    def _find_loops(self, items: _Items, longest_period: int) -> _Loops:
        next_alike = _next_alike(items.patterns)
        loops, start = {}, 0
        while start < len(next_alike):
            may_repeat = next_alike[start] - start <= longest_period
            if may_repeat and (loop := self._loop_at(items, start, next_alike, longest_period)):
                loops[start] = loop
                start += loop.iterations * len(loop.patterns)
            else:
                start += 1
        return loops

    def _loop_at(self, items: _Items, start: int, next_alike: list[int], longest_period: int) -> _Repeat | None:
        """The loop with the shortest period that starts here."""
        patterns, second = items.patterns, start
        for _ in range(_MOST_PERIODS_TRIED):
            second = next_alike[second]
            period = second - start
            if period > longest_period or start + _LEAST_ITERATIONS * period > len(patterns):
                return None
            # Two single items rule most periods out, before whole stretches are compared.
            if patterns[second + period] == patterns[start] and patterns[second + period - 1] == patterns[second - 1]:
                loop = _loop_of(items, start, period)
                if loop and self._syncs.isdisjoint(loop.patterns):
                    return loop
        return None

    def body(self, items: _Items, core_steps: list[Offsets], first_block: int) -> Body:
        body = []
        for number, offsets, steps in zip(items.patterns, items.offsets, core_steps, strict=True):
            places = (
                _Place(offset - first_block * step, step, ()) for offset, step in zip(offsets, steps, strict=True)
            )
            body.append(self._item(number, places))
        return tuple(body)

    def _item(self, number: int, places: Iterator["_Place"]) -> Instruction | Loop:
        pattern = self._patterns[number]
        if isinstance(pattern, Instruction):
            return with_gm_operands(pattern, partial(_placed, places))
        body = []
        for inner, steps in zip(pattern.patterns, pattern.steps, strict=True):
            own = [_within_loop(next(places), step) for step in steps]
            body.append(self._item(inner, iter(own)))
        return Loop(pattern.iterations, tuple(body))


class _Place(NamedTuple):
    offset: int
    core_step: int
    steps: tuple[int, ...]


def _within_loop(place: _Place, step: int) -> _Place:
    return place._replace(steps=(step, *place.steps))


def _placed(places: Iterator[_Place], operand: Operand) -> Operand:
    place = next(places)
    return structs.replace(operand, offset=place.offset, core_step=place.core_step).with_steps(place.steps)


def _next_alike(patterns: list[int]) -> list[int]:
    """For each position, the next with the same pattern, or else the length."""
    following, latest = [0] * len(patterns), dict[int, int]()
    for position in reversed(range(len(patterns))):
        following[position] = latest.get(patterns[position], len(patterns))
        latest[patterns[position]] = position
    return following


def _has_loops(items: _Items, loops: _Loops) -> bool:
    return all(_loop_of(items, start, len(loop.patterns)) == loop for start, loop in loops.items())


def _loop_of(items: _Items, start: int, period: int) -> _Repeat | None:
    patterns, offsets = items
    body, steps, stop = patterns[start : start + period], None, start + period
    while patterns[stop : stop + period] == body:
        found = _differences(offsets[stop - period : stop], offsets[stop : stop + period])
        if steps is not None and found != steps:
            break
        steps, stop = found, stop + period
    iterations = (stop - start) // period
    return _Repeat(iterations, tuple(body), tuple(steps)) if steps and iterations >= _LEAST_ITERATIONS else None
