"""float32 to int32, rounded down, in the tile language. It clips the last tile and places buffers and flags."""

import numpy as np

from npusim.frontends import asc2


@asc2.jit
def floor_to_int(x: asc2.GlobalAddress, y: asc2.GlobalAddress, size: int, tile: asc2.ConstExpr[int]):
    x_gm, y_gm = asc2.global_tensor(x, [size]), asc2.global_tensor(y, [size])
    for i in asc2.range(asc2.block_idx(), asc2.ceildiv(size, tile), asc2.block_num(), unroll_factor=2):
        values = asc2.copy_in(x_gm, [i * tile], [tile])
        floored = asc2.cast(values, asc2.int32, round_mode=asc2.RoundMode.Floor)
        asc2.copy_out(floored, y_gm, [i * tile])


x = np.random.default_rng(0).standard_normal(100_003, np.float32) * 100
y = np.zeros(x.size, np.int32)
result = floor_to_int[8](x, y, x.size, 2048)

np.testing.assert_array_equal(y, np.floor(x).astype(np.int32))
print(f"{x.size:,} elements in {result.time_us:.1f} us")
