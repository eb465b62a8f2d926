"""How a quantiser splits its tensor over cores, and each core's region over UB.

A core works through units: rectangles of whole blocks. A unit that fits in UB is one tile, and is read once. A larger
one goes in several tiles and is read twice, first for its extrema and then for its elements.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from npusim.chips import Chip
from npusim.isa import Buffer, round_up
from npusim.isa.operands import ub_overflow
from npusim.machine import Ledger
from npusim.numerics import DType, ceil_div
from npusim.operators.quantisers.plan import Plan
from npusim.operators.tiling import checked_buffers, checked_cores, positive
from npusim.runtime import Tiling

Triple = tuple[int, int, int]  # batches, rows and columns
ALIGNED = 64  # elements: whole 32-byte blocks of any type
_LEAST_SLICE = 256  # columns, below which a row is not cut between cores
_LEAST_FLAT_SLICE = 2048
WORKSPACE_FLOATS = 8  # for each core: one block


class Region(NamedTuple):
    start: Triple
    size: Triple


class Share(NamedTuple):
    """Cores with regions of one size. `region` is the first core's, and each next one is `step` further."""

    cores: range
    region: Region
    step: Triple = (0, 0, 0)


@dataclass(frozen=True)
class Split:
    shares: tuple[Share, ...]
    unit: tuple[int, int]  # rows and columns
    tile: tuple[int, int]
    buffers: dict[str, list[Buffer]]  # one of each kind, or one for each slot

    @property
    def cores(self) -> int:
        return self.shares[-1].cores.stop

    def summary(self) -> Tiling:
        (tiles, last_tile), (last_tiles, last_last) = (self._tiles(self.shares[end].region) for end in (0, -1))
        return Tiling(
            cores=self.cores,
            tile=math.prod(self.tile),
            buffers=len(self.buffers["x"]),
            core_elements=math.prod(self.shares[0].region.size),
            tiles=tiles,
            last_tile=last_tile,
            last_core_tiles=last_tiles,
            last_core_last_tile=last_last,
            ub_bytes=_total_bytes(self.buffers),
        )

    def _tiles(self, region: Region) -> tuple[int, int]:
        """How many a region takes, and the elements of the last."""
        count, last = region.size[0], 1
        for length, unit, tile in zip(region.size[1:], self.unit, self.tile, strict=True):
            whole_units, rest = divmod(length - 1, unit)
            count *= whole_units * ceil_div(unit, tile) + ceil_div(rest + 1, tile)
            last *= rest % tile + 1
        return count, last


