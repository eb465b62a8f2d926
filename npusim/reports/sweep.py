"""A sweep as a table in the terminal, and as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rich.console import Group
from rich.text import Text

from npusim.files import write_text
from npusim.files.disk import PathLike
from npusim.reports.text import counted, microseconds, printable, table
from npusim.studies.sweep import Sweep
from npusim.studies.sweep.axes import MEASURES

MOST_ROWS, FASTEST_ROWS = 200, 20
_BAR = 24


def sweep_report(sweep: Sweep) -> Group:
    rows, notes = sweep.rows, list(_verdict(sweep))
    if len(rows) > MOST_ROWS:
        fastest = sorted(sweep.timed, key=lambda row: row["time_us"])[:FASTEST_ROWS]
        failed = [row for row in rows[1:] if row["reason"]]
        notes.insert(0, f"These are the first of {len(rows):,} rows and the {len(fastest)} fastest. --csv keeps all.")
        if failed:
            notes.insert(1, f"{counted(len(failed), 'point')} could not run; the last row is the first of them.")
        rows = [rows[0], *(row for row in fastest if row is not rows[0]), *failed[:1]]
    longest = max((row["time_us"] or 0.0 for row in rows), default=0.0)
    numeric = {name for name, values in sweep.axes.items() if any(type(value) in (int, float) for value in values)}
    headers = [">" * (name in numeric) + printable(name) for name in sweep.axes]
    cells = ([*(value_text(row[name]) for name in sweep.axes), *_measures(row, longest)] for row in rows)
    grid = table([*headers, ">time", ">speed-up", ">GB/s", "bottleneck", ""], cells)
    return Group(Text(printable(sweep.title), "bold"), grid, *(Text(printable(note)) for note in notes))


def value_text(value: Any) -> str:
    return (
        str(value).lower() if isinstance(value, bool) else f"{value:.10g}" if isinstance(value, float) else str(value)
    )


def point_text(names: Iterable[str], row: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value_text(row[name])}" for name in names)


def _measures(row: dict[str, Any], longest: float) -> list[str]:
    if row["time_us"] is None:
        return ["-", "", "", "", row["reason"]]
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
        if best is first:
            yield "No point is faster than the first."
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
