"""Loads and stores between UB and registers. The type of each is the unsigned one that its mode names."""

from typing import Any

import numpy as np

from npusim.chips import BLOCK_BYTES
from npusim.isa.registers.operation import (
    REGISTER_BYTES,
    Batch,
    Kind,
    Operation,
    Window,
    as_registers,
    enabled,
    lanes_of,
    words,
)
from npusim.numerics import Array

_BLOCKS = REGISTER_BYTES // BLOCK_BYTES
# The bytes that each mode spans, where that does not depend on the type.
_LOADED = {"norm": 256, "unaligned": 256, "unpack": 128, "unpack4": 64, "us": 128, "ds": 512, "blk": 32}
_STORED = {"norm": 256, "pack": 128, "pack4": 64}
_MASK_BYTES = {"norm": 32, "us": 16, "ds": 64, "pack": 16}
BARRIER_KINDS = ("store", "load", "scalar_store", "scalar_load", "all", "scalar_all")


def _load_window(kind: Kind) -> Window:
    mode, size = kind.modes[0], kind.lane_bytes
    if mode in ("brc", "e2b"):
        length = size if mode == "brc" else _BLOCKS * size
        return Window(length, length, is_stretched=mode == "e2b")
    return Window(_LOADED[mode], size if mode == "unaligned" else BLOCK_BYTES, is_stretched=mode != "blk")


