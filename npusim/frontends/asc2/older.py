"""The first spelling of loads and stores, which also addresses tiles by number."""

import math
from typing import Any

from npusim.frontends.asc2.conversions import Spelling
from npusim.frontends.asc2.memory import GlobalTensor, copy_in, copy_out, indices_of, moved_sizes
from npusim.frontends.asc2.tile import LocalTensor, TensorLocation, constant_shape, listed
from npusim.jit.block import current_block
from npusim.jit.scalars import ceildiv, whole
from npusim.kernel.errors import KernelValueError


def _offsets(tile_id: Any, offsets: Any, shape: Any) -> Any:
    if (tile_id is None) == (offsets is None):
        raise KernelValueError("Give exactly one of offsets and tile_id.")
    if tile_id is None:
        return offsets
    ids = listed(tile_id, "tile_id")
    sizes = (1,) * len(ids) + (() if shape is None else constant_shape(shape))
    return [whole(number, "tile_id") * size for number, size in zip(ids, sizes[len(sizes) - len(ids) :], strict=True)]


def load(
    tensor: GlobalTensor,
    shape: Any = None,
    *,
    real_shape: Any = None,
    tile_id: Any = None,
    offsets: Any = None,
    location: TensorLocation = TensorLocation.UB,
    pad_value: Any = 0,
) -> Any:
    """The older spelling of `copy_in`. What it does not load is always `pad_value`."""
    offsets = _offsets(tile_id, offsets, shape)
    current_block().state(Spelling).is_older = True
    if shape is not None and real_shape is None:
        sizes = constant_shape(shape)
        is_whole = math.prod(moved_sizes(tensor, indices_of(tensor, offsets), sizes, None)) == math.prod(sizes)
        pad_value = None if is_whole else pad_value
    return copy_in(tensor, offsets, shape, location, real_shape=real_shape, pad_value=pad_value)


def store(
    value: Any, tensor: GlobalTensor, *, tile_id: Any = None, offsets: Any = None, real_shape: Any = None
) -> None:
    """The older spelling of `copy_out`."""
    shape = value.shape if isinstance(value, LocalTensor) else None
    copy_out(value, tensor, _offsets(tile_id, offsets, shape), real_shape=real_shape)


def num_tiles(tensor: GlobalTensor, axis: Any, shape: Any) -> Any:
    """How many tiles of `shape` cover the tensor along an axis."""
    return ceildiv(tensor.shape[whole(axis, "axis")], constant_shape(shape)[whole(axis, "axis")])
