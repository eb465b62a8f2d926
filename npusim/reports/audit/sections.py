"""What an audit says, as sections that the terminal and the page both show."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from npusim.errors import Location
from npusim.pytorch.log import Site
from npusim.reports.text import counted, microseconds
from npusim.studies.audit import AuditedCast, ChipAudit, Recording
from npusim.studies.audit.advice import for_waste
from npusim.studies.audit.groups import Group, by_line, by_module, grouped

_NO_CARD = "No tensor was put on a card, so all were taken to be there."
LIMITS = "Only casts are checked and timed, not other operators. Times on the AI CPU are an order of magnitude."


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


def remarks(recording: Recording, audits: Sequence[ChipAudit]) -> list[str]:
    """What to read along with the verdicts."""
    checked = [each for audit in audits for each in audit.casts if each.damage]
    if recording.log.checks_data and checked and all(each.first_damage is None for each in checked):
        return ["No cast overflowed, made a NaN or flushed a value to zero.", *notes(recording)]
    return notes(recording)


def _place(site: Site) -> str:
    parts = [_short(site.line or site.library_line), site.module, "backward" if site.backward else ""]
    place = ", ".join(filter(None, parts))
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


def _trouble(audits: Sequence[ChipAudit], heading: str, engine: str | None) -> Iterator[Section]:
    """The casts of one engine, or the unsupported. Related chips have the same, and share a section."""
    alike: dict[object, list[ChipAudit]] = defaultdict(list)
    for audit in audits:
        alike[tuple(tuple(row.cells) for row in _trouble_rows(audit, engine))].append(audit)
    for related in alike.values():
        names = ", ".join(audit.chip.name for audit in related)
        rows = list(_trouble_rows(related[0], engine))
        yield Section(f"{heading} {names}", [">Casts", "Cast", "Line", "Module"], rows)


def _trouble_rows(audit: ChipAudit, engine: str | None) -> Iterator[Row]:
    for group in by_line(each for each in audit.casts if each.engine == engine):
        first = group.casts[0]
        advice = first.advice if first.advice == first.reason else f"{first.reason} {first.advice}".strip()
        yield Row([f"{group.count:,}", _what(group), _where(first), _modules(group)], advice, first.location)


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
    found = [_data(main), *_trouble(audits, "Unsupported on", None), *_trouble(audits, "On the AI CPU of", "aicpu")]
    for audit in audits if every_chip else [main]:
        found += [*_costliest(audit), _waste(audit)]
    return [section for section in found if section.rows]
