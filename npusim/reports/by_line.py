"""The time of each source line, as a table in the terminal."""

import linecache
from collections.abc import Sequence
from pathlib import Path

from rich.console import Group
from rich.text import Text

from npusim.errors import Location
from npusim.reports.text import counted, table
from npusim.studies.by_line import LineTime

_MOST_ROWS = 20
_LONGEST_SOURCE = 72
LEGEND = "Cycles are means per core. A stall is the longest that the line holds up any one pipe."


def source_of(where: Location) -> str:
    return linecache.getline(where.file, where.line).rstrip().expandtabs(4)


def stall_text(line: LineTime) -> str:
    if round(line.stall_cycles) == 0:
        return ""
    return f"{line.stall_cycles:,.0f} on {max(line.stalled, key=line.stalled.__getitem__)}"


def lines_report(lines: Sequence[LineTime]) -> Group:
    if not lines:
        return Group("No instruction comes from a line of yours: npusim generated these programs.")
    rows = []
    for line in lines[:_MOST_ROWS]:
        source = source_of(line.where).strip()
        if len(source) > _LONGEST_SOURCE:
            source = source[: _LONGEST_SOURCE - 3] + "..."
        place = f"{Path(line.where.file).name}:{line.where.line}"
        rows.append((place, f"{line.count:,}", line.pipe, f"{line.cycles:,.0f}", stall_text(line), source))
    note = LEGEND
    if len(lines) > _MOST_ROWS:
        note += f" --json also lists {counted(len(lines) - _MOST_ROWS, 'shorter line')}."
    return Group(table(("<line", ">count", "<pipe", ">cycles", ">stalls caused", "source"), rows), Text(note, "dim"))
