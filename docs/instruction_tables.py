"""Generates the tables of docs/instructions.md: `python -m docs.instruction_tables`."""

import re
from collections import defaultdict
from collections.abc import Iterable

from benchmarks.markdown import DOCS, table
from npusim.chips import load_chip
from npusim.files import read_text, write_text
from npusim.isa import TABLE
from npusim.isa.legality import listed_types
from npusim.isa.row import Row

PAGE = DOCS / "instructions.md"
MARKER = "<!-- Generated from here on: python -m docs.instruction_tables -->"
_IN_FULL = {"A2, A3": "atlas-a2", "350, 950": "ascend-950"}
_OLDER = {"310P": "atlas-inference", "910": "atlas-training", "200I": "atlas-200i-a2"}
_NAMED_BY_KEY = ("compare_to_register", "modulus", "transpose_layout")  # forms of another call, with other types


def updated(page: str) -> str:
    """The page with current tables after its marker."""
    rows = [row for row in TABLE.values() if listed_types in row.checks]
    library = [row for row in rows if row.name.startswith("adv_")]
    sections = "### Instructions", _table(row for row in rows if row not in library), "### Library", _table(library)
    return "\n\n".join([page.partition(MARKER)[0] + MARKER, *sections]) + "\n"


def _table(rows: Iterable[Row]) -> str:
    """Calls that every product takes in the same types share a line."""
    names: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for row in rows:
        types = [_short(load_chip(product).arithmetic.get(row.key, "")) for product in _IN_FULL.values()]
        older = ", ".join(name for name, product in _OLDER.items() if row.key in load_chip(product).arithmetic)
        name = row.key if row.key in _NAMED_BY_KEY else row.asc or row.title
        names[(*types, older)][f"`{name}`"] = None
    return table(("Calls", *_IN_FULL, "Also on"), ((", ".join(calls), *cells) for cells, calls in names.items()))


def _short(types: str) -> str:
    types = re.sub(r"float[48]_", "", types).replace("*", "\\*")
    return re.sub(r"\b(b?f)loat|\b([iuc])(?:nt|int|omplex)", lambda match: match[1] or match[2], types)


if __name__ == "__main__":
    write_text(PAGE, updated(read_text(PAGE)))
