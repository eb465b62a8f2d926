"""An audit in the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Group as Lines
from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from npusim.reports.audit.sections import LIMITS, Section, remarks, sections, verdicts
from npusim.reports.text import counted, printable, table
from npusim.studies.audit import ChipAudit, Recording


def audit_report(recording: Recording, audits: Sequence[ChipAudit], most_rows: int, is_complete: bool) -> Lines:
    parts: list[RenderableType] = [_grid(verdicts(audits, is_complete), len(audits))]
    if lines := remarks(recording, audits):
        parts += ["", *map(printable, lines)]
    for section in sections(audits):
        parts += ["", Text(printable(section.title), "bold"), *_numbered(section, most_rows)]
    return Lines(*parts, "", LIMITS)


def _grid(section: Section, most_rows: int) -> RenderableType:
    return table(section.headers, [row.cells for row in section.rows[:most_rows]])


def _numbered(section: Section, most_rows: int) -> Iterator[RenderableType]:
    """Advice is long and repeats, so it goes below the table, and rows refer to it."""
    shown = section.rows[:most_rows]
    advice = list(dict.fromkeys(row.advice for row in shown if row.advice))
    if advice:
        rows = [[*row.cells, f"[{advice.index(row.advice) + 1}]" if row.advice else ""] for row in shown]
        yield table([*section.headers, "<Fix"], rows)
    else:
        yield _grid(section, most_rows)
    if len(section.rows) > most_rows:
        yield f"and {counted(len(section.rows) - most_rows, 'more row')}; see --top, --html or --json"
    for number, text in enumerate(advice, 1):
        yield Padding(f"[{number}] {printable(text)}", (0, 0, 0, 2), expand=False)
