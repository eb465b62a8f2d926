"""A quantised tensor: codes, and the scales that give them their values."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from npusim.numerics.arrays import TypedArray
from npusim.numerics.blocks import Blocks
from npusim.numerics.formats import Array, DType, float32
from npusim.numerics.quantising import as_float32
from npusim.numerics.rounding import half_last_step, largest
from npusim.numerics.statistics import Statistics, compare

_CHUNK = 1 << 16  # elements at a time, so that temporaries stay in the processor's cache


@dataclass(frozen=True, eq=False)
class ScaledTensor:
    """An element's value is (code - offset) * scale, over any smoothing factor that it was multiplied by."""

    codes: TypedArray
    blocks: Blocks
    scale: TypedArray
    offset: TypedArray | None = None
    scale_power: int = 1  # -1 where the scale multiplied the input, and -2 where it did so twice
    smooth: Array | None = None  # float32, shaped to broadcast over one batch

    def dequantize(self) -> Array:
        """The values as float32."""
        values = np.empty(math.prod(self.codes.shape), np.float32)
        with np.errstate(all="ignore"):
            for part, chunk, _, _ in self._chunks():
                values[part] = chunk.reshape(-1)
        return values.reshape(self.codes.shape)

    def compared_with(self, original: TypedArray) -> Statistics:
        """An element overflowed if it was clipped: if its scale put it half a step or more past the type's range."""
        inputs, total = original.flat_codes(), Statistics()
        low, high = _unclipped_range(self.codes.dtype)
        with np.errstate(all="ignore"):
            for part, y, step, offset in self._chunks():
                x = as_float32(inputs[part], original.dtype).reshape(y.shape)
                ends = [(end - offset) * step for end in (low, high)]
                clipped = np.count_nonzero(x < np.minimum(*ends)) + np.count_nonzero(x > np.maximum(*ends))
                total += replace(_errors(x.reshape(-1), y.reshape(-1)), overflowed=int(clipped))
        return total

    def _chunks(self) -> Iterator[tuple[slice, Array, Array, Array]]:
        """Some rows at a time: their place among the flat elements, their values, steps and offsets."""
        blocks, codes = self.blocks, self.codes.flat_codes()
        _, down, across = blocks.grid
        steps = _float32(self.scale).reshape(-1, across) ** np.float32(self.scale_power)
        offsets = _float32(self.offset).reshape(-1, across) if self.offset else None
        row_count, chunk_rows = blocks.batches * blocks.rows, max(1, _CHUNK // blocks.columns)
        for first in range(0, row_count, chunk_rows):
            stop = min(first + chunk_rows, row_count)
            batch, row = np.divmod(np.arange(first, stop), blocks.rows)
            block_row = row // blocks.block_rows + (0 if blocks.shared else batch * down)
            part = slice(first * blocks.columns, stop * blocks.columns)
            values = as_float32(codes[part], self.codes.dtype).reshape(-1, blocks.columns)
            step, offset = self._across(steps[block_row]), np.zeros((), np.float32)
            if self.smooth is not None:
                step = step / (self.smooth[row] if len(self.smooth) > 1 else self.smooth)
            if offsets is not None:
                offset = self._across(offsets[block_row])
                values -= offset
            values *= step
            yield part, values, step, offset

    def _across(self, each_block: Array) -> Array:
        if each_block.shape[1] in (1, self.blocks.columns):
            return each_block
        return np.repeat(each_block, self.blocks.block_columns, axis=1)[:, : self.blocks.columns]


def _float32(tensor: TypedArray) -> Array:
    return as_float32(tensor.flat_codes(), tensor.dtype)


def _unclipped_range(dtype: DType) -> tuple[float, float]:
    if dtype.is_integer:
        return dtype.limits[0] - 0.5, dtype.limits[1] + 0.5
    limit = largest(dtype) + half_last_step(dtype)
    return -limit, limit


def _errors(x: Array, y: Array) -> Statistics:
    """In float32 where the squares are within its range, which is several times as fast."""
    error = np.abs(x - y)
    signal, noise = (float(np.einsum("i,i", values, values)) for values in (x, error))
    if not (1e-20 < signal < 1e30 and noise < 1e30):
        return compare(TypedArray(x, float32), TypedArray(y, float32))
    return Statistics(
        x.size,
        became_zero=int(np.count_nonzero((y == 0) & (x != 0))),
        max_error=float(error.max()),
        signal_norm=math.sqrt(signal),
        noise_norm=math.sqrt(noise),
    )
