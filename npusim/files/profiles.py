"""The Cast launches in a profiler's kernel_details.csv or op_summary.csv. Columns are found by name."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from npusim.errors import FileError, UsageError
from npusim.files.cells import doubtful_comma
from npusim.files.disk import PathLike, read_text
from npusim.numerics import DType, parse_type

# Each field's headings, by preference. Case, spaces and punctuation do not count.
_HEADINGS = {
    "kind": ("OP Type", "Type"),
    "duration": ("Task Duration(us)", "Duration(us)"),
    "name": ("Op Name", "Name"),
    "engine": ("Accelerator Core", "Task Type"),
    "cores": ("Block Dim", "Block Num"),
    "shape": ("Input Shapes", "Output Shapes"),
    "src": ("Input Data Types",),
    "dst": ("Output Data Types",),
    "vector_time": ("aiv_vec_time(us)", "vec_time(us)"),
    "core_time": ("aiv_time(us)", "aicore_time(us)"),
    "core_cycles": ("aiv_total_cycles", "total_cycles"),
}
_ESSENTIAL = ("kind", "duration", "shape", "src", "dst")
_TIMES = ("duration", "vector_time", "core_time")
_MISSING = ("n/a", "#n/a", "na", "nan", "null", "none", "-")
_MOST_TITLE_LINES = 100
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[,.' \xa0\u202f]\d{3})+")
_NO_SHAPES = "it has no shape or types; profile again with record_shapes=True, or at level 1"

Cells = dict[str, str]


class ProfiledLaunch(NamedTuple):
    line: int
    name: str
    src: DType
    dst: DType
    shape: tuple[int, ...]
    cores: int | None
    on_aicpu: bool | None  # None if the profile does not name the engine
    duration_us: float
    vector_us: float | None
    clock_mhz: float | None

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Profile:
    path: Path
    launches: list[ProfiledLaunch]
    skipped: Counter[str]  # Cast rows that cannot be used, by reason


class _UnusableRow(Exception):
    """Its message is the reason."""


def read_profile(path: PathLike) -> Profile:
    path = Path(path)
    lines = read_text(path).split("\n")
    first, delimiter = _find_header(path, lines)
    profile = Profile(path, [], Counter())
    rows = list(_cast_rows(lines, first, delimiter, profile.skipped))
    _refuse_ambiguous_commas(path, rows, delimiter)
    for line, cells in rows:
        try:
            profile.launches.append(_launch(line, cells))
        except _UnusableRow as reason:
            profile.skipped[str(reason)] += 1
    return profile


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # a cell of over 128 KiB, which no Cast has
        return []


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold().replace("\N{GREEK SMALL LETTER MU}", "u"))


def _columns(header: list[str]) -> dict[str, int]:
    places = {_plain(heading): place for place, heading in reversed(list(enumerate(header)))}
    found = {field: [places[_plain(h)] for h in names if _plain(h) in places] for field, names in _HEADINGS.items()}
    return {field: candidates[0] for field, candidates in found.items() if candidates}


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """The header's index, and the delimiter that it uses."""
    best: dict[str, int] = {}
    for index, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in ",;\t|":
            columns = _columns(_split(line[: 2**16], delimiter))
            if "kind" in columns and "duration" in columns:
                return index, delimiter
            best = max(best, columns, key=len)
    absent = [" or ".join(map(repr, _HEADINGS[field])) for field in ("kind", "duration") if field not in best]
    raise FileError(
        f"{path} has no header with a column {', and one called '.join(absent)}. "
        "Give the profiler's kernel_details.csv or op_summary_*.csv, which have a row for each launch."
    )


