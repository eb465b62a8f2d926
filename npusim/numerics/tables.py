"""Fast conversions: one `take` from a table that the general routine fills."""

from functools import lru_cache

import numpy as np

from npusim.numerics.formats import Array, DType, float32
from npusim.numerics.rounding import round_codes

BLOCK = 1 << 15  # elements at a time, so that temporaries stay in the processor's cache


class Converter:
    """Converts flat arrays of codes between two real types, in one mode and overflow rule."""

    def __init__(self, src: DType, dst: DType, mode: str, saturate: bool) -> None:
        self._rule = (src, dst, mode, saturate)
        self._src, self._dst = src, dst
        # float32 folds to the destination's mantissa, a rounding bit and a sticky bit for the rest.
        folds = src is float32 and dst.is_float and dst.bits <= 16 and mode != "hybrid"
        self._folded_bits = src.mantissa_bits - dst.mantissa_bits - 2 if folds else 0
        self._entries = 1 << src.bits - self._folded_bits if folds or src.bits <= 16 else 0
        self._table: Array | None = None
        self._converted = 0

    def __call__(self, codes: Array, out: Array | None = None) -> Array:
        out = np.empty(codes.size, self._dst.storage) if out is None else out
        self._converted += codes.size
        # Waiting until a table has paid for itself keeps small conversions instant.
        if self._table is None and 0 < self._entries <= self._converted:
            inputs = np.arange(self._entries, dtype=self._src.storage) << self._folded_bits
            self._table = self._compute(inputs, np.empty(self._entries, out.dtype))
        return self._compute(codes, out) if self._table is None else self._look_up(self._table, codes, out)

    def _compute(self, codes: Array, out: Array) -> Array:
        block = BLOCK // 4  # its temporaries are wider
        for start in range(0, codes.size, block):
            out[start : start + block] = round_codes(codes[start : start + block], *self._rule)
        return out

    def _look_up(self, table: Array, codes: Array, out: Array) -> Array:
        dropped = (1 << self._folded_bits) - 1
        for start in range(0, codes.size, BLOCK):
            index = block = codes[start : start + BLOCK]
            if dropped:
                index = block & dropped
                index += dropped  # carries into the sticky bit if any dropped bit is set
                index |= block
                index >>= self._folded_bits
            table.take(index, out=out[start : start + BLOCK], mode="wrap")
        return out


converter = lru_cache(maxsize=256)(Converter)
