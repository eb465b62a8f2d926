"""`gather` and `scatter`: one copy between a global tensor and a tile for each index."""

import math
from collections.abc import Iterator
from typing import Any

from npusim.frontends.asc2.carried import issue_copy
from npusim.frontends.asc2.memory import GlobalTensor, indices_of
from npusim.frontends.asc2.shapes import filled, scalar_as
from npusim.frontends.asc2.tile import LocalTensor, Shape, listed, tile_of
from npusim.isa import Operand, Padding, round_up
from npusim.isa.instruction import elements_per_block
from npusim.jit.block import current_block
from npusim.jit.intrinsics import get_value
from npusim.jit.scalars import whole
from npusim.jit.source import caller
from npusim.kernel.errors import KernelRuntimeError, KernelTypeError, described
from npusim.kernel.tile_copies import TileRows, flat_index, tile_rows


def _item_shape(tensor: GlobalTensor, dim: Any) -> Shape:
    """In a tile, whose rows fill whole blocks."""
    if not isinstance(tensor, GlobalTensor):
        raise KernelTypeError(f"Expected a GlobalTensor, not {described(tensor)}. Make one with global_tensor.")
    if not 0 <= (axis := whole(dim, "dim")) < tensor.rank - 1:
        raise KernelRuntimeError(f"dim must be one of the first {tensor.rank - 1} dimensions, not {axis}.")
    *outer, last = tensor.sizes[axis + 1 :]
    return *outer, round_up(last, elements_per_block(tensor.dtype))


def _copies(
    tensor: GlobalTensor, offsets: Any, dim: Any, index: LocalTensor, check_bounds: bool, num_indices: Any
) -> Iterator[tuple[Operand, int, TileRows]]:
    """Each copy's place in GM, its offset in the tile, and its rows."""
    axis, item, dtype = whole(dim, "dim"), _item_shape(tensor, dim), tensor.dtype
    if tile_of(index, "The index").rank != 1 or not index.dtype.is_integer:
        raise KernelRuntimeError(f"The index must be an integer tile of rank 1, not {index!r}.")
    corner = list(indices_of(tensor, [*listed(offsets, "offsets"), *(0 for _ in item)]))
    first, sizes = corner[axis], tensor.sizes[axis + 1 :]
    count = index.size if num_indices is None else min(whole(num_indices, "num_indices"), index.size)
    for position in range(count):
        corner[axis] = first + int(get_value(index.operand.moved(index.dtype.nbytes(position))))
        if check_bounds and not 0 <= corner[axis] < tensor.sizes[axis]:
            continue
        for rows in tile_rows(dtype, sizes, item, sizes, False):
            gm = tensor.element(flat_index(tuple(corner), tensor.sizes) + rows.gm_start)
            yield gm, dtype.nbytes(position * math.prod(item)) + rows.ub_offset, rows


def gather(
    src: GlobalTensor,
    offsets: Any,
    dim: Any,
    index: LocalTensor,
    check_bounds: bool = True,
    num_indices: Any = None,
    pad_value: Any = None,
) -> LocalTensor:
    """Item `i` is the sub-array at `[*offsets[:dim], offsets[dim] + index[i]]`, with its rows padded to 32 bytes."""
    block, where, shape = current_block(), caller(), (tile_of(index, "The index").size, *_item_shape(src, dim))
    filler = scalar_as(pad_value or 0, src.dtype)
    tile = filled(shape, filler, src.dtype)
    for gm, offset, rows in _copies(src, offsets, dim, index, check_bounds, num_indices):
        right = (round_up(rows.length) - rows.length) // src.dtype.sizeof()
        padding = Padding(0, right, filler if right else None)
        issue_copy(block, rows.load(block.chip, tile.operand.moved(offset), gm, padding, where))
    return tile


def scatter(
    src: LocalTensor,
    dim: Any,
    index: LocalTensor,
    dst: GlobalTensor,
    offsets: Any,
    check_bounds: bool = True,
    num_indices: Any = None,
) -> None:
    """The reverse of `gather`."""
    block, where, shape = current_block(), caller(), (tile_of(index, "The index").size, *_item_shape(dst, dim))
    if tile_of(src, "scatter").shape != shape:
        raise KernelRuntimeError(f"scatter needs a tile of {list(shape)} here, not {list(src.shape)}.")
    for gm, offset, rows in _copies(dst, offsets, dim, index, check_bounds, num_indices):
        issue_copy(block, rows.store(block.chip, gm, src.operand.moved(offset), None, where))
