"""The page's histogram of relative errors."""

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from npusim.reports.histogram import ErrorHistogram
from npusim.reports.html.markup import PANEL_WIDTH, box, label, line, note, panel, svg
from npusim.reports.text import counted

_MOST_BINS = 16
_TOP, _BOTTOM, _SIDE = 16, 130, 72  # the exact and the lost stand apart, at the sides


def errors_panel(histogram: ErrorHistogram) -> Element:
    total, bins = histogram.elements, list(_bins(histogram))
    if histogram.exact == total:
        return panel("Error histogram", note(f"No errors: every one of {counted(total, 'element')} kept its value."))
    tallest = max(histogram.exact, histogram.not_finite, *(count for *_, count in bins))

    def column(x: float, width: float, colour: str, meaning: str, count: int, named: str) -> Iterator[Element]:
        height = max(1.5, (_BOTTOM - _TOP) * count / tallest) if count else 0.0
        yield box(colour, x - width / 2, _BOTTOM - height, width, height, f"{meaning}: {counted(count, 'element')}")
        if count and (count == tallest or colour != "mte2" or width > 30):
            yield label(f"{count / total:.0%}" if count >= total / 100 else "<1%", x, _BOTTOM - height - 4, "middle")
        yield label(named, x, _BOTTOM + 15, "middle")

    step = min(48.0, (PANEL_WIDTH - 2 * _SIDE) / len(bins))
    parts = [
        line("grid", 0, _BOTTOM, PANEL_WIDTH, _BOTTOM),
        *column(24, 24, "vector", "exact", histogram.exact, "exact"),
    ]
    for index, (name, meaning, colour, count) in enumerate(bins):
        has_room = (len(bins) - 1 - index) % math.ceil(48 / step) == 0
        x = PANEL_WIDTH / 2 + step * (index - (len(bins) - 1) / 2)
        parts += column(x, step - 2, colour, meaning, count, name if has_room else "")
    parts += column(PANEL_WIDTH - 28, 24, "memory", "changed to or from inf or NaN", histogram.not_finite, "inf, NaN")
    text = f"Relative errors of {counted(total, 'element')}. A bar runs from its label to twice that."
    return panel("Error histogram", svg(PANEL_WIDTH, _BOTTOM + 20, "Elements by relative error", *parts), note(text))


def _bins(histogram: ErrorHistogram) -> Iterator[tuple[str, str, str, int]]:
    """The name, meaning, colour and count of each. The first takes in all that are too far below the largest."""
    bins = histogram.bins
    highest = max(bins, default=0)
    lowest = max(min(bins, default=0), highest - _MOST_BINS + 1)
    for power in range(lowest, highest + 1):
        low, high = (_error_text(each, as_percent=lowest >= -10) for each in (power, power + 1))
        if power == 0:
            yield "100%+", "100% or more, as when a value wraps or becomes zero", "memory", bins[0]
        elif power == lowest > min(bins):
            yield "less", f"under {high}", "mte2", sum(count for each, count in bins.items() if each <= power)
        else:
            yield low, f"{low} to {high}", "mte2", bins[power]


def _error_text(power: int, as_percent: bool) -> str:
    return f"{float(f'{100 * 2.0**power:.2g}'):g}%" if as_percent else f"{2.0**power:.1g}".replace("e-0", "e-")
