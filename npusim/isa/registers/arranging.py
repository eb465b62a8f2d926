"""Masks, and the operations that fill, rearrange and reduce registers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.chips import BLOCK_BYTES
from npusim.isa.registers.operation import (
    REGISTER_BYTES,
    Batch,
    Kind,
    Operation,
    as_masks,
    as_registers,
    enabled,
    lanes_of,
    words,
    zeroed,
)
from npusim.numerics import Array, DType, convert_codes, decode, encode_scalar
from npusim.numerics.arithmetic import encode_result, largest_index, smallest_index, tree_reduce
from npusim.numerics.formats import float16

_HALVES = (("low", "high"),)
_REDUCTIONS = (("sum", "max", "min"),)
_HALF = REGISTER_BYTES // 2


def _lane_numbers(batch: Batch) -> Array:
    return np.arange(REGISTER_BYTES // batch.dtype.sizeof())[None, :]


def _first_lanes(batch: Batch) -> Array:
    return as_masks(_lane_numbers(batch) < batch.numbers[:, None].astype(np.int64))


def _every_nth_lane(batch: Batch) -> Array:
    return as_masks(_lane_numbers(batch) % np.maximum(batch.numbers[:, None].astype(np.int64), 1) == 0)


def _bits_as_mask(batch: Batch, registers: Array) -> Array:
    """Each bit of one part of the register, repeated for every byte of a lane."""
    size = batch.dtype.sizeof()
    parts = np.unpackbits(registers, axis=1, bitorder="little").reshape(len(registers), -1, REGISTER_BYTES // size)
    return np.repeat(parts[np.arange(len(parts)), batch.numbers.astype(np.int64) % parts.shape[1]], size, axis=1)


def _mask_as_bits(batch: Batch, masks: Array) -> Array:
    return _front(np.packbits(enabled(masks, batch.dtype.sizeof()), axis=1, bitorder="little"))


def _mask_logic(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda batch, *masks: (function(*[each != 0 for each in masks[:-1]]) & (masks[-1] != 0)).view(np.uint8)


def _front(lanes: Array, start: int = 0) -> Array:
    """These bytes in registers that are otherwise 0."""
    data, registers = as_registers(lanes), np.zeros((len(lanes), REGISTER_BYTES), np.uint8)
    registers[:, start : start + data.shape[1]] = data
    return registers


def _half_start(batch: Batch) -> int:
    return _HALF if batch.kind.modes[0] == "high" else 0


def _pack(batch: Batch, registers: Array) -> Array:
    return _front(lanes_of(registers, batch.kind.types[0].sizeof())[:, ::2], _half_start(batch))


def _unpack(batch: Batch, registers: Array) -> Array:
    wide, narrow = batch.kind.types
    kind = "i" if narrow.kind == "int" else "u"
    half = np.ascontiguousarray(registers[:, _half_start(batch) :][:, :_HALF]).view(f"{kind}{narrow.sizeof()}")
    return as_registers(half.astype(f"{kind}{wide.sizeof()}"))


def _doubles(kind: Kind) -> bool:
    return kind.types[0].sizeof() == 2 * kind.types[1].sizeof()


def _select(batch: Batch, chosen: Array, others: Array, masks: Array) -> Array:
    size = batch.dtype.sizeof()
    return as_registers(np.where(enabled(masks, size), lanes_of(chosen, size), lanes_of(others, size)))


def _duplicate(batch: Batch, masks: Array) -> Array:
    return zeroed(batch.scalars(batch.dtype), enabled(masks, batch.dtype.sizeof()))


def _duplicate_lane(batch: Batch, registers: Array, masks: Array) -> Array:
    lanes = lanes_of(registers, batch.dtype.sizeof())
    return zeroed(np.broadcast_to(lanes[:, :1], lanes.shape), enabled(masks, batch.dtype.sizeof()))


def _arange(batch: Batch) -> Array:
    dtype, steps = batch.dtype, _lane_numbers(batch)[:, :: -1 if batch.kind.modes[0] == "down" else 1]
    starts = decode(batch.numbers.astype(dtype.storage), dtype)[:, None]
    return as_registers(encode_result((starts + steps).ravel(), dtype).reshape(len(starts), -1))


def _interleave(batch: Batch, first: Array, second: Array) -> tuple[Array, Array]:
    size = batch.dtype.sizeof()
    both = as_registers(np.stack([lanes_of(first, size), lanes_of(second, size)], axis=2).reshape(len(first), -1))
    return both[:, :REGISTER_BYTES], both[:, REGISTER_BYTES:]


def _deinterleave(batch: Batch, first: Array, second: Array) -> tuple[Array, Array]:
    both = lanes_of(np.hstack([first, second]), batch.dtype.sizeof())
    return as_registers(both[:, 0::2]), as_registers(both[:, 1::2])


def _gather_lanes(batch: Batch, registers: Array, indices: Array) -> Array:
    lanes, chosen = (lanes_of(each, batch.dtype.sizeof()) for each in (registers, indices))
    return as_registers(np.take_along_axis(lanes, chosen.astype(np.int64) % lanes.shape[1], axis=1))


def _squeeze(batch: Batch, registers: Array, masks: Array) -> Array:
    size = batch.dtype.sizeof()
    order = np.argsort(~enabled(masks, size), axis=1, kind="stable")
    kept = lanes_of(zeroed(lanes_of(registers, size), enabled(masks, size)), size)
    return as_registers(np.take_along_axis(kept, order, axis=1))


def _unsqueeze(batch: Batch, masks: Array) -> Array:
    lanes = enabled(masks, batch.dtype.sizeof())
    return as_registers((np.cumsum(lanes, axis=1) - lanes).astype(words(batch.dtype.sizeof())))


def _neutral(reduction: str, dtype: DType) -> Array:
    least, most = dtype.limits if dtype.is_integer else (-np.inf, np.inf)
    return encode_scalar({"sum": 0, "max": least, "min": most}[reduction], dtype)


def _reduced(batch: Batch, registers: Array, masks: Array, group: int) -> tuple[Array, Array]:
    """The result for each `group` of lanes, and the lanes that went into them."""
    (dst, src), reduction = batch.kind.types, batch.kind.modes[0]
    lanes = np.where(enabled(masks, src.sizeof()), lanes_of(registers, src.sizeof()), _neutral(reduction, src))
    codes = lanes.ravel() if dst is src else convert_codes(lanes.ravel(), src, dst)
    saturate = batch.control.floats and dst is float16
    results = tree_reduce("add" if reduction == "sum" else reduction, dst, codes.reshape(-1, group, 1), saturate)
    return results.reshape(len(lanes), -1), lanes


def _reduce(batch: Batch, registers: Array, masks: Array) -> Array:
    """An extreme has its lowest index beside it."""
    results, lanes = _reduced(batch, registers, masks, REGISTER_BYTES // batch.dtype.sizeof())
    if batch.kind.modes[0] == "sum":
        return _front(results)
    index_of = largest_index if batch.kind.modes[0] == "max" else smallest_index
    indices = np.array([index_of(row, batch.dtype) for row in lanes], results.dtype)
    return _front(np.column_stack([results, indices]))


def _reduce_blocks(batch: Batch, registers: Array, masks: Array) -> Array:
    return _front(_reduced(batch, registers, masks, BLOCK_BYTES // batch.dtype.sizeof())[0])


def _reduce_pairs(batch: Batch, registers: Array, masks: Array) -> Array:
    return _front(_reduced(batch, registers, masks, 2)[0])


_MOVES: dict[str, Any] = {"flow": "moves", "issues_alone": True}
_REDUCES: dict[str, Any] = {"is_gated": True, "issues_alone": True}

OPERATIONS = (
    Operation("mask_first", "UpdateMask", ">m", _first_lanes),
    Operation("mask_every", "CreateMask", ">m", _every_nth_lane),
    Operation("mask_of_bits", "MaskGenWithRegTensor", "r>m", _bits_as_mask, key="mask_of_bits", issues_alone=True),
    Operation("bits_of_mask", "StoreUnAlign", "m>r", _mask_as_bits),
    Operation("mask_not", "Not", "mm>m", _mask_logic(np.logical_not), 0, flow="lanes"),
    Operation("mask_and", "And", "mmm>m", _mask_logic(np.logical_and), 0, flow="lanes"),
    Operation("mask_or", "Or", "mmm>m", _mask_logic(np.logical_or), 0, flow="lanes"),
    Operation("mask_xor", "Xor", "mmm>m", _mask_logic(np.logical_xor), 0, flow="lanes"),
    Operation("mask_select", "Select", "mmm>m", _select, flow="lanes"),
    Operation("mask_pack", "Pack", "m>m", _pack, 2, _HALVES, **_MOVES),
    Operation("mask_unpack", "UnPack", "m>m", _unpack, 2, _HALVES, fits=_doubles, **_MOVES),
    Operation("mask_interleave", "Interleave", "mm>mm", _interleave, **_MOVES),
    Operation("mask_deinterleave", "DeInterleave", "mm>mm", _deinterleave, **_MOVES),
    Operation("select", "Select", "rrm>r", _select, flow="moves"),
    Operation("duplicate", "Duplicate", "m>r", _duplicate),
    Operation("duplicate_lane", "Duplicate", "rm>r", _duplicate_lane, flow="moves"),
    Operation("arange", "Arange", ">r", _arange, choices=(("up", "down"),), key="arange"),
    Operation("pack", "Pack", "r>r", _pack, 2, _HALVES, "pack", **_MOVES),
    Operation("unpack", "UnPack", "r>r", _unpack, 2, _HALVES, "unpack", **_MOVES),
    Operation("interleave", "Interleave", "rr>rr", _interleave, **_MOVES),
    Operation("deinterleave", "DeInterleave", "rr>rr", _deinterleave, **_MOVES),
    Operation("gather_lanes", "Gather", "rr>r", _gather_lanes, key="gather_lanes", issues_alone=True),
    Operation("squeeze", "Squeeze", "rm>r", _squeeze, key="squeeze", **_MOVES),
    Operation("unsqueeze", "Unsqueeze", "m>r", _unsqueeze, key="unsqueeze", issues_alone=True),
    Operation("reduce", "Reduce", "rm>r", _reduce, 2, _REDUCTIONS, "reduce", **_REDUCES),
    Operation("reduce_blocks", "ReduceDataBlock", "rm>r", _reduce_blocks, 2, _REDUCTIONS, "reduce_blocks", **_REDUCES),
    Operation("reduce_pairs", "PairReduceElem", "rm>r", _reduce_pairs, 2, (("sum",),), "reduce_pairs", **_REDUCES),
)
