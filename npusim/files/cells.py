"""Finding the grid of numbers in text, among titles, comments and local conventions."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

from npusim.errors import FileError

# A spreadsheet puts these where a number should be: #N/A or #DIV/0! in any language, and ###### in a narrow column.
_SHEET_ERROR = r"N/?[ABDV]\b|[^\s#a-z]+[!?]|#+(?:\s*$|\s*[,;|]|\s+[-+.#\d][-+.,#\deE\s]*$)"
_COMMENT = re.compile(rf"(?:^|(?<=\s))(?:#(?!{_SHEET_ERROR})|//|```).*")
_STARTS_AS_NUMBER = re.compile(r"[-+(\[]*(?:[.,]?\d|(?:nan|inf|infinity|true|false)$|(?:nan|inf)[-+j])", re.I)
_MISSING = re.compile(r"n/?a|<na>|nat|null|none|nil|missing|undefined|err:\d+|#.*", re.I)
# Cells that were meant as numbers, so that a first row of them is no heading.
_DAMAGED_NUMBER = re.compile(
    r"""\W*(?:[qs]?nan[qs]?|inf|infinity)(?:\(\w*\))?\W*  # -nan(ind)
    | [\w.]*[(\[{]+(?!\d+\]$)[-+]?\.?\d.*              # tensor([1.5 and np.int8(3), but not x[0]
    | [\W\d]*\d[\W\d]*                                  # $1.5 and <1
    | (?:\S*[=:]\s*[-+]?\d*|[^\W\dv])\.\d+(?:e[-+]?\d+)?  # x=1.5 and O.5
    | \?+ | [-+]?\N{INFINITY} | --""",
    re.I | re.X,
)
_OPEN_LIST = re.compile(r"[(\[{]\s*[-+]?\.?\d[^)\]}]*$")  # a line such as: x = [1.5, 2.5,
_WORD = re.compile(r"[^\W\d_]{2}")
_NOT_WORDS = re.compile(r"nanj?|inf(?:inity)?j?|true|false", re.I)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Row(NamedTuple):
    line: int
    cells: list[str]


def fault(path: Path, line: int, message: str) -> FileError:
    return FileError(f"{path}, line {line}: {message}")


def shown(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else cell[:40] + "...")


def doubtful_comma(path: Path, line: int, cell: str, fix: str) -> FileError:
    return fault(path, line, f"the comma in {shown(cell)} may mark decimals or thousands. {fix}")


def find_rows(path: Path, text: str) -> list[Row]:
    """The rows of numbers, all of one length, with points for decimal commas."""
    text = text.replace("\N{MINUS SIGN}", "-").rstrip("\x1a")
    stripped = (_COMMENT.sub("", line) for line in text.split("\n"))
    lines = [(number, line) for number, line in enumerate(stripped, 1) if line.strip(" \t,;|\xa0")]
    delimiter = _delimiter([line for _, line in lines])
    rows = [Row(number, _split(path, number, line, delimiter)) for number, line in lines]
    rows = [row for row in rows if row.cells]
    margin = min((next((i for i, cell in enumerate(row.cells) if cell), 0) for row in rows), default=0)
    rows = [Row(row.line, row.cells[margin:]) for row in rows] if margin else rows

    first = 0
    for index, row in enumerate(rows):
        if _is_heading(row.cells, len(rows[-1].cells)):
            first = index + 1
        elif any(row.cells):
            break
    if first == len(rows):
        return []
    header, rows = rows[first - 1] if first else None, rows[first:]
    _refuse_labels(path, header, rows)
    if delimiter == ",":
        _refuse_split_decimals(path, header, rows)
    for row in rows:
        if len(row.cells) != len(rows[0].cells):
            raise fault(
                path,
                row.line,
                f"this row has {len(row.cells)} cells, but line {rows[0].line} has {len(rows[0].cells)}. "
                "Make the rows equally long, or put # before a line that is not data.",
            )
    return _with_decimal_points(path, rows, delimiter)


def _delimiter(lines: list[str]) -> str | None:
    """Chosen from the lines without words, since a title may hold any punctuation. None means spaces."""
    numeric = [line for line in lines if not _WORD.search(_NOT_WORDS.sub("", line))] or lines[-1:]
    body = "\n".join(line.strip() for line in numeric)
    tabs = "\t" in body and not re.search(r",\s*\t", body)
    return next((mark for mark in ";|\t," if (tabs if mark == "\t" else mark in body)), None)


def _split(path: Path, number: int, line: str, delimiter: str | None) -> list[str]:
    if delimiter and '"' in line:
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            raise fault(path, number, "a quotation mark is not closed. Remove it.") from None
    else:
        cells = line.split(delimiter)
    cells = [cell.strip().strip("\"'").strip() for cell in cells]
    # A lone "" is how pandas writes a missing value, so it is not a blank line.
    while delimiter and cells and not cells[-1]:
        cells.pop()
    return cells


def _is_heading(cells: list[str], width: int) -> bool:
    """A title or header: words without numbers, or a line that opens with a word and is no row's length."""
    filled = [cell for cell in cells if cell]
    if _OPEN_LIST.search(" ".join(filled)):
        return False
    is_value = [
        bool(_STARTS_AS_NUMBER.match(cell) or _MISSING.fullmatch(cell) or _DAMAGED_NUMBER.fullmatch(cell))
        for cell in filled
    ]
    if not any(is_value):
        return any(len(cell) > 1 or cell.isalpha() for cell in filled)
    annotated_value = width == 1 and is_value[-1] and "." in filled[-1]  # such as: about 1.5
    return not is_value[0] and len(cells) != width and not annotated_value


def _refuse_labels(path: Path, header: Row | None, rows: list[Row]) -> None:
    """pandas numbers its rows and columns by default, and those numbers look like data."""
    top = rows[0].cells
    fix = "Save it without labels (in pandas, index=False and header=False)."
    unnamed = header or rows[0]
    if len(unnamed.cells) == len(top) > 1 and not unnamed.cells[0] and (header or top[1] == "0"):
        raise fault(path, unnamed.line, f"the first column has no name, so it seems to label the rows. {fix}")
    counts_up = len(top) > 1 and len(rows) > 1 and all(cell == str(i) for i, cell in enumerate(top))
    if not header and counts_up and all("." in cell for cell in rows[1].cells):
        raise fault(path, rows[0].line, f"0, 1, ... may label the columns. {fix} If it is data, write 0.0.")


def _refuse_split_decimals(path: Path, header: Row | None, rows: list[Row]) -> None:
    """One column with decimal commas looks like two columns of whole numbers."""
    pairs = [row for row in rows if len(row.cells) == 2]
    if not all(re.fullmatch(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?", ",".join(row.cells)) for row in pairs):
        return
    if any(len(row.cells) > 2 for row in rows):
        return
    one_name = header is not None and len(header.cells) == 1 and " " not in header.cells[0]
    for line, (whole, fraction) in pairs:
        if one_name or len(pairs) < len(rows) or whole == "-0" or re.match(r"0\d", fraction):
            raise fault(
                path,
                line,
                f"{shown(f'{whole},{fraction}')} may be one number or two. For decimal commas, end the line "
                "with a semicolon; for two columns, fill both in every row and separate them with spaces.",
            )


def _with_decimal_points(path: Path, rows: list[Row], delimiter: str | None) -> list[Row]:
    commas = [(row.line, cell) for row in rows for cell in row.cells if "," in cell]
    if not commas:
        return rows
    has_points = any("." in cell for row in rows for cell in row.cells)
    if has_points or (delimiter != ";" and all(_THOUSANDS.fullmatch(cell) for _, cell in commas)):
        raise doubtful_comma(path, *commas[0], "Write every number with a decimal point and no thousands separator.")
    return [Row(row.line, [cell.replace(",", ".") for cell in row.cells]) for row in rows]
