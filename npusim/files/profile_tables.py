"""The rows of a profiler's kernel_details.csv or op_summary.csv, as cells by field. Columns are found by name."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from npusim.errors import FileError
from npusim.files.cells import doubtful_comma
from npusim.files.disk import read_text

# Each field's headings, by preference. Case, spaces and punctuation do not count.
_HEADINGS = {
    "kind": ("OP Type", "Type", "Op"),
    "duration": ("Task Duration(us)", "Duration(us)"),
    "name": ("Op Name", "Name"),
    "engine": ("Accelerator Core", "Task Type", "Core Type"),
    "cores": ("Block Dim", "Block Num"),
    "device": ("Device_id",),
    "start": ("Task Start Time(us)", "Start Time(us)", "Start(us)"),
    "shape": ("Input Shapes", "Output Shapes"),
    "output_shape": ("Output Shapes",),
    "src": ("Input Data Types", "Input Dtypes"),
    "dst": ("Output Data Types", "Output Dtypes"),
    "vector_time": ("aiv_vec_time(us)", "vec_time(us)"),
    "core_time": ("aiv_time(us)", "aicore_time(us)"),
    "core_cycles": ("aiv_total_cycles", "total_cycles"),
}
_TENSORS = ("shape", "src", "dst")
_ESSENTIAL = ("kind", "duration", *_TENSORS)
TIMES = ("duration", "vector_time", "core_time")
_MOST_TITLE_LINES = 100
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[,.' \xa0\u202f]\d{3})+")
_MISALIGNED = "its cells do not line up with the header"

Cells = dict[str, str]
Row = tuple[int, Cells]  # with its line


class Table:
    def __init__(self, path: Path) -> None:
        self._path, self._lines = path, read_text(path).split("\n")
        self._first, self._delimiter = self._find_header()

    def rows(self, skipped: Counter[str]) -> Iterator[Row]:
        """A broken row is left out, and counted in `skipped` if it is a Cast's."""
        columns: dict[str, int] = {}
        for number, line in enumerate(self._lines[self._first :], self._first + 1):
            row, lowered = _split(line, self._delimiter), line.lower()
            # Files that were joined each bring their own header.
            if ("duration" in lowered or "shape" in lowered) and _is_header(found := _columns(row)):
                columns, width = found, len(row)
                # A row that stops at its last essential cell may have lost the end of it, as FLOAT16 does in FLOAT.
                shortest = min(width, max(columns.get(field, 0) for field in _ESSENTIAL) + 2)
                continue
            cells = {field: row[place].strip(" \t\xa0\"'") for field, place in columns.items() if place < len(row)}
            if len(row) == width or (len(row) >= shortest and not "".join(row[width:]).strip()):
                if any(cells.values()):
                    yield number, cells
            elif any(cell.strip().lower() == "cast" for cell in row):
                is_cut = len(row) < shortest and cells.get("kind", "").lower() == "cast"
                skipped["the row is cut short" if is_cut else _MISALIGNED] += 1

    def refuse_ambiguous_commas(self, rows: list[Row]) -> None:
        """The profiler writes points. A spreadsheet may have saved 2,125, which is a decimal only if others are too."""
        times = [(line, cells.get(field, "")) for line, cells in rows for field in TIMES]
        commas = [(line, cell) for line, cell in times if _last_mark(cell) == ","]
        if commas and self._delimiter != ";" and all(_GROUPED.fullmatch(cell) for _, cell in commas):
            advice = "Use the file as the profiler wrote it, or save it with decimal points."
            raise doubtful_comma(self._path, *commas[0], advice)

    def _find_header(self) -> tuple[int, str]:
        """The header's index, and the delimiter that it uses."""
        best: dict[str, int] = {}
        for index, line in enumerate(self._lines[:_MOST_TITLE_LINES]):
            for delimiter in ",;\t|":
                columns = _columns(_split(line[: 2**16], delimiter))
                if _is_header(columns):
                    return index, delimiter
                best = max(best, columns, key=len)
        absent = [" or ".join(map(repr, _HEADINGS[field][:2])) for field in ("kind", "duration") if field not in best]
        raise FileError(
            f"{self._path} has no header with a column {', and one called '.join(absent)}. "
            "Give the profiler's folder, or its kernel_details.csv or op_summary_*.csv, which have a row for each "
            "launch. A list of casts needs 'Input Shapes', 'Input Data Types' and 'Output Data Types'."
        )


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # a cell of over 128 KiB, which no Cast has
        return []


@lru_cache(maxsize=1024)
def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold().replace("\N{GREEK SMALL LETTER MU}", "u"))


def _columns(header: list[str]) -> dict[str, int]:
    places = {_plain(heading): place for place, heading in reversed(list(enumerate(header)))}
    found = {field: [places[_plain(h)] for h in names if _plain(h) in places] for field, names in _HEADINGS.items()}
    return {field: candidates[0] for field, candidates in found.items() if candidates}


def _is_header(columns: dict[str, int]) -> bool:
    names_launches = "duration" in columns and ("kind" in columns or "name" in columns)
    return names_launches or all(field in columns for field in _TENSORS)


def _last_mark(cell: str) -> str:
    return "," if cell.rfind(",") > cell.rfind(".") else "."


def time_in(cell: str) -> float | None:
    """The last point or comma marks the decimals."""
    whole, mark, fraction = cell.rpartition(_last_mark(cell))
    return positive_number(whole, f".{fraction}") if mark else positive_number(cell)


def positive_number(whole: str, fraction: str = "") -> float | None:
    try:
        number = float((re.sub(r"\D", "", whole) if _GROUPED.fullmatch(whole) else whole) + fraction)
    except ValueError:
        return None
    return number if 1e-9 < number < 1e18 else None
