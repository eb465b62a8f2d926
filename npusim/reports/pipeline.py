"""The terminal's pipeline chart: when each pipe of one core was busy."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderableType
from rich.text import Text

from npusim.reports.schedule import DRAWING_ORDER, Schedule, nothing_to_draw, schedule_of
from npusim.reports.text import microseconds
from npusim.runtime import Result

_MOST_COLUMNS = 72
_LABEL = 8
_COLOURS = {"scalar": "magenta", "mte2": "blue", "vector": "green", "mte3": "yellow"}
# Idle, four degrees of busy, and the mark for iterations that were extrapolated.
_GLYPHS, _ASCII_GLYPHS = "·░▒▓█≈", ".-=*#~"


def pipeline_chart(result: Result) -> RenderableType:
    """A chart for `rich` to print: when each pipe was busy, on the core that finishes last."""
    schedule = schedule_of(result)
    return _Chart(schedule) if schedule.lanes and schedule.length > 0 else Text(nothing_to_draw(result), "dim")


@dataclass(frozen=True)
class _Chart:
    schedule: Schedule

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        schedule, lane = self.schedule, self.schedule.last_lane
        *shades, cut = tuple(_ASCII_GLYPHS if options.ascii_only else _GLYPHS)
        columns = max(8, min(_MOST_COLUMNS, options.max_width - _LABEL))
        cuts = {min(columns - 1, int(place / schedule.length * columns)) for place in schedule.cuts}
        for pipe in DRAWING_ORDER:
            line = Text.assemble((pipe.ljust(_LABEL), "bold"))
            for column, share in enumerate(schedule.shares(lane.bars[pipe], "work", columns)):
                if column in cuts:
                    line.append(cut)
                elif share < 1e-6:
                    line.append(shades[0], "dim")
                else:
                    line.append(shades[min(4, max(1, round(4 * share)))], _COLOURS[pipe])
            yield line
        yield Text(" " * _LABEL + "0" + microseconds(schedule.time_us).rjust(columns - 1), "dim")
        notes = [f"{shades[-1]} busy, {shades[0]} idle; the last to finish is {lane.name}"]
        if cuts:
            notes.append(f"{cut} {schedule.extrapolated}")
        for note in notes:
            yield Text(" " * _LABEL + note, "dim")
