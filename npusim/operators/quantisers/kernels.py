"""Which of the vendor's kernels a quantiser runs, and the tile, buffers and cores that it chooses.

The budgets are those of the tiling functions in hicann/ops-nn@e5c3fa9, in bytes of UB for each element.
"""

from typing import NamedTuple

from npusim.chips import Chip
from npusim.isa import round_up
from npusim.isa.copies import MOST_BURSTS
from npusim.numerics import DType, ceil_div
from npusim.numerics.blocks import Blocks
from npusim.numerics.formats import int8
from npusim.operators.quantisers.scheme import Scheme

_RESERVED = 1024
_MOST_ROWS = 255  # of a tile, where an instruction's repeats count them
_FIXED_WIDTHS = (4096, 5120, 10240)
_LONG_ROW_CHUNK = 10240


class Kernel(NamedTuple):
    name: str
    tile: int  # elements
    buffers: int
    cores: int
    style: str = "tile"  # `row` issues its instructions for each row, and `mx` has loops of its own
    most_rows: int = MOST_BURSTS
    inverts: bool = False  # it stores the reciprocal of its factor as the scale


def stock_kernel(chip: Chip, scheme: Scheme, src: DType, blocks: Blocks) -> Kernel:
    if scheme.operator == "mx":
        return _mx(chip, src, scheme.dst)
    if scheme.operator == "block":
        return _block(chip, src, blocks)
    if scheme.kind in ("static", "tensor", "column"):
        return _streaming(chip)
    if chip.vector_registers:
        return _rows_in_registers(chip, scheme, blocks.columns)
    return _several_rows(chip, scheme, blocks) or _row_by_row(chip, scheme, blocks.columns)


def _streaming(chip: Chip) -> Kernel:
    tile = (chip.ub_bytes - _RESERVED) // 16 // 128 * 128
    return Kernel("streaming", tile, 2 if chip.vector_registers else 1, chip.cores)


def _mx(chip: Chip, src: DType, dst: DType) -> Kernel:
    size = src.sizeof()
    per_256 = 256 * (2 * size + dst.bits // 4) + 16 * (size + 3)
    return Kernel("register loops", (chip.ub_bytes - 2 * _RESERVED) // per_256 * 256, 2, chip.cores, "mx")


def _block(chip: Chip, src: DType, blocks: Blocks) -> Kernel:
    size = blocks.block_rows * blocks.block_columns
    if not chip.vector_registers:
        return Kernel("128 blocks a tile", 128 * 128, 1, chip.cores)
    room = (chip.ub_bytes - _RESERVED) // 2
    count = room // (size * (src.sizeof() + 1) + 32)
    return Kernel("register loops", count * size or room // (src.sizeof() + 1), 2, chip.cores, "row")


def _rows_in_registers(chip: Chip, scheme: Scheme, columns: int) -> Kernel:
    row_bytes = (13 if scheme.smoothed else 11) * round_up(columns, 16)
    room = chip.ub_bytes - _RESERVED
    if 2 * row_bytes <= room:
        return Kernel("whole rows", room // (2 * row_bytes) * columns, 2, chip.cores, "row", _MOST_ROWS)
    if row_bytes <= room:
        return Kernel("one row", columns, 1, chip.cores, "row")
    chunk = (room - _RESERVED) // (12 if scheme.smoothed else 8) // 128 * 128
    return Kernel("long rows", min(chunk, columns - 1), 2, chip.cores, "row")


def _several_rows(chip: Chip, scheme: Scheme, blocks: Blocks) -> Kernel | None:
    """The kernels that issue each instruction once for all the rows of a tile."""
    rows, columns = blocks.rows, blocks.columns
    if not scheme.symmetric:
        return None
    if scheme.dst is int8 and columns in _FIXED_WIDTHS and 4 <= rows <= 384:
        tile_rows = 16384 // columns
        tiles = ceil_div(rows, tile_rows)
        return Kernel("fixed-width", tile_rows * columns, 1, ceil_div(tiles, ceil_div(tiles, chip.cores)))
    longest = 12800 if scheme.smoothed else 16320
    if columns % 8 or not 128 <= columns <= longest:
        return None
    tile_rows = min(rows, longest // columns)
    return Kernel("multi-row", tile_rows * columns, 1, min(chip.cores, rows // tile_rows))


def _row_by_row(chip: Chip, scheme: Scheme, columns: int) -> Kernel:
    padded, room = round_up(columns, 16), chip.ub_bytes - _RESERVED
    single = 17 if scheme.smoothed else 11
    if (single + 2) * padded < room:
        return Kernel("per-row", room // (single * padded) * columns, 2, chip.cores, "row", _MOST_ROWS)
    if single * padded <= room:
        return Kernel("per-row, one buffer", columns, 1, chip.cores, "row", inverts=True)
    return Kernel("long rows", _LONG_ROW_CHUNK, 1, chip.cores, "row", inverts=True)
