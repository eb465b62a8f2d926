"""RMS norm of float16 rows. The squares overflow float16, so each row is widened to float32 first."""

import numpy as np

from npusim.frontends import asc2


@asc2.jit
def rms_norm(x, gamma, y, rows: int, columns: asc2.ConstExpr[int], epsilon: float):
    x_gm, y_gm = asc2.global_tensor(x, [rows, columns]), asc2.global_tensor(y, [rows, columns])
    weights = asc2.copy_in(asc2.global_tensor(gamma, [columns]), [0], [columns]).to(asc2.float32)
    for row in asc2.range(asc2.block_idx(), rows, asc2.block_num(), unroll_factor=2):
        wide = asc2.copy_in(x_gm, [row, 0], [1, columns]).to(asc2.float32)
        mean_square = asc2.reduce_sum(wide * wide) / columns
        normalised = wide * (1.0 / asc2.sqrt(mean_square + epsilon)) * weights
        asc2.copy_out(normalised.to(asc2.float16), y_gm, [row, 0])


random = np.random.default_rng(0)
x = (random.standard_normal((30, 1024)) * 300).astype(np.float16)
gamma = random.uniform(0.5, 1.5, 1024).astype(np.float16)
y = np.zeros_like(x)
result = rms_norm[8](x, gamma, y, *x.shape, 1e-6)

exact = x.astype(np.float64)
expected = exact / np.sqrt((exact**2).mean(axis=1, keepdims=True) + 1e-6) * gamma
np.testing.assert_allclose(y, expected, rtol=2**-10, atol=2**-24)
print(f"{len(x)} rows in {result.time_us:.1f} us")
