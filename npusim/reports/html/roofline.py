"""The page's roofline. Work is counted in the vector unit's cycles, so that it holds for any mix of instructions."""

import math
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from npusim.reports.html.markup import PANEL_WIDTH, label, legend, line, note, panel, svg, tag
from npusim.reports.text import byte_size, counted
from npusim.runtime import Result

_LEFT, _RIGHT, _TOP, _BOTTOM = 60, PANEL_WIDTH - 20, 18, 150


class _Frame(NamedTuple):
    """Logarithmic axes, bounded by powers of ten. The top is the vector peak, 1."""

    left: int
    right: int
    bottom: int

    def place(self, intensity: float, share: float) -> tuple[float, float]:
        across, down = (math.log10(intensity) - self.left) / (self.right - self.left), math.log10(share) / self.bottom
        return _LEFT + (_RIGHT - _LEFT) * across, _TOP + (_BOTTOM - _TOP) * down

    def grid(self) -> Iterator[Element]:
        for power in range(self.left, self.right + 1):
            x = self.place(10.0**power, 1)[0]
            yield from (line("grid", x, _TOP, x, _BOTTOM), label(f"{10.0**power:g}", x, _BOTTOM + 15, "middle"))
        for power in range(self.bottom, 1):
            y = self.place(1, 10.0**power)[1]
            yield from (line("grid", _LEFT, y, _RIGHT, y), label(f"{10.0 ** (power + 2):g}%", _LEFT - 8, y + 4, "end"))
        yield label("vector cycles for each KiB copied", (_LEFT + _RIGHT) / 2, _BOTTOM + 32, "middle")
        yield label("share of the chip's vector peak", _LEFT, 10)

    def slope(self, colour: str, ridge: float) -> Element:
        lowest = max(10.0**self.left, ridge * 10.0**self.bottom)
        return line(f"roof.{colour}", *self.place(lowest, lowest / ridge), *self.place(ridge, 1))


def roofline_panel(result: Result) -> Element:
    chip, copied = result.chip, result.program.copied_bytes
    work = result.timing.busy["vector"] * result.cores
    text = f"The launch copies {byte_size(copied)} at {copied / result.time_us / 1000:,.0f} GB/s."
    if not (work and copied):
        peak = f"Memory peaks at {chip.memory_gbs:,.0f} GB/s."
        return panel("Roofline", note(f"A roofline needs both vector work and copies. {text} {peak}"))
    intensity, achieved = 1024 * work / copied, work / (chip.cores * result.cycles)
    bandwidths = ("L2", "mte2", chip.l2_gbs), ("memory", "memory", chip.memory_gbs)
    # The intensity at which each bandwidth can just keep every vector unit busy.
    ridges = {colour: 1.024 * chip.cores * chip.clock_mhz / gbs for _, colour, gbs in bandwidths}
    xs = [math.log10(each) for each in (intensity, *ridges.values())]
    lowest = min(-2, math.floor(math.log10(achieved) - 0.1))
    frame = _Frame(math.floor(min(xs) - 0.4), math.ceil(max(xs) + 0.1), lowest)
    x, y = frame.place(intensity, achieved)
    parts = [
        *frame.grid(),
        *(frame.slope(colour, ridge) for colour, ridge in ridges.items()),
        line("roof.vector", *frame.place(min(ridges.values()), 1), _RIGHT, _TOP),
        tag("circle.point", tag("title", f"{intensity:,.1f} cycles/KiB, {achieved:.1%}"), cx=x, cy=y, r=5),
    ]
    key = [(colour, f"{name}, {gbs:,.0f} GB/s") for name, colour, gbs in bandwidths]
    key += [("vector", counted(chip.cores, "vector unit")), ("point", "this launch")]
    chart = svg(PANEL_WIDTH, _BOTTOM + 38, "Roofline: the launch against the chip's peak rates", *parts)
    return panel("Roofline", chart, legend(key), note(f"{text} The roofs are nominal peaks."))
