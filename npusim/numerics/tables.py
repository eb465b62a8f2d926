"""Fast conversions: one `take` from a table that the general routine fills."""

from functools import lru_cache

import numpy as np

from npusim.numerics.fast_paths import find_fast_path
from npusim.numerics.formats import Array, DType, float32
from npusim.numerics.rounding import round_codes

BLOCK = 1 << 16  # elements at a time, so that temporaries stay in the processor's cache
_CALL_COST = 4096  # a call of the general routine costs as much as this many elements, however few it converts


class Converter:
    """Converts flat arrays of codes between two real types, in one mode and overflow rule."""

    def __init__(self, src: DType, dst: DType, mode: str, saturate: bool) -> None:
        self._rule = (src, dst, mode, saturate)
        self._src, self._dst = src, dst
        self._fast_path = find_fast_path(*self._rule, self._from_float32)
        # float32 folds to the destination's mantissa, a rounding bit and a sticky bit for the rest.
        folds = src is float32 and dst.is_float and dst.bits <= 16 and mode != "hybrid" and not dst.is_scale
        self._folded_bits = src.mantissa_bits - dst.mantissa_bits - 2 if folds else 0
        self._entries = 1 << src.bits - self._folded_bits if folds or src.bits <= 16 else 0
        # NumPy would wrap a Python integer afresh in every call, which shows on small tiles.
        self._dropped, self._shift = (np.array(n, np.uint32) for n in (2**self._folded_bits - 1, self._folded_bits))
        self._table: Array | None = None
        self._converted = 0

    def __call__(self, codes: Array, out: Array | None = None) -> Array:
        if out is None:
            out = np.empty(codes.size, self._dst.storage)
        elif np.may_share_memory(codes, out):  # a cast in place: a fast path may write, then give up
            codes = codes.copy()
        if codes.size > BLOCK:
            for start in range(0, codes.size, BLOCK):
                self(codes[start : start + BLOCK], out[start : start + BLOCK])
        elif codes.size and not (self._fast_path and self._fast_path(codes, out)):
            self._convert(codes, out)
        return out

    def _from_float32(self, codes: Array, out: Array) -> Array:
        return converter(float32, *self._rule[1:])(codes, out)

    def _convert(self, codes: Array, out: Array) -> None:
        self._converted += max(codes.size, _CALL_COST)
        # Waiting until a table has paid for itself keeps small conversions instant.
        if self._table is None and 0 < self._entries <= self._converted:
            inputs = np.arange(self._entries, dtype=self._src.storage) << self._folded_bits
            self._table = self._compute(inputs, np.empty(self._entries, out.dtype))
        if self._table is None:
            self._compute(codes, out)
        else:
            self._table.take(self._index(codes), out=out, mode="wrap")

    def _compute(self, codes: Array, out: Array) -> Array:
        block = 1 << 13  # its temporaries are wider, and many
        for start in range(0, codes.size, block):
            out[start : start + block] = round_codes(codes[start : start + block], *self._rule)
        return out

    def _index(self, codes: Array) -> Array:
        if not self._folded_bits:
            return codes
        index = codes & self._dropped
        index += self._dropped  # carries into the sticky bit if any dropped bit is set
        index |= codes
        index >>= self._shift
        return index


converter = lru_cache(maxsize=256)(Converter)
