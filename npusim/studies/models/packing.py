"""How checkpoint formats pack narrow elements along the last axis, the first in the lowest bits."""

import numpy as np

from npusim.numerics import Array, DType, TypedArray, ceil_div, pack, unpack
from npusim.numerics.formats import int32, uint8


def packed_shape(shape: tuple[int, ...], dtype: DType, word: DType) -> tuple[int, ...]:
    return *shape[:-1], ceil_div(shape[-1] * dtype.bits, word.bits)


def packed(tensor: TypedArray, word: DType) -> TypedArray:
    """In bytes, or in int32 words, which hold integers with half their range added."""
    dtype, shape = tensor.dtype, packed_shape(tensor.shape, tensor.dtype, word)
    rows = _rebiased(tensor.flat_codes(), dtype, word).reshape(-1, tensor.shape[-1])
    if padding := shape[-1] * word.bits // dtype.bits - tensor.shape[-1]:
        rows = np.pad(rows, ((0, 0), (0, padding)))
    return TypedArray.from_bytes(pack(rows.reshape(-1), dtype), word, shape)


def unpacked(words: TypedArray, dtype: DType, shape: tuple[int, ...]) -> TypedArray:
    data = words.to_bytes()
    rows = unpack(data, dtype, data.size * uint8.bits // dtype.bits).reshape(*shape[:-1], -1)
    return TypedArray.from_codes(_rebiased(rows[..., : shape[-1]], dtype, words.dtype), dtype, shape)


def _rebiased(codes: Array, dtype: DType, word: DType) -> Array:
    return codes ^ (1 << dtype.bits - 1) if word is int32 else codes


def transposed(tensor: TypedArray) -> TypedArray:
    codes = np.ascontiguousarray(tensor.flat_codes().reshape(tensor.shape).T)
    return TypedArray.from_codes(codes, tensor.dtype, codes.shape)
