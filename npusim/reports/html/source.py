"""A kernel's source, with the time of each line beside it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from npusim.errors import Location
from npusim.reports.by_line import LEGEND, source_of, stall_text
from npusim.reports.html.markup import Child, note, panel, table, tag
from npusim.studies.by_line import LineTime

_MOST_LINES = 300  # that have a time
_LONGEST_GAP = 4  # of lines without one that is still shown
_LONGEST_SOURCE = 200
_HEADERS = (">Line", "Source", ">Count", "Pipe", ">Cycles", ">Stalls caused", "")


def source_panel(lines: Sequence[LineTime]) -> Element:
    """`lines` come worst first, and so do their files."""
    by_file: dict[str, dict[int, LineTime]] = defaultdict(dict)
    for line in lines[:_MOST_LINES]:
        by_file[line.where.file][line.where.line] = line
    parts = []
    for file, timed in by_file.items():
        listing = table(_HEADERS, _rows(file, timed, lines[0].cost or 1.0))
        parts += [tag("p.note", Path(file).name, title=file), tag("div.scrolls.source", listing)]
    left_out = f" The {len(lines) - _MOST_LINES:,} shortest lines are left out." if len(lines) > _MOST_LINES else ""
    return panel("Time by line", *parts, note(LEGEND + left_out), wide=True)


def _rows(file: str, timed: dict[int, LineTime], full_scale: float) -> Iterator[Sequence[Child]]:
    previous = None
    for number, line in sorted(timed.items()):
        between = range(number if previous is None else previous + 1, number)
        if len(between) > _LONGEST_GAP:
            yield "", "...", "", "", "", "", ""
        else:
            yield from ((str(each), _code(Location(file, each)), "", "", "", "", "") for each in between)
        waiting = line.cost - line.cycles
        bars = [
            tag(f"i.share.{colour}", style=f"width:{100 * cycles / full_scale:.1f}%")
            for colour, cycles in ((line.pipe, line.cycles), ("waiting", waiting))
        ]
        figures = f"{line.count:,}", line.pipe, f"{line.cycles:,.0f}", stall_text(line)
        yield str(number), _code(line.where), *figures, tag("div.bars", *bars)
        previous = number


def _code(where: Location) -> Element:
    return tag("code", source_of(where)[:_LONGEST_SOURCE])