def _cast_rows(lines: list[str], first: int, delimiter: str, skipped: Counter[str]) -> Iterator[tuple[int, Cells]]:
    """Most rows are other operators, and are passed over without being split."""
    columns: dict[str, int] = {}
    for number, line in enumerate(lines[first:], first + 1):
        lowered = line.lower()
        if "duration" in lowered:  # files that were joined each bring their own header
            header = _split(line, delimiter)
            if {"kind", "duration"} <= (found := _columns(header)).keys():
                columns, width = found, len(header)
                # A row that stops at its last essential cell may have lost the end of it, as FLOAT16 does in FLOAT.
                shortest = min(width, max(columns.get(field, 0) for field in _ESSENTIAL) + 2)
        if "cast" not in lowered:
            continue
        row = _split(line, delimiter)
        cells = {field: row[place].strip(" \t\xa0\"'") for field, place in columns.items() if place < len(row)}
        if cells.get("kind", "").lower() != "cast":
            if len(row) != width and any(cell.strip().lower() == "cast" for cell in row):
                skipped["its cells do not line up with the header"] += 1
        elif len(row) < shortest:
            skipped["the row is cut short"] += 1
        elif any(cell.strip() for cell in row[width:]):
            skipped["its cells do not line up with the header"] += 1
        else:
            yield number, cells


def _refuse_ambiguous_commas(path: Path, rows: list[tuple[int, Cells]], delimiter: str) -> None:
    """The profiler writes points. A spreadsheet may have saved 2,125, which is a decimal only if others are too."""
    times = [(line, cells.get(field, "")) for line, cells in rows for field in _TIMES]
    commas = [(line, cell) for line, cell in times if _last_mark(cell) == ","]
    if commas and delimiter != ";" and all(_GROUPED.fullmatch(cell) for _, cell in commas):
        raise doubtful_comma(path, *commas[0], "Use the file as the profiler wrote it, or save it with decimal points.")


def _last_mark(cell: str) -> str:
    return "," if cell.rfind(",") > cell.rfind(".") else "."


@lru_cache(maxsize=2**16)
def _time(cell: str) -> float | None:
    """The last point or comma marks the decimals."""
    whole, mark, fraction = cell.rpartition(_last_mark(cell))
    return _positive(whole, f".{fraction}") if mark else _positive(cell)


@lru_cache(maxsize=2**16)
def _positive(whole: str, fraction: str = "") -> float | None:
    try:
        number = float((re.sub(r"\D", "", whole) if _GROUPED.fullmatch(whole) else whole) + fraction)
    except ValueError:
        return None
    return number if 1e-9 < number < 1e18 else None


def _launch(line: int, cells: Cells) -> ProfiledLaunch:
    duration, vector_time, core_time = (_time(cells.get(field, "")) for field in _TIMES)
    cores, core_cycles = _positive(cells.get("cores", "")), _positive(cells.get("core_cycles", ""))
    if duration is None:
        raise _UnusableRow("its duration is missing, or is not a positive number")
    src, dst, shape = _type(cells.get("src", "")), _type(cells.get("dst", "")), _shape(cells.get("shape", "N/A"))
    engine = cells.get("engine", "").lower()
    on_aicpu = True if "cpu" in engine else False if "core" in engine or "aiv" in engine else None
    clock = core_cycles / core_time / cores if core_cycles and core_time and cores and not on_aicpu else None
    name = cells.get("name", "")
    return ProfiledLaunch(
        line, name, src, dst, shape, math.ceil(cores) if cores else None, on_aicpu, duration, vector_time, clock
    )


@lru_cache(maxsize=256)
def _type(cell: str) -> DType:
    name = cell.partition(";")[0].strip()  # any further input names the target type
    if not name or name.lower() in _MISSING:
        raise _UnusableRow(_NO_SHAPES)
    try:
        return parse_type(name)
    except UsageError:
        raise _UnusableRow(f"its type {name[:40]!r} is unknown") from None


@lru_cache(maxsize=4096)
def _shape(cell: str) -> tuple[int, ...]:
    if cell.lower() in _MISSING:
        raise _UnusableRow(_NO_SHAPES)
    axes = cell.partition(";")[0].strip("\"'[]() ")
    if not re.fullmatch(r"(?:[0-9]{1,18}(?:\s*,\s*[0-9]{1,18}){0,63})?", axes):
        raise _UnusableRow("its shape is not a list of sizes")
    return tuple(map(int, axes.split(","))) if axes else ()
