"""`tune`: the stock operator, the best tiling, and what the difference is worth."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from npusim.chips import DEFAULT_CHIP, Chip, ChipSpec, load_chip
from npusim.errors import ProgramError
from npusim.files import parse_shape
from npusim.numerics import parse_type
from npusim.operators import estimate, plan_cast
from npusim.operators.links import Plan
from npusim.operators.tiling import Tiler
from npusim.runtime import Result
from npusim.studies.tune.levers import Lever, levers
from npusim.studies.tune.search import Choice, Search


@dataclass(frozen=True)
class Tuning:
    """`baseline` is the stock operator. `best` is the same object where nothing beats it."""

    baseline: Result
    best: Result
    levers: list[Lever]
    tried: int  # tilings

    @property
    def speedup(self) -> float:
        return self.baseline.time_us / self.best.time_us if self.best.time_us else 1.0

    @property
    def typical_error(self) -> float:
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

    The other arguments are those of `estimate`. `progress` is called after each simulation.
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

    plan = plan_cast(chip, parse_type(src), parse_type(to), api, mode, saturate)
    tilers = _tilers(chip, plan, tile, buffers)
    start = simulate(chip, (cores, tile, min(tilers, key=lambda count: abs(count - 2))))
    search = Search(lambda choice: simulate(chip, choice).cycles, tilers, math.prod(shape), cores, tile)
    best = simulate(chip, search.run(_choice(start)))
    if best.cycles >= baseline.cycles and (cores, tile, buffers) == (None, None, None):
        best = baseline
    time_on = partial(_time_on, simulate, best, may_grow=(cores is None, tile is None))
    return Tuning(baseline, best, levers(chip, best.time_us, time_on), len(search.tried))


def _choice(result: Result) -> Choice:
    assert result.tiling
    return Choice(result.tiling.cores, result.tiling.tile, result.tiling.buffers)


def _tilers(chip: Chip, plan: Plan, tile: int | None, buffers: int | None) -> dict[int, Tiler]:
    """One for each count of buffers that fits. If none does, the fewest is left to say why."""
    counts = range(1, chip.event_ids + 1) if buffers is None else [buffers]
    tilers = {count: Tiler(chip, plan, count) for count in counts}
    fitting = {count: tiler for count, tiler in tilers.items() if tiler.largest_tile() >= (tile or 1)}
    return fitting or {counts[0]: tilers[counts[0]]}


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
