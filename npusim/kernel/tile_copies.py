"""The copies that move a rectangular tile between a row-major tensor in GM and its buffer in UB."""

import math
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from npusim.chips import BLOCK_BYTES, Chip
from npusim.errors import Location
from npusim.isa import Copy, CopyPad, Operand, Padding, round_up
from npusim.isa.copies import MOST_BURSTS, Atomic
from npusim.kernel.copies import NO_PADDING
from npusim.numerics import DType

Shape = tuple[int, ...]


class TileRows(NamedTuple):
    """Rows that one copy moves. `gm_start` counts elements from the tile's corner; lengths and gaps count bytes."""

    gm_start: int
    ub_offset: int
    length: int
    rows: int = 1
    gm_gap: int = 0
    ub_gap: int = 0

    def load(self, chip: Chip, ub: Operand, gm: Operand, padding: Padding, where: Location) -> Copy:
        fields = ub, gm, self.length, self.rows, self.gm_gap, self.ub_gap, None
        return CopyPad(*fields, padding, where=where) if self._pads(chip, gm.dtype) else Copy(*fields, where=where)

    def store(self, chip: Chip, gm: Operand, ub: Operand, atomic: Atomic, where: Location) -> Copy:
        fields = gm, ub, self.length, self.rows, self.ub_gap, self.gm_gap, atomic
        return CopyPad(*fields, NO_PADDING, where=where) if self._pads(chip, ub.dtype) else Copy(*fields, where=where)

    def _pads(self, chip: Chip, dtype: DType) -> bool:
        return chip.can_pad(dtype) or self.length % BLOCK_BYTES != 0 or self.gm_gap % BLOCK_BYTES != 0


def flat_index(indices: Shape, shape: Shape) -> int:
    flat = 0
    for axis, size in enumerate(shape):
        flat = flat * size + indices[axis]
    return flat


def has_ragged_rows(tile: Shape, dtype: DType) -> bool:
    """Whether its rows, if it has several dimensions, are no whole number of blocks."""
    return len(tile) > 1 and math.prod(tile) > 1 and dtype.nbytes(tile[-1]) % BLOCK_BYTES != 0


@lru_cache(maxsize=256)
def tile_rows(dtype: DType, tensor: Shape, tile: Shape, moved: Shape, is_ragged: bool) -> tuple[TileRows, ...]:
    """The copies for the first `moved` elements along each axis of a tile. All three shapes have the same rank."""
    if len(tensor) == 1:
        return (TileRows(0, 0, dtype.nbytes(moved[0])),)
    *planes, rows, columns = moved
    length, gm_pitch, ub_pitch = dtype.nbytes(columns), dtype.nbytes(tensor[-1]), dtype.nbytes(tile[-1])
    is_dense = length == gm_pitch == ub_pitch
    most_rows = 1 if is_ragged and not is_dense else MOST_BURSTS  # a copy's bursts start on whole blocks
    copies = []
    for corner in product(*map(range, planes), range(0, rows, most_rows), [0]):
        starts = flat_index(corner, tensor), dtype.nbytes(flat_index(corner, tile))
        count = min(most_rows, rows - corner[-2])
        if count == 1 or is_dense:
            copies.append(TileRows(*starts, length * count))
        else:
            copies.append(TileRows(*starts, length, count, gm_pitch - length, ub_pitch - round_up(length)))
    return tuple(copies)
