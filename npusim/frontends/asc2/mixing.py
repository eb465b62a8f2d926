"""`to_asc` and `from_asc`, with which a tile kernel makes calls of asc."""

import importlib
from typing import Any

from npusim.frontends.asc2.shapes import issue_row
from npusim.frontends.asc2.tile import LocalTensor, TensorLocation, check_location


def _asc() -> Any:
    """Loaded late, since asc2 needs nothing else of it."""
    return importlib.import_module("npusim.frontends.asc")


def to_asc(t: Any) -> Any:
    """The same bytes as an asc tensor. Other values pass through."""
    if not isinstance(t, LocalTensor):
        return t
    t.storage.may_change()
    return _asc().LocalTensorAuto.holding(t.storage, t.operand.dtype, t.shape)


def from_asc(t: Any, location: TensorLocation = TensorLocation.Auto) -> Any:
    """An asc tensor as a tile: the same bytes if it is all of an automatic buffer, and otherwise a copy."""
    check_location(location)
    if not isinstance(t, _asc().LocalTensor):
        return t
    shape = t.shape or (t.size,)
    if t.claim:
        return LocalTensor(t.dtype, shape, t.claim)
    source, tile = t.operand, LocalTensor.new(t.dtype, shape)
    issue_row("tile_move", tile.operand, source, extent=tile.size)
    return tile
