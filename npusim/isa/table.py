"""The instruction table: every family's rows, by name."""

import copyreg
import importlib
import pkgutil
from typing import Any

from npusim.chips import Chip
from npusim.errors import Location
from npusim.isa import rows
from npusim.isa.lanes import Extent
from npusim.isa.operands import Operand
from npusim.isa.row import REQUIRED, Row
from npusim.isa.vector import VectorInstruction

FAMILIES = [importlib.import_module(f"{rows.__name__}.{module.name}") for module in pkgutil.iter_modules(rows.__path__)]
TABLE: dict[str, Row] = {row.name: row for family in FAMILIES for row in family.ROWS}


def _row_named(name: str) -> Row:
    return TABLE[name]


copyreg.pickle(Row, lambda row: (_row_named, (row.name,)))  # rows are compared by identity, also across processes


def vector_instruction(
    chip: Chip,
    name: str,
    *operands: Operand | None,
    extent: Extent = 0,
    scalar: complex = 0,
    where: Location | None = None,
    **options: Any,
) -> VectorInstruction:
    """The row of this name as an instruction: an operand for each role, and its options by name."""
    row = TABLE[name]
    arguments = tuple([options.pop(option.name, option.default) for option in row.options])
    if options or REQUIRED in arguments or len(operands) != len(row.roles):
        takes = [role.name for role in row.roles] + [option.name for option in row.options]
        raise TypeError(f"{name} takes {', '.join(takes)}.")
    return VectorInstruction.of(row, chip, operands, extent, arguments, scalar, where)