def _load(batch: Batch, data: Array) -> Array:
    mode, size = batch.kind.modes[0], batch.kind.lane_bytes
    elements = lanes_of(data, size)
    if mode in ("unpack", "unpack4"):
        return as_registers(elements.astype(words(size * REGISTER_BYTES // data.shape[1])))
    if mode in ("us", "brc", "e2b"):
        return as_registers(np.repeat(elements, REGISTER_BYTES // data.shape[1], axis=1))
    if mode == "blk":
        return np.tile(data, _BLOCKS)
    return as_registers(elements[:, ::2]) if mode == "ds" else data


def _load_pair(batch: Batch, data: Array) -> tuple[Array, Array]:
    elements = lanes_of(data, batch.kind.lane_bytes)
    return as_registers(elements[:, 0::2]), as_registers(elements[:, 1::2])


def _mask_window(kind: Kind) -> Window:
    length = _MASK_BYTES[kind.modes[0]]
    return Window(length, min(length, BLOCK_BYTES))


def _load_mask(batch: Batch, data: Array) -> Array:
    bits = np.unpackbits(data, axis=1, bitorder="little")
    return np.repeat(bits, 2, axis=1) if batch.kind.modes[0] == "us" else bits[:, :: bits.shape[1] // REGISTER_BYTES]


def _store_window(kind: Kind) -> Window:
    if kind.modes[0] == "first":
        return Window(kind.lane_bytes, kind.lane_bytes)
    return Window(_STORED[kind.modes[0]], BLOCK_BYTES)


def _store(batch: Batch, registers: Array, masks: Array) -> tuple[Array, Array | None]:
    mode, size = batch.kind.modes[0], batch.kind.lane_bytes
    if mode == "first":
        return registers[:, :size], None
    kept = max(size * _STORED[mode] // REGISTER_BYTES, 1)
    data, lanes = as_registers(lanes_of(registers, size).astype(words(kept), copy=False)), enabled(masks, size)
    return data, None if lanes.all() else np.repeat(lanes, kept, axis=1)


def _store_pair(batch: Batch, first: Array, second: Array) -> tuple[Array, None]:
    lanes = [lanes_of(each, batch.kind.lane_bytes) for each in (first, second)]
    return as_registers(np.stack(lanes, axis=2).reshape(len(first), -1)), None


def _store_mask(batch: Batch, masks: Array) -> tuple[Array, None]:
    return np.packbits(enabled(masks, 2 if batch.kind.modes[0] == "pack" else 1), axis=1, bitorder="little"), None


def _store_part(batch: Batch, registers: Array) -> tuple[Array, Array]:
    """The step's number has the first byte in its high half, and the one after the last in its low."""
    starts, stops = (each[:, None].astype(np.int64) for each in np.divmod(batch.numbers, 1 << 16))
    return registers, (starts <= np.arange(REGISTER_BYTES)) & (np.arange(REGISTER_BYTES) < stops)


def _each_byte(starts: Array, is_enabled: Array, size: int) -> tuple[Array, Array]:
    places = starts.astype(np.int64)[:, :, None] + np.arange(size)
    return places.reshape(len(starts), -1), np.repeat(is_enabled, size, axis=1)


def _block_places(batch: Batch, *inputs: Array) -> tuple[Array, Array]:
    """A load fetches a block if any of its lanes is enabled, and a store writes the enabled lanes."""
    masks, size = inputs[-1], batch.kind.lane_bytes
    starts = batch.numbers[:, None].astype(np.int64) * BLOCK_BYTES * np.arange(_BLOCKS)
    has_lanes = np.count_nonzero(enabled(masks, size).reshape(len(masks), _BLOCKS, -1), axis=2) > 0
    places, fetched = _each_byte(starts, has_lanes, BLOCK_BYTES)
    return places, fetched if len(inputs) == 1 else np.repeat(enabled(masks, size), size, axis=1)


def _indexed_places(batch: Batch, *inputs: Array) -> tuple[Array, Array]:
    """The types are the index's and the element's. An 8-bit element has a 16-bit lane."""
    index_type, element = batch.kind.types
    lane, size = max(element.sizeof(), 2), element.sizeof()
    indices = lanes_of(inputs[-2], index_type.sizeof())[:, : REGISTER_BYTES // lane].astype(np.int64)
    places, chosen = _each_byte(indices * size, enabled(inputs[-1], lane), lane)
    return places, chosen & (np.arange(REGISTER_BYTES) % lane < size)


def _indexed_blocks(batch: Batch, indices: Array, masks: Array) -> tuple[Array, Array]:
    return _each_byte(lanes_of(indices, 4)[:, :_BLOCKS], enabled(masks, 4)[:, :_BLOCKS], BLOCK_BYTES)


def _as_fetched(batch: Batch, data: Array, *inputs: Array) -> Array:
    return data


def _as_held(batch: Batch, registers: Array, *inputs: Array) -> tuple[Array, None]:
    return registers, None


def _unpacks_to_a_lane(kind: Kind) -> bool:
    return kind.lane_bytes * {"unpack": 2, "unpack4": 4}.get(kind.modes[0], 1) <= 8


def _has_an_index_for_each_lane(kind: Kind) -> bool:
    index_type, element = kind.types
    return index_type.sizeof() <= max(element.sizeof(), 2)


def _pair_window(kind: Kind) -> Window:
    return Window(2 * REGISTER_BYTES, BLOCK_BYTES)


_LOAD: dict[str, Any] = {"access": "load", "flow": "moves"}
_STORE: dict[str, Any] = {"access": "store", "flow": "moves", "issues_alone": True}
_BY_ELEMENT: dict[str, Any] = {
    "key": "gather",
    "places": _indexed_places,
    "is_indexed": True,
    "fits": _has_an_index_for_each_lane,
}
_LOAD_MODES, _STORE_MODES = ((*_LOADED, "brc", "e2b"),), ((*_STORED, "first"),)

OPERATIONS = (
    Operation("load", "LoadAlign", ">r", _load, 1, _LOAD_MODES, window=_load_window, fits=_unpacks_to_a_lane, **_LOAD),
    Operation("load_pair", "LoadAlign", ">rr", _load_pair, window=_pair_window, **_LOAD),
    Operation("load_mask", "LoadAlign", ">m", _load_mask, 0, (("norm", "us", "ds"),), window=_mask_window, **_LOAD),
    Operation("load_blocks", "LoadAlign", "m>r", _as_fetched, key="by_blocks", places=_block_places, **_LOAD),
    Operation("gather", "Gather", "rm>r", _as_fetched, 2, **_BY_ELEMENT, **_LOAD),
    Operation(
        "gather_blocks",
        "GatherB",
        "rm>r",
        _as_fetched,
        0,
        key="by_blocks",
        places=_indexed_blocks,
        is_indexed=True,
        **_LOAD,
    ),
    Operation("store", "StoreAlign", "rm>", _store, 1, _STORE_MODES, window=_store_window, **_STORE),
    Operation("store_pair", "StoreAlign", "rr>", _store_pair, window=_pair_window, **_STORE),
    Operation("store_mask", "StoreAlign", "m>", _store_mask, 0, (("norm", "pack"),), window=_mask_window, **_STORE),
    Operation("store_part", "StoreUnAlign", "r>", _store_part, 0, window=lambda _: Window(REGISTER_BYTES, 1), **_STORE),
    Operation("store_blocks", "StoreAlign", "rm>", _as_held, key="by_blocks", places=_block_places, **_STORE),
    Operation("scatter", "Scatter", "rrm>", _as_held, 2, **_BY_ELEMENT, **_STORE),
    Operation("barrier", "LocalMemBar", ">", lambda batch: (), 0, (BARRIER_KINDS, BARRIER_KINDS)),
)
