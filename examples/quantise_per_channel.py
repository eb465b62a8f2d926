"""Symmetric int8 quantisation of a weight matrix, with one scale for each row."""

import numpy as np

from npusim.frontends import asc2

ROWS = 8  # of a tile


@asc2.jit
def quantise(weights, codes, scales, rows: int, columns: asc2.ConstExpr[int]):
    weights_gm, codes_gm = asc2.global_tensor(weights, [rows, columns]), asc2.global_tensor(codes, [rows, columns])
    scales_gm = asc2.global_tensor(scales, [rows])
    for row in asc2.range(asc2.block_idx() * ROWS, rows, asc2.block_num() * ROWS, unroll_factor=2):
        tile = asc2.copy_in(weights_gm, [row, 0], [ROWS, columns])
        scale = asc2.maximum(asc2.reduce_max(asc2.abs(tile), 1) / 127.0, 1e-12)
        # No instruction goes from float32 to int8. Rounding to odd on the way makes two steps round as one.
        scaled = (tile / scale.expand_dims(1)).to(asc2.float16, asc2.RoundMode.Odd)
        asc2.copy_out(scaled.to(asc2.int8, asc2.RoundMode.Rint), codes_gm, [row, 0])
        asc2.copy_out(scale, scales_gm, [row])


weights = np.random.default_rng(0).standard_normal((100, 256), np.float32)
codes, scales = np.zeros(weights.shape, np.int8), np.zeros(len(weights), np.float32)
result = quantise[4](weights, codes, scales, *weights.shape)

np.testing.assert_array_equal(scales, np.abs(weights).max(axis=1) / np.float32(127))
np.testing.assert_array_equal(codes, np.rint(weights / scales[:, None]))
print(f"Largest error {np.abs(codes * scales[:, None] - weights).max():.4f}, in {result.time_us:.1f} us")
