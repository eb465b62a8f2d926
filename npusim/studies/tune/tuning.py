"""`tune`: the stock operator, the best tiling, and what the difference is worth."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from npusim.chips import DEFAULT_CHIP, Chip, ChipSpec, load_chip
from npusim.errors import ProgramError
from npusim.files import parse_shape
from npusim.isa.instruction import elements_per_block
from npusim.numerics import parse_type
from npusim.operators import estimate, plan_cast
from npusim.operators.links import Plan
from npusim.operators.quantisers.tiling import ALIGNED, largest_tile
from npusim.operators.tiling import Tiler
from npusim.runtime import Result
from npusim.studies.tune.levers import Lever, levers
from npusim.studies.tune.search import Choice, Room, Search


@dataclass(frozen=True)
class Tuning:
    """What `tune` gives: the best tiling beside the stock one."""

    baseline: Result
    """The stock operator's result."""
    best: Result
    """The fastest tiling's result; `baseline` itself if nothing beats that."""
    levers: list[Lever]
    """What each hardware parameter would gain if it were better, the strongest first."""
    tried: int
    """How many tilings were simulated."""

    @property
    def speedup(self) -> float:
        """The stock time divided by the best."""
        return self.baseline.time_us / self.best.time_us if self.best.time_us else 1.0

    @property
    def typical_error(self) -> float:
        """That of the best result's `trust`."""
        return self.best.trust.typical_error

    @property
    def significant(self) -> bool:
        """Whether the gain is larger than the model's typical error."""
        return self.speedup - 1 > self.typical_error

    def to_dict(self) -> dict[str, Any]:
        return {
            "chip": self.best.chip.name,
            "best": _described(self.best),
            "baseline": _described(self.baseline),
            **{name: getattr(self, name) for name in ("speedup", "typical_error", "significant", "tried")},
            "levers": [lever._asdict() for lever in self.levers],
            "findings": [finding.to_dict() for finding in self.best.findings],
        }


def _described(result: Result) -> dict[str, Any]:
    tiling = {name: getattr(result.tiling, name, None) for name in ("cores", "tile", "buffers", "ub_bytes")}
    return tiling | {name: getattr(result, name) for name in ("time_us", "cycles", "bottleneck", "engine")}


def tune(
    src: object,
    to: object,
    shape: int | str | Sequence[int],
    *,
    chip: ChipSpec = DEFAULT_CHIP,
    mode: str | None = None,
    api: str | None = None,
    saturate: bool | None = None,
    cores: int | None = None,
    tile: int | None = None,
    buffers: int | None = None,
    progress: Callable[[], object] | None = None,
    **options: Any,
) -> Tuning:
    """Search for the fastest `cores`, `tile` and `buffers` that fit UB; any that is given stays fixed.

    The other arguments are those of `estimate`, such as `scale`. `progress` is called after each simulation.
    """
    chip, shape = load_chip(chip), parse_shape(shape)

    def simulate(chip: Chip, choice: Sequence[int | None] = (None, None, None)) -> Result:
        tiling = dict(zip(Choice._fields, choice, strict=True))
        result = estimate(src, to, shape, chip=chip, mode=mode, api=api, saturate=saturate, **tiling, **options)
        if progress:
            progress()
        return result

    baseline = simulate(chip)
    if baseline.tiling is None:  # it is empty, or runs on the AI CPU
        found = levers(chip, baseline.time_us, lambda other: simulate(other).time_us) if baseline.cycles else []
        return Tuning(baseline, baseline, found, 0)

    counts = range(1, chip.event_ids + 1) if buffers is None else [buffers]
    if baseline.scaling:
        room = _quantiser_room(chip, baseline, counts, tile)
    else:
        room = _cast_room(chip, plan_cast(chip, parse_type(src), parse_type(to), api, mode, saturate), counts, tile)
    start = simulate(chip, (cores, tile, min(room.largest_tiles, key=lambda count: abs(count - 2))))

    def cycles_of(choice: Choice) -> int:
        try:
            return simulate(chip, choice).cycles
        except ProgramError:  # a quantiser's buffers also depend on the shape of a core's share
            return sys.maxsize

    search = Search(cycles_of, room, math.prod(shape), cores, tile)
    best = simulate(chip, search.run(_choice(start)))
    if best.cycles >= baseline.cycles and (cores, tile, buffers) == (None, None, None):
        best = baseline
    time_on = partial(_time_on, simulate, best, may_grow=(cores is None, tile is None))
    return Tuning(baseline, best, levers(chip, best.time_us, time_on), len(search.tried))


def _choice(result: Result) -> Choice:
    assert result.tiling
    return Choice(result.tiling.cores, result.tiling.tile, result.tiling.buffers)


def _cast_room(chip: Chip, plan: Plan, counts: Sequence[int], tile: int | None) -> Room:
    largest = {count: Tiler(chip, plan, count).largest_tile() for count in counts}
    block = max(elements_per_block(dtype) for step in plan.steps for dtype in (step.src, step.dst))
    line = max(block, chip.line_bytes * 8 // min(plan.src.bits, plan.dst.bits))
    return Room(_fitting(largest, tile), block, line, chip.cores)


def _quantiser_room(chip: Chip, stock: Result, counts: Sequence[int], tile: int | None) -> Room:
    x, y, *_ = stock.program.tensors
    largest = {count: largest_tile(chip, x.dtype, y.dtype, count) for count in counts}
    row = x.shape[-1] if x.shape else 1
    return Room(_fitting(largest, tile), ALIGNED, row if row <= min(largest.values()) else ALIGNED, chip.cores)


def _fitting(largest_tiles: dict[int, int], tile: int | None) -> dict[int, int]:
    """The counts of buffers that fit. If none does, the fewest is left to say why."""
    fitting = {count: largest for count, largest in largest_tiles.items() if largest >= (tile or 1)}
    return fitting or {min(largest_tiles): largest_tiles[min(largest_tiles)]}


def _time_on(
    simulate: Callable[[Chip, Choice], Result], best: Result, better: Chip, may_grow: tuple[bool, bool]
) -> float:
    """The best tiling on a better chip. More cores or more UB help only if the tiling grows into them."""
    chip, choice = best.chip, _choice(best)
    choices = [choice]
    if may_grow[0] and better.cores > chip.cores:
        choices += [choice._replace(cores=cores) for cores in range(chip.cores + 1, better.cores + 1)]
    if may_grow[1] and better.ub_bytes > chip.ub_bytes:
        unit = min(choice.tile & -choice.tile, 512)  # keeps the tile's alignment
        choices.append(choice._replace(tile=choice.tile * better.ub_bytes // chip.ub_bytes // unit * unit))
    times = []
    for each in choices:
        try:
            times.append(simulate(better, each).time_us)
        except ProgramError:
            continue  # rounded up to whole blocks, the larger tile does not fit
    return min(times)
