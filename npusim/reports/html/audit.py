"""An audit as a page: the terminal's sections, for every chip and with more rows, beside the user's source."""

import linecache
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from npusim.files.disk import PathLike
from npusim.reports.audit.sections import LIMITS, Row, Section, remarks, sections, verdicts
from npusim.reports.html.document import write_page
from npusim.reports.html.markup import Child, note, table, tag
from npusim.studies.audit import ChipAudit, Recording

_MOST_ROWS = 100


def write_audit_html(
    recording: Recording, audits: Sequence[ChipAudit], path: PathLike, script: str, failure: str = ""
) -> None:
    linecache.checkcache()
    body = [tag("p.error", failure)] if failure else []
    body.append(_table(verdicts(audits, is_complete=not failure)))
    body += [tag("p", text) for text in remarks(recording, audits)]
    body.append(note(LIMITS))
    leading = {section.title for section in sections(audits)}
    for section in sorted(sections(audits, every_chip=True), key=lambda section: section.title not in leading):
        details = tag("details", tag("summary", section.title), _table(section))
        if section.title in leading:
            details.set("open", "")
        if len(section.rows) > _MOST_ROWS:
            details.append(note(f"And {len(section.rows) - _MOST_ROWS:,} more, which --json lists."))
        body.append(details)
    write_page(path, f"The casts of {script}", [tag("div.audit", *body)])


def _table(section: Section) -> Element:
    headers = [header.removeprefix("<") for header in section.headers]
    has_advice = any(row.advice for row in section.rows)
    if has_advice:
        headers.append("What to do instead")

    def cells(row: Row) -> list[Child]:
        own = [_cell(header, text, row) for header, text in zip(section.headers, row.cells, strict=True)]
        return [*own, row.advice] if has_advice else own

    return tag("div.scrolls", table(headers, map(cells, section.rows[:_MOST_ROWS])))


def _cell(header: str, text: str, row: Row) -> Child:
    if header == ">Time" and row.share is not None:
        return tag("div", text, tag("i.share.vector", style=f"width:{100 * row.share:.1f}%"))
    if header == "Line" and row.line:
        source = linecache.getline(row.line.file, row.line.line).strip()[:200]
        return tag("div", text, tag("code", source), title=str(row.line))
    return text
