"""The vector instructions, from their table and the chip files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from benchmarks.markdown import table
from npusim.chips import load_chip
from npusim.isa import TABLE
from npusim.isa.legality import listed_types
from npusim.isa.row import Choice, Row

_IN_FULL = {"A2, A3": "atlas-a2", "350, 950": "ascend-950"}
_OLDER = {"310P": "atlas-inference", "910": "atlas-training", "200I": "atlas-200i-a2"}
_NAMED_BY_KEY = ("compare_to_register", "modulus", "transpose_layout")  # forms of another call, with other types
_TYPES = """`f`, `bf`, `i`, `u` and `c` stand for float, bfloat, int, uint and complex, and `a>b` converts.
A starred type has only the count form. The older products take fewer types, which a refusal lists.
[Supported casts](support.md) covers `cast`, and [the vector unit](vector-unit.md) says how the chips differ."""


def parts() -> Iterator[str]:
    typed = [row for row in TABLE.values() if listed_types in row.checks]
    library = [row for row in typed if row.name.startswith("adv_")]
    yield from ("# Instructions", _TYPES, "## Types", _table(row for row in typed if row not in library))
    yield from ("## Types of library calls", _table(library), "## In traces")
    rows = [(f"`{_syntax(row)}`", _options(row), row.cpp) for row in TABLE.values()]
    yield table(("Line", "Named arguments", "C++"), rows)


def _syntax(row: Row) -> str:
    operands = [role.name.upper() for role in row.roles if not role.optional]
    return f"{row.mnemonic} {', '.join([*operands, 'library=true'] if row.library else operands)}".strip()


def _options(row: Row) -> str:
    names = [f"`{role.name}=`" for role in row.roles if role.optional]
    if row.has_scalar:
        names.append("`scalar=`")
    for option in row.options:
        words = f" ({' '.join(option.kind.words)})" if isinstance(option.kind, Choice) else ""
        names.append(f"`{option.name}=`{words}")
    return ", ".join(names)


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
