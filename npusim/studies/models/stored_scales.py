"""Recognises quantised weights in a checkpoint by the tensors beside them, and dequantises them.

It reads compressed-tensors, the Ascend format and DeepSeek-style blocks. Scales in any other layout are refused, since
a cast that ignored them would give wrong weights.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from npusim.errors import FileError
from npusim.files import Entry
from npusim.numerics import DType, TypedArray, ceil_div, convert
from npusim.numerics.blocks import Blocks
from npusim.numerics.formats import float4_e2m1, float8_e8m0fnu, float32, int4, int8, int32, int64, uint8
from npusim.numerics.scaled import ScaledTensor
from npusim.studies.models.packing import packed_shape, transposed, unpacked

_PACKED = "_packed"
_PRODUCT = "deq_scale"  # the weight's scale times the input's
_STATIC_PARTS = (_PRODUCT, "input_scale", "input_offset", "quant_bias")
_SCALE_LIKE = re.compile(r"scale|absmax|^SCB$|g_idx")
_OF_ACTIVATIONS = re.compile(r"(input|output|activation|[qkv]|kv)_\w*|scale_input")
_MX_BLOCK, _USUAL_BLOCK = 32, 128


@dataclass(frozen=True)
class StoredScales:
    name: str  # of the weight, once it is dequantised
    codes: str
    scale: str
    offset: str | None
    parts: tuple[str, ...]  # every stored tensor that belongs to it
    dtype: DType
    shape: tuple[int, ...]
    blocks: Blocks
    input_scale: str | None  # a factor of the stored scale, in the Ascend format's static W8A8
    is_transposed: bool  # it is packed as [out, in], but the model holds it as [in, out]

    @property
    def original_shape(self) -> tuple[int, ...]:
        return self.shape[::-1] if self.is_transposed else self.shape

    def dequantised(self, stored: Mapping[str, TypedArray]) -> TypedArray:
        codes, scale = stored[self.codes], stored[self.scale]
        if codes.dtype is not self.dtype:
            codes = unpacked(codes, self.dtype, self.shape)
        if scale.dtype is uint8:
            scale = TypedArray.from_codes(scale.flat_codes(), float8_e8m0fnu, scale.shape)
        if self.input_scale:
            scale = _weight_scale(scale, stored[self.input_scale])
        offset = stored[self.offset] if self.offset else None
        if offset and offset.shape != scale.shape and offset.dtype is int32:  # packed down the columns
            offset = transposed(unpacked(transposed(offset), self.dtype, scale.shape[::-1]))
        values = TypedArray(ScaledTensor(codes, self.blocks, scale, offset).dequantize(), float32)
        return transposed(values) if self.is_transposed else values


def _weight_scale(product: TypedArray, input_scale: TypedArray) -> TypedArray:
    """An int64 holds the bits of a float32."""
    if product.dtype is int64:
        product = TypedArray(product.array.astype(np.uint32).view(np.float32), float32)
    with np.errstate(all="ignore"):
        return TypedArray(convert(product, float32) / convert(input_scale, float32).reshape(()), float32)


def scale_names(stored: str) -> list[str]:
    name = stored.removesuffix(_PACKED)
    names = [f"{name}_scale", f"{name}_scale_inv"]
    if name.endswith("weight"):
        names += [name.removesuffix("weight") + ending for ending in ("scale", "scale_weight", _PRODUCT)]
    return names


def find_stored_scales(
    entries: Mapping[str, Entry],
    read: Callable[[str], TypedArray],
    descriptions: Callable[[], list[object]],
    transposed_names: set[str],
) -> dict[str, StoredScales]:
    """By the name of the stored codes. `descriptions` gives the JSON that may state the sizes of blocks."""
    stated_sizes = cache(lambda: list(_block_sizes(descriptions())))
    found = {}
    for entry in filter(_holds_codes, entries.values()):
        if scale := next((name for name in scale_names(entry.name) if name in entries), None):
            is_transposed = entry.name.removesuffix(_PACKED) in transposed_names
            found[entry.name] = _describe(entry, entries[scale], entries, read, stated_sizes(), is_transposed)
    _refuse_unread_scales(entries, {part for scales in found.values() for part in scales.parts})
    return found


def _holds_codes(entry: Entry) -> bool:
    if entry.dtype is int32:
        return entry.name.endswith((_PACKED, "qweight"))
    return entry.dtype.bits <= 8 and entry.dtype.kind != "bool" and not entry.dtype.is_scale and not entry.foreign


def _may_hold_codes(entry: Entry) -> bool:
    """In any tool's layout. A matrix of int64 holds positions."""
    return _holds_codes(entry) or (entry.dtype.is_integer and entry.dtype.bits < 64 and len(entry.shape) >= 2)


