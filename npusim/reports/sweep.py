"""A sweep as a table in the terminal, and as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rich.console import Group
from rich.text import Text

from npusim.errors import ERROR_KINDS, WARNING_KINDS
from npusim.files import write_text
from npusim.files.disk import PathLike
from npusim.reports.text import counted, microseconds, printable, table
from npusim.studies.sweep import Sweep
from npusim.studies.sweep.axes import MEASURES
from npusim.studies.sweep.points import Row

MOST_ROWS, FASTEST_ROWS = 200, 20
_BAR = 16


def sweep_report(sweep: Sweep) -> Group:
    rows, notes = (sweep.rows, []) if len(sweep.rows) <= MOST_ROWS else _digest(sweep)
    longest = max((row["time_us"] or 0.0 for row in rows), default=0.0)
    # A reason is too long for a cell. The row has its kind and a number, and the rest follows the table.
    reasons = list(dict.fromkeys(row["reason"] for row in rows if row["reason"]))
    numeric = {name for name, values in sweep.axes.items() if any(type(value) in (int, float) for value in values)}
    headers = [">" * (name in numeric) + printable(name) for name in sweep.axes]
    cells = ([*(value_text(row[name]) for name in sweep.axes), *_measures(row, longest, reasons)] for row in rows)
    grid = table([*headers, ">time", ">speed-up", ">GB/s", "bottleneck", ""], cells)
    footnotes = [Text(f"({number}) {printable(reason)}", "dim") for number, reason in enumerate(reasons, 1)]
    closing = [Text(printable(note)) for note in [*notes, *_verdict(sweep)]]
    return Group(Text(printable(sweep.title), "bold"), grid, *footnotes, *closing)


def _digest(sweep: Sweep) -> tuple[list[Row], list[str]]:
    first, *rest = sweep.rows
    fastest = sorted((row for row in rest if not row["reason"]), key=lambda row: row["time_us"])[:FASTEST_ROWS]
    failed = [row for row in rest if row["reason"]]
    notes = [f"These are the first of {len(sweep.rows):,} rows and the {len(fastest)} fastest. --csv keeps all."]
    if failed:
        notes.append(f"{counted(len(failed), 'later point')} could not run; the last row is the first of them.")
    return [first, *fastest, *failed[:1]], notes


def value_text(value: Any) -> str:
    return (
        str(value).lower() if isinstance(value, bool) else f"{value:.10g}" if isinstance(value, float) else str(value)
    )


def point_text(names: Iterable[str], row: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value_text(row[name])}" for name in names)


def _measures(row: Row, longest: float, reasons: list[str]) -> list[str]:
    if row["time_us"] is None:
        kind = row["reason"].partition(":")[0]
        why = kind if kind in (*ERROR_KINDS, *WARNING_KINDS) else "cannot run"
        return ["-", "", "", "", f"{why} ({reasons.index(row['reason']) + 1})"]
    return [
        "~" * row["rough"] + microseconds(row["time_us"]),
        _ratio(row["speedup"]) if row["speedup"] else "",
        f"{row['gbs']:,.0f}" if row["gbs"] else "",
        "AI CPU" if row["rough"] else row["bottleneck"],
        "#" * max(1, round(_BAR * row["time_us"] / longest)) if row["time_us"] else "",
    ]


def _ratio(speedup: float) -> str:
    return f"{speedup:,.2f}x" if speedup >= 0.1 else f"1/{1 / speedup:,.0f}"


def _verdict(sweep: Sweep) -> Iterator[str]:
    best, timed = sweep.best, [row for row in sweep.rows if row["speedup"]]
    if best is None:
        yield "No point could run." if sweep.rows else "No point was finished."
    elif len(timed) > 1 and best["speedup"]:
        first = timed[0]
        if first is not sweep.rows[0]:
            yield f"Speed-ups are over the first point with a time: {point_text(sweep.axes, first)}."
        if round(best["speedup"], 2) == 1:
            yield "No point is noticeably faster than the first."
        else:
            error = max(first["typical_error"], best["typical_error"])
            verdict = f"Fastest: {point_text(sweep.axes, best)}, at {_ratio(best['speedup'])}."
            within = "That gain is smaller than the model's typical error of"
            yield f"{verdict} {within if best['speedup'] - 1 < error else 'The typical error is'} {error:.0%}."
    if any(row["rough"] for row in sweep.rows):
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
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)
    return value_text(value) if isinstance(value, bool) else value
