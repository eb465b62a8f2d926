"""Which of a chip's figures would shorten a launch most, if it were a tenth better, or a small count one more."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from npusim.chips import PARAMETERS, Chip, load_chip
from npusim.chips.latencies import LATENCIES
from npusim.chips.multiples import scaled
from npusim.errors import UsageError

BETTER_BY = 0.1
_MORE_IS_BETTER = ("GB/s", "MHz", "bytes/cycle")
_LESS_IS_BETTER = ("cycles", "ns", "us", "ns/KiB")
_CAPACITIES = ("cores", "ub_bytes", "l2_bytes", "queue_depth", "dma_queues", "dma_outstanding")
# Software, a saving and not a cost, and the second form of figures that are levers already.
_NO_LEVERS = ("operator_setup_cycles", "icache_start_cycles", *LATENCIES.values())


class Lever(NamedTuple):
    """`speedup` is over the best tiling on the chip as it is."""

    parameter: str
    value: float
    better_value: float
    time_us: float
    speedup: float


def levers(chip: Chip, time_us: float, time_on: Callable[[Chip], float]) -> list[Lever]:
    """The strongest first."""
    found = []
    for name, better in _better_chips(chip):
        new_time = time_on(better)
        found.append(Lever(name, getattr(chip, name), getattr(better, name), new_time, time_us / new_time))
    return sorted(found, key=lambda lever: lever.time_us)


def _better_chips(chip: Chip) -> Iterator[tuple[str, Chip]]:
    for name, parameter in PARAMETERS.items():
        more = parameter.unit in _MORE_IS_BETTER or name in _CAPACITIES
        if name not in _NO_LEVERS and (more or parameter.unit in _LESS_IS_BETTER):
            value = scaled(chip, name, 1 + BETTER_BY if more else 1 - BETTER_BY)
            if parameter.unit == "count":
                value = max(value, getattr(chip, name) + 1)
            try:
                if value != getattr(chip, name):
                    yield name, load_chip(chip, {name: value})
            except UsageError:
                continue  # it is at the most that a chip may have