def split_scaled(
    chip: Chip, plan: Plan, ledger: Ledger, cores: int | None, tile: int | None, buffers: int | None
) -> Split:
    """The stock kernel's choices, any of which the user may replace. Raises if the user's tile does not fit UB."""
    kernel = plan.kernel
    slots = checked_buffers(chip, min(kernel.buffers, chip.event_ids) if buffers is None else buffers)
    shares = _shares(plan, kernel.cores if cores is None else checked_cores(chip, cores))
    capacity = max(ALIGNED, kernel.tile if tile is None else positive("tile", tile))
    while True:
        unit, piece = _unit_and_tile(plan, shares[0].region.size, capacity)
        placed = _buffers(chip, plan, piece, slots, shares[-1].cores.stop)
        if tile is not None or capacity == ALIGNED or _total_bytes(placed) <= chip.ub_bytes:
            break
        capacity = max(ALIGNED, min(capacity, math.prod(piece)) * 15 // 16)
    every_buffer = [buffer for kind in placed.values() for buffer in kind]
    if overflow := ub_overflow(every_buffer, chip, "Use a smaller tile or fewer buffers."):
        ledger.report(overflow, fatal=True)
    return Split(shares, unit, piece, placed)


def largest_tile(chip: Chip, src: DType, dst: DType, slots: int) -> int:
    """About the most elements that fit UB. It leaves a little room for scales, which small blocks may exceed."""
    bits = slots * (src.bits + dst.bits) + (32 if _widens(chip, src) else 0)
    return chip.ub_bytes * 8 * 31 // 32 // bits // ALIGNED * ALIGNED


def _widens(chip: Chip, src: DType) -> bool:
    """Without registers, a tile is first cast to float32 in a buffer of its own."""
    return not chip.vector_registers and src.bits == 16


def _indivisible(plan: Plan) -> tuple[int, int]:
    """The rows and columns that one core must keep together."""
    view = plan.view
    if plan.rule is None or plan.spans_cores:
        return 1, min(view.columns, ALIGNED)
    return view.block_rows, min(view.columns, math.lcm(view.block_columns, ALIGNED))


def _shares(plan: Plan, cores: int) -> tuple[Share, ...]:
    """A grid of cores over the blocks: the least work for the busiest, then the fewest cuts across rows."""
    shape = plan.view.shape
    rows, columns = _indivisible(plan)
    least = _LEAST_FLAT_SLICE if shape[1] == 1 else _LEAST_SLICE
    granules = 1, rows, min(shape[2], round_up(least, columns))
    counts = [ceil_div(length, granule) for length, granule in zip(shape, granules, strict=True)]

    def rank(grid: Triple) -> tuple[int, ...]:
        most = [ceil_div(count, parts) * granule for count, parts, granule in zip(counts, grid, granules, strict=True)]
        return math.prod(map(min, most, shape)), grid[2], -grid[0] * grid[1], grid[0]

    grids = [
        (batch_parts, min(counts[1], cores // (batch_parts * column_parts)), column_parts)
        for batch_parts in range(1, min(counts[0], cores) + 1)
        for column_parts in range(1, min(counts[2], cores // batch_parts) + 1)
    ]
    cuts = [_even_cuts(*axis) for axis in zip(shape, granules, min(grids, key=rank), strict=True)]
    regions = [Region(*zip(*parts, strict=True)) for parts in product(*cuts)]
    if len(cuts[1]) > len(cuts[2]):  # like regions must be neighbours to share a body
        regions.sort(key=lambda region: region.start[2])
    return _merged(regions, first_alone=plan.spans_cores)


def _even_cuts(length: int, granule: int, parts: int) -> list[tuple[int, int]]:
    """The start and length of each part. The first ones take a granule more."""
    each, extra = divmod(ceil_div(length, granule), parts)
    starts = [(part * each + min(part, extra)) * granule for part in range(parts)]
    return [(start, stop - start) for start, stop in zip(starts, [*starts[1:], length], strict=True)]


def _merged(regions: list[Region], first_alone: bool) -> tuple[Share, ...]:
    shares = [Share(range(1), regions[0])]
    for core, region in enumerate(regions[1:], 1):
        last, before = shares[-1], regions[core - 1].start
        step = (region.start[0] - before[0], region.start[1] - before[1], region.start[2] - before[2])
        continues = region.size == last.region.size and (len(last.cores) == 1 or step == last.step)
        if continues and min(step) >= 0 and not (first_alone and core == 1):
            shares[-1] = Share(range(last.cores.start, core + 1), last.region, step)
        else:
            shares.append(Share(range(core, core + 1), region))
    return tuple(shares)


def _unit_and_tile(plan: Plan, size: Triple, capacity: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """Their rows and columns, for the largest region. A tile takes whole rows of the region if it can."""
    _, rows, columns = size
    least_rows, least_columns = _indivisible(plan)
    most_rows = plan.kernel.most_rows
    if least_rows <= most_rows and least_rows * least_columns <= capacity:
        width = _equalised(columns, capacity // least_rows, least_columns)
        height = min(rows, min(most_rows, capacity // width) // least_rows * least_rows)
        if plan.kernel.style == "mx":
            height = _equalised(rows, height, least_rows)
        return (height, width), (height, width)
    unit_columns = least_columns if least_columns <= capacity else plan.view.block_columns
    if plan.view.block_columns == 1:  # wider bursts, since the unit is read twice in any case
        unit_columns = min(columns, _LEAST_SLICE, capacity // ALIGNED * ALIGNED)
    width = unit_columns if unit_columns <= capacity else capacity // ALIGNED * ALIGNED
    return (least_rows, unit_columns), (min(least_rows, most_rows, capacity // width), width)


def _equalised(length: int, most: int, granule: int) -> int:
    """The length of the fewest, nearly equal parts that are multiples of `granule`."""
    if length <= most:
        return length
    parts = ceil_div(length, most // granule * granule)
    return round_up(ceil_div(length, parts), granule)


def _buffers(chip: Chip, plan: Plan, tile: tuple[int, int], slots: int, cores: int) -> dict[str, list[Buffer]]:
    view, scheme, count = plan.view, plan.scheme, math.prod(tile)
    blocks = ceil_div(tile[0], view.block_rows) * ceil_div(tile[1], view.block_columns)
    extrema = 4 * blocks * (1 if scheme.symmetric else 2)
    wanted = {  # how many, and the bytes of each
        "x": (slots, plan.src.nbytes(count)),
        "y": (slots, scheme.dst.nbytes(count)),
        "scale": (slots, plan.scale_type.nbytes(blocks)),
    }
    if not scheme.symmetric:
        wanted["offset"] = slots, 4 * blocks
    if scheme.smoothed:
        wanted["smooth"] = slots, 4 * tile[0 if plan.smooths_rows else 1]
    if plan.rule:
        wanted |= {"factor": (1, 4 * blocks), "extrema": (1, extrema), "partial": (1, extrema)}
    if plan.spans_cores:
        wanted["gathered"] = 1, 4 * WORKSPACE_FLOATS * cores
    if _widens(chip, plan.src):
        wanted["wide"] = 1, 4 * count
    placed: dict[str, list[Buffer]] = {kind: [] for kind in wanted}
    address = 0
    for kind, (copies, nbytes) in wanted.items():
        for index in range(copies):
            placed[kind].append(Buffer(f"{kind}_tile{index}", address, round_up(nbytes)))
            address += round_up(nbytes)
    return placed


def _total_bytes(buffers: dict[str, list[Buffer]]) -> int:
    return sum(buffer.nbytes for kind in buffers.values() for buffer in kind)
