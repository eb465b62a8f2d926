"""Finds the fastest tiling in a few hundred simulations, where there are millions to choose from.

Time is jagged in all three choices: a core count decides how shares align, and a tile decides the size of the
tail and which banks conflict. So the search scans whole lines through its leaders, and does not follow a slope.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from npusim.isa import round_up
from npusim.numerics import ceil_div

_LEADERS = 3  # core counts that get a scan of their own
_FEW_CORES, _FEW_TILES = 12, 4
_WORTH_A_ROUND = 0.003  # the gain that calls for another round
_HOPELESS = 1.05  # times the best on a line; two such points in a row end its scan


class Choice(NamedTuple):
    cores: int
    tile: int
    buffers: int


class Room(NamedTuple):
    """What an operator leaves to choose from. Sizes count elements."""

    largest_tiles: Mapping[int, int]  # for each count of buffers to try
    block: int  # every tile is a multiple of it
    line: int  # a multiple that is likely to be faster
    cores: int


class Search:
    """`cores` and `tile` hold those fixed."""

    def __init__(
        self, cycles_of: Callable[[Choice], int], room: Room, elements: int, cores: int | None, tile: int | None
    ) -> None:
        self.tried: dict[Choice, int] = {}
        self._cycles_of, self._elements, self._tile = cycles_of, elements, tile
        self._largest_tiles, self._block, self._line = room.largest_tiles, room.block, room.line
        self._cores = [cores] if cores else range(1, min(room.cores, ceil_div(elements, self._block)) + 1)
        self._core_step = max(4, len(self._cores) // 16)

    def run(self, start: Choice) -> Choice:
        # Fewer buffers allow larger tiles but need more cores, so no one line from the start leads there.
        self._cycles(start)
        self._scan_cores(start)
        self._scan_cores(self._fitted(start.cores, self._elements, min(self._largest_tiles)))
        before, best = math.inf, self._best()
        while self._cycles(best) < before * (1 - _WORTH_A_ROUND):
            before = self._cycles(best)
            self._scan_cores(best)
            for leader in self._leaders():
                self._scan_buffers(leader.cores)
            for leader in self._leaders():
                self._refine_tile(leader)
            best = self._best()
        return best

    def _cycles(self, choice: Choice) -> int:
        if choice not in self.tried:
            self.tried[choice] = self._cycles_of(choice)
        return self.tried[choice]

    def _ranked(self) -> list[Choice]:
        """In a tie, the choice that takes less of the chip comes first."""
        return sorted(self.tried, key=lambda each: (self.tried[each], each.cores, each.buffers, each.tile))

    def _best(self) -> Choice:
        return self._ranked()[0]

    def _leaders(self) -> list[Choice]:
        leaders: dict[int, Choice] = {}
        for choice in self._ranked():
            leaders.setdefault(choice.cores, choice)
        # Among many cores, one more or less hardly changes a core's share, nor so the best tile.
        return list(leaders.values())[: _LEADERS if self._best().cores < _FEW_CORES else 1]

    def _share(self, cores: int) -> int:
        return round_up(ceil_div(self._elements, cores), self._block)

    def _fitted(self, cores: int, tile: int, buffers: int) -> Choice:
        largest = min(self._largest_tiles[buffers], self._share(cores))
        return Choice(cores, self._tile or min(round_up(max(1, tile), self._block), largest), buffers)

    def _scan_cores(self, best: Choice) -> None:
        """Every count of a few cores and some of many, then all those around the best."""
        coarse = [cores for cores in self._cores if cores < _FEW_CORES or cores % self._core_step == 0]
        self._try_cores(best, [*coarse, self._cores[-1]])
        best = self._best()
        self._try_cores(best, [cores for cores in self._cores if abs(cores - best.cores) < self._core_step])

    def _try_cores(self, best: Choice, counts: list[int]) -> None:
        """With the same tile, and where a tail would matter also with the same number of tiles."""
        tiles = ceil_div(self._share(best.cores), best.tile)
        for cores in counts:
            even = [ceil_div(self._share(cores), tiles)] if tiles <= _FEW_TILES else []
            self._least(self._fitted(cores, tile, best.buffers) for tile in [best.tile, *even])

    def _scan_buffers(self, cores: int) -> None:
        least = math.inf
        for buffers in self._largest_tiles:
            cycles = self._scan_tiles(cores, buffers)
            # Spare buffers move the outputs to other banks, which shows only in a launch of a few tiles.
            short = self._share(cores) <= self._largest_tiles[buffers] and cores < _FEW_CORES
            if buffers > 2 and cycles > least * (_HOPELESS if short else 1 - _WORTH_A_ROUND):
                break
            least = min(cycles, least)

    def _scan_tiles(self, cores: int, buffers: int) -> int:
        """From the largest tile down, splitting a core's share into ever more tiles."""
        share, largest = self._share(cores), self._fitted(cores, self._elements, buffers)
        least, tiles, misses = self._cycles(largest), ceil_div(share, largest.tile), 0
        while misses < 2 and share // tiles >= self._block and not self._tile:
            even = ceil_div(share, tiles)
            cycles = self._least(self._fitted(cores, tile, buffers) for tile in (round_up(even, self._line), even))
            least, misses = min(least, cycles), misses + 1 if cycles > _HOPELESS * least else 0
            tiles = max(tiles + 1, tiles * 4 // 3)
        return least

    def _least(self, choices: Iterable[Choice]) -> int:
        return min(map(self._cycles, choices))

    def _refine_tile(self, choice: Choice) -> None:
        step = self._block << max(0, (choice.tile // self._block).bit_length() - 2)
        while step >= max(self._block, choice.tile // 64) and not self._tile:
            near = (self._fitted(choice.cores, choice.tile + side * step, choice.buffers) for side in (-1, 1))
            better = min(choice, *near, key=self._cycles)
            choice, step = better, step // 2 if better == choice else step
