"""A sweep as a table in the terminal, and as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from npusim.errors import ERROR_KINDS, WARNING_KINDS
from npusim.files import write_text
from npusim.files.disk import PathLike
from npusim.reports.text import counted, microseconds, printable, table
from npusim.reports.widths import FirstThatFits
from npusim.studies.sweep import Sweep
from npusim.studies.sweep.axes import MEASURES
from npusim.studies.sweep.points import Row

MOST_ROWS, FASTEST_ROWS = 200, 20
_SCREENFUL = 24  # rows
_ALL, _FEWEST = (">time", ">speed-up", ">GB/s", "bottleneck"), (">time", ">speed-up", "bottleneck")
_LAYOUTS = (_ALL, 16), (_ALL, 8), (_ALL, 0), (_FEWEST, 0)  # the columns, and the width of a bar


def sweep_report(sweep: Sweep) -> Group:
    rows, notes = (sweep.rows, []) if len(sweep.rows) <= MOST_ROWS else _digest(sweep)
    # A reason is too long for a cell. The row has its kind and a number, and the rest follows the table.
    reasons = list(dict.fromkeys(row["reason"] for row in rows if row["reason"]))
    grid = FirstThatFits([_table(sweep, rows, reasons, *layout) for layout in _LAYOUTS])
    footnotes = [Text(f"({number}) {printable(reason)}", "dim") for number, reason in enumerate(reasons, 1)]
    closing = [Text(printable(note)) for note in [*notes, *_notes(sweep)]]
    answer = Text(printable(_verdict(sweep)), "bold")
    if len(rows) + len(footnotes) > _SCREENFUL:  # the answer has scrolled away
        closing += [Text(), answer]
    return Group(answer, "", Text(printable(sweep.title)), grid, *footnotes, *closing)


def _table(sweep: Sweep, rows: list[Row], reasons: list[str], measures: tuple[str, ...], bar: int) -> Table:
    numeric = {name for name, values in sweep.axes.items() if any(type(value) in (int, float) for value in values)}
    headers = [f">{printable(name)}" if name in numeric else printable(name) for name in sweep.axes]
    headers += [*measures, ""] if bar else measures
    longest, lines = full_scale(rows), []
    for row in rows:
        cells = _measures(row, reasons)
        line = [*(value_text(row[name]) for name in sweep.axes), *(cells.get(name, "") for name in measures)]
        lines.append([*line, _bar(row["time_us"] / longest, bar)] if bar and row["time_us"] else line)
    return table(headers, lines)


def taking_time(sweep: Sweep) -> list[Row]:
    """The rows that can be compared: `sweep.timed` without the empty tensors."""
    return [row for row in sweep.rows if row["time_us"]]


def full_scale(rows: list[Row]) -> float:
    """The time that fills a bar. One on the AI CPU would flatten all the others, so it runs off the scale."""
    times = [(not row["rough"], row["time_us"]) for row in rows if row["time_us"]]
    return float(max(times, default=(True, 0.0))[1])


def _bar(share: float, width: int) -> str:
    return "#" * (width - 1) + ">" if share > 1 else "#" * max(1, round(width * share))


def _digest(sweep: Sweep) -> tuple[list[Row], list[str]]:
    first, *rest = sweep.rows
    fastest = sorted((row for row in rest if not row["reason"]), key=lambda row: row["time_us"])[:FASTEST_ROWS]
    failed = [row for row in rest if row["reason"]]
    notes = [f"These are the first of {len(sweep.rows):,} rows and the {len(fastest)} fastest. --csv keeps all."]
    if failed:
        notes.append(f"{counted(len(failed), 'later point')} could not run; the last row is the first of them.")
    return [first, *fastest, *failed[:1]], notes


def value_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def point_text(names: Iterable[str], row: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value_text(row[name])}" for name in names)


def _measures(row: Row, reasons: list[str]) -> dict[str, str]:
    if row["time_us"] is None:
        kind = row["reason"].partition(":")[0]
        why = kind if kind in (*ERROR_KINDS, *WARNING_KINDS) else "cannot run"
        return {">time": "-", "bottleneck": f"{why} ({reasons.index(row['reason']) + 1})"}
    return {
        ">time": time_text(row),
        ">speed-up": _ratio(row["speedup"]) if row["speedup"] else "",
        ">GB/s": f"{row['gbs']:,.0f}" if row["gbs"] else "",
        "bottleneck": limit_text(row),
    }


def time_text(row: Row) -> str:
    time = microseconds(row["time_us"])
    return f"~{time}" if row["rough"] else time


def limit_text(row: Row) -> str:
    return "AI CPU" if row["rough"] else str(row["bottleneck"])


def _ratio(speedup: float) -> str:
    return f"{speedup:,.2f}x" if speedup >= 0.1 else f"1/{1 / speedup:,.0f}"


def compares_sizes(sweep: Sweep) -> bool:
    """If so, the fastest point is merely the smallest."""
    return len(sweep.axes.get("shape", ())) > 1


def _verdict(sweep: Sweep) -> str:
    timed = taking_time(sweep)
    so_far = "" if sweep.complete else " so far"
    if not timed:
        return "Every tensor is empty." if sweep.timed else f"No point {'could run' if sweep.rows else 'was finished'}."
    first, best = timed[0], min(timed, key=lambda row: row["time_us"])
    if len(timed) == 1:
        return f"One point has a time{so_far}: {point_text(sweep.axes, first)}, in {time_text(first)}."
    if compares_sizes(sweep) and (rated := [row for row in timed if row["gbs"]]):
        best = max(rated, key=lambda row: row["gbs"])
        return f"Highest throughput{so_far}: {point_text(sweep.axes, best)}, at {best['gbs']:,.0f} GB/s."
    if round(best["speedup"], 2) == 1:
        return f"No point{so_far} is noticeably faster than the first: {point_text(sweep.axes, first)}."
    error = max(first["typical_error"], best["typical_error"])
    verdict = f"Fastest{so_far}: {point_text(sweep.axes, best)}, in {time_text(best)}, at {_ratio(best['speedup'])}."
    kind = "typical" if first["error_is_measured"] and best["error_is_measured"] else "assumed"
    if best["speedup"] - 1 < error:
        return f"{verdict} That gain is smaller than the model's {kind} error of {error:.1%}."
    return f"{verdict} The {kind} error is {error:.1%}."


def _notes(sweep: Sweep) -> Iterator[str]:
    timed = taking_time(sweep)
    if len(timed) > 1 and timed[0] is not sweep.rows[0]:
        yield f"Speed-ups are over the first point with a time: {point_text(sweep.axes, timed[0])}."
    if any(row["rough"] for row in timed):
        yield "~ marks a time on the AI CPU, which is an order of magnitude only."


def write_csv(sweep: Sweep, path: PathLike) -> None:
    columns, text = [*sweep.axes, *MEASURES], io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row[name]) for name in columns] for row in sweep.rows)
    write_text(path, text.getvalue())


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str):
        looks_like_formula = value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{printable(value)}" if looks_like_formula else printable(value)
    return value_text(value) if isinstance(value, bool) else value