def _describe(
    codes: Entry,
    scale: Entry,
    entries: Mapping[str, Entry],
    read: Callable[[str], TypedArray],
    stated_sizes: list[tuple[int, int]],
    is_transposed: bool,
) -> StoredScales:
    name = codes.name.removesuffix(_PACKED)
    offset = next((each for each in (f"{name}_zero_point", f"{name}_offset") if each in entries), None)
    shape_name = f"{name}_shape" if f"{name}_shape" in entries else None
    is_mx = scale.dtype in (uint8, float8_e8m0fnu)
    stated_shape = tuple(read(shape_name).array.reshape(-1).tolist()) if shape_name else None
    dtype, shape = _unpacked_form(codes, is_mx, stated_shape)
    sizes = [(1, _MX_BLOCK), *stated_sizes] if is_mx else stated_sizes
    if is_transposed and dtype is codes.dtype:  # it lies as the model holds it, with its blocks turned
        sizes, is_transposed = [size[::-1] for size in sizes], False
    blocks = _blocks(shape or (1,), scale, sizes)
    if blocks is None or scale.foreign:
        raise _unreadable(codes.name, f"has the shape {shape}, which its scales of the shape {scale.shape} do not fit")
    if offset and entries[offset].size != scale.size:
        is_packed = entries[offset].dtype is int32 and len(scale.shape) == 2
        if not is_packed or packed_shape(scale.shape[::-1], dtype, int32) != entries[offset].shape[::-1]:
            raise _unreadable(codes.name, "has offsets of another shape than its scales")
    parts = [part for part in (codes.name, scale.name, offset, shape_name) if part]
    layer, input_scale = name.removesuffix("weight"), None
    if layer + _PRODUCT in entries:
        parts += [layer + leaf for leaf in _STATIC_PARTS if layer + leaf in entries]
    if scale.name == layer + _PRODUCT:
        input_scale = f"{layer}input_scale"
        if input_scale not in entries or entries[input_scale].size != 1:
            raise _unreadable(codes.name, f"has a {_PRODUCT}, but no single input_scale to divide that by")
    return StoredScales(
        name, codes.name, scale.name, offset, tuple(parts), dtype, shape, blocks, input_scale, is_transposed
    )


def _unpacked_form(codes: Entry, is_mx: bool, stated_shape: tuple[int, ...] | None) -> tuple[DType, tuple[int, ...]]:
    """The type and the shape of the elements that a stored tensor holds."""
    *outer, length = codes.shape or (1,)
    if codes.dtype is int32:
        shape = (*outer, 8 * length) if stated_shape is None else stated_shape
        is_shape = shape and all(isinstance(each, int) for each in shape)
        for dtype in (int4, int8):
            if is_shape and packed_shape(shape, dtype, int32) == codes.shape:
                return dtype, shape
        raise _unreadable(codes.name, "is not packed in four or eight bits")
    if (codes.dtype in (uint8, int8) and is_mx) or codes.name.endswith(_PACKED):
        return float4_e2m1, (*outer, 2 * length)
    return codes.dtype, codes.shape


def _blocks(shape: tuple[int, ...], scale: Entry, stated_sizes: list[tuple[int, int]]) -> Blocks | None:
    """The size that the model states if it fits; or else the usual one of its format; or else one that divides."""
    if 0 in shape or not scale.size:
        return None
    batches, rows, columns = math.prod(shape[:-2]), math.prod(shape[-2:-1]), shape[-1]
    if scale.size == 1:
        return Blocks(1, batches * rows, columns, batches * rows, columns)
    grid = (*scale.shape, 1) if len(scale.shape) < len(shape) else scale.shape
    down, across = math.prod(grid[-2:-1]), grid[-1]
    if math.prod(grid[:-2]) != batches:
        return None
    sizes = list(stated_sizes)
    if down < rows or scale.name.endswith("_inv"):
        sizes.append((_USUAL_BLOCK, _USUAL_BLOCK))
    sizes += [(max(1, rows // down), max(1, columns // across)), (1, _USUAL_BLOCK)]
    for block_rows, block_columns in sizes:
        if (ceil_div(rows, block_rows), ceil_div(columns, block_columns)) == (down, across):
            return Blocks(batches, rows, columns, min(rows, block_rows), min(columns, block_columns))
    return None


def _block_sizes(document: object) -> Iterator[tuple[int, int]]:
    if isinstance(document, list):
        for each in document:
            yield from _block_sizes(each)
    for key, value in document.items() if isinstance(document, dict) else ():
        size = [1, value] if key == "group_size" else value
        if key in ("group_size", "block_structure", "weight_block_size"):
            if isinstance(size, list) and len(size) == 2 and all(isinstance(n, int) and n > 0 for n in size):
                yield size[0], size[1]
        elif key != "input_activations":
            yield from _block_sizes(value)


def _refuse_unread_scales(entries: Mapping[str, Entry], understood: set[str]) -> None:
    coded = {entry.name.rpartition(".")[0]: entry.name for entry in entries.values() if _may_hold_codes(entry)}
    for name in sorted(entries.keys() - understood):
        layer, _, leaf = name.rpartition(".")
        codes = coded.get(layer) or coded.get(layer.removesuffix(".weight"))
        if layer and codes and _SCALE_LIKE.search(leaf) and not _OF_ACTIVATIONS.fullmatch(leaf):
            raise _unreadable(codes, f"goes with {name!r}")


def _unreadable(name: str, why: str) -> FileError:
    return FileError(
        f"The quantised tensor {name!r} {why}. npusim does not read that layout, and would lose the scales. "
        "Dequantise the model with the tool that wrote it, or use the original model."
    )
