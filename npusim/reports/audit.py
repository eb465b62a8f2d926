"""What an audit says, as sections that the terminal and the page both show."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Group as Lines
from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from npusim.errors import Location
from npusim.pytorch.log import Site
from npusim.reports.text import counted, microseconds, printable, table
from npusim.studies.audit import AuditedCast, ChipAudit, Recording
from npusim.studies.audit.advice import for_waste
from npusim.studies.audit.groups import Group, by_line, by_module, grouped

_NO_CARD = "No tensor was put on a card, so all were taken to be there."
_LIMITS = "Only casts are checked and timed, not other operators. Times on the AI CPU are an order of magnitude."


class Row(NamedTuple):
    cells: Sequence[str]
    advice: str = ""
    line: Location | None = None
    share: float | None = None  # of the chip's time


class Section(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: Sequence[Row]


def audit_dict(recording: Recording, audits: Sequence[ChipAudit]) -> dict[str, Any]:
    return {"chips": [audit.to_dict() for audit in audits], "notes": notes(recording)}


def notes(recording: Recording) -> list[str]:
    found = [f"{_place(site)}{text}" for text, site in recording.notes.items()]
    if not recording.log.uses_card:
        found.append(_NO_CARD)
    elif on_host := sum(1 for step in recording.log.steps if step.cast and not step.on_card):
        found.append(f"Left out: {counted(on_host, 'conversion')} of tensors that were not on the card.")
    return found


def footnotes(recording: Recording) -> list[str]:
    return [*notes(recording), _LIMITS]


def _place(site: Site) -> str:
    place = ", ".join(filter(None, [_short(site.line or site.library_line), site.module]))
    return f"{place}: " if place else ""


def _short(line: Location | None) -> str:
    return f"{Path(line.file).name}:{line.line}" if line else ""


def _where(cast: AuditedCast) -> str:
    site = cast.cast.site
    return " > ".join(filter(None, map(_short, (site.line, site.library_line)))) or "-"


def _what(group: Group) -> str:
    first = group.casts[0]
    causes = dict.fromkeys(each.operator if each.cause == "quantiser" else each.cause for each in group.casts)
    words = [*causes]
    if all(each.weight for each in group.casts):
        words.append("weights")
    if all(each.backward for each in group.casts):
        words.append("backward")
    if first.engine == "aicpu":
        words.append("AI CPU")
    return f"{first.src} to {first.dst} ({', '.join(words)})"


def _modules(group: Group) -> str:
    first, *others = (name or "-" for name in group.modules)
    return f"{first} and {len(others)} more" if others else first


def verdict(audit: ChipAudit, is_complete: bool) -> str:
    if not audit.runs:
        return "does not run"
    runs = "runs" if is_complete else "runs so far"
    return f"{runs}, partly on the AI CPU" if audit.on_aicpu else runs


def verdicts(audits: Sequence[ChipAudit], is_complete: bool) -> Section:
    rows = []
    for audit in audits:
        counts = [f"{count:,}" for count in (audit.count, audit.on_aicpu, audit.unsupported)]
        time = microseconds(audit.time_us) if audit.count > audit.unsupported or audit.runs else "-"
        if not audit.runs and audit.time_us:
            time = f"the rest: {time}"
        rows.append(Row([audit.chip.name, verdict(audit, is_complete), *counts, time]))
    return Section("", ["<Chip", "Verdict", ">Casts", ">On AI CPU", ">Unsupported", ">Time"], rows)


def _trouble(audit: ChipAudit) -> Iterator[Section]:
    def rows(engine: str | None) -> Iterator[Row]:
        for group in by_line(each for each in audit.casts if each.engine == engine):
            first = group.casts[0]
            advice = first.advice if first.advice == first.reason else f"{first.reason} {first.advice}".strip()
            cells = [f"{group.count:,}", _what(group), _where(first), _modules(group)]
            yield Row(cells, advice, first.location)

    headers = [">Casts", "Cast", "Line", "Module"]
    yield Section(f"Unsupported on {audit.chip.name}", headers, list(rows(None)))
    yield Section(f"On the AI CPU of {audit.chip.name}", headers, list(rows("aicpu")))


def _costliest(audit: ChipAudit) -> Iterator[Section]:
    def row(group: Group, place: str, line: Location | None) -> Row:
        cells = [microseconds(group.time_us), f"{group.count:,}", _what(group), place]
        return Row(cells, group.casts[0].advice, line, group.time_us / audit.time_us)

    timed, title = [each for each in audit.casts if each.engine], f"Costliest on {audit.chip.name}"
    if any(each.module for each in timed):
        rows = [row(group, _modules(group), None) for group in by_module(timed)]
        yield Section(f"{title}, by module", [">Time", ">Casts", "Cast", "Module"], rows)
    rows = [row(group, _where(group.casts[0]), group.casts[0].location) for group in by_line(timed)]
    yield Section(f"{title}, by line", [">Time", ">Casts", "Cast", "Line"], rows)


def _waste(audit: ChipAudit) -> Section:
    wasteful = (each for each in audit.casts if each.waste)
    groups = grouped(wasteful, lambda each: (each.waste, each.location, each.library_line, each.src, each.dst))
    rows = []
    for group in sorted(groups, key=lambda group: -group.wasted_us):
        first = group.casts[0]
        assert first.waste is not None
        time = microseconds(group.wasted_us) if first.engine else "-"
        cells = [time, f"{group.wasted:,}", _what(group), _where(first), _modules(group)]
        rows.append(Row(cells, for_waste(first.cast, first.waste), first.location))
    return Section(f"Waste on {audit.chip.name}", [">Time", ">Casts", "Cast", "Line", "Module"], rows)


def _data(audit: ChipAudit) -> Section:
    """The first overflow is the cause, and what comes after it is mostly its effect."""
    damaged = (each for each in audit.casts if each.first_damage is not None)
    groups = grouped(damaged, lambda each: (each.module, each.location, each.library_line, each.src, each.dst))

    def importance(group: Group) -> tuple[bool, bool, int]:
        damage, first = group.damage, min(each.first_damage or 0 for each in group.casts)
        return not (damage.overflowed or damage.became_nan), not damage.not_finite_before, first

    rows = []
    for group in sorted(groups, key=importance):
        first, counts = group.casts[0], [f"{count:,}" for count in group.damage]
        rows.append(Row([*counts[1:], counts[0], _what(group), _where(first), _modules(group)], line=first.location))
    headers = [">Overflowed", ">To NaN", ">To zero", ">Inf or NaN before", ">Of", "Cast", "Line", "Module"]
    return Section("What the casts did to the data: overflows first, in the order that they ran", headers, rows)


def sections(audits: Sequence[ChipAudit], every_chip: bool = False) -> list[Section]:
    """Trouble is shown for every chip. Costs are for the first that runs everything, unless `every_chip`."""
    main = next((audit for audit in audits if audit.runs), audits[0])
    found = [_data(main), *_without_repeats([section for audit in audits for section in _trouble(audit)])]
    for audit in audits if every_chip else [main]:
        found += [*_costliest(audit), _waste(audit)]
    return [section for section in found if section.rows]


def _without_repeats(found: list[Section]) -> Iterator[Section]:
    """Related chips fail on the same casts."""
    seen: dict[object, Section] = {}
    for section in filter(lambda section: section.rows, found):
        kind, _, chip = section.title.rpartition(" ")
        key = kind, tuple(tuple(row.cells) for row in section.rows)
        seen[key] = seen[key]._replace(title=f"{seen[key].title}, {chip}") if key in seen else section
    yield from seen.values()


def data_verdict(recording: Recording, audits: Sequence[ChipAudit]) -> str:
    checked = [each for audit in audits for each in audit.casts if each.damage]
    if not recording.log.checks_data or not checked or any(each.first_damage is not None for each in checked):
        return ""
    return "No cast overflowed, made a NaN or flushed a value to zero."


def audit_report(recording: Recording, audits: Sequence[ChipAudit], most_rows: int, is_complete: bool) -> Lines:
    parts: list[RenderableType] = [_grid(verdicts(audits, is_complete), len(audits))]
    if text := data_verdict(recording, audits):
        parts += ["", text]
    for section in sections(audits):
        parts += ["", Text(printable(section.title), "bold"), *_numbered(section, most_rows)]
    return Lines(*parts, "", *map(printable, footnotes(recording)))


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
