"""The stock operator, as `tensor.to(torch.float16)` runs it, and the Cast instruction in another mode."""

import numpy as np

import npusim

x = np.random.default_rng(0).standard_normal((256, 1024), np.float32) * 100

half = npusim.cast(x, "float16")
np.testing.assert_array_equal(half.output, x.astype(np.float16))
print(f"float16: {' '.join(half.chain)}, {half.time_us:.1f} us")

floored = npusim.cast(x, "int32", mode="floor")
np.testing.assert_array_equal(floored.output, np.floor(x).astype(np.int32))
print(f"int32: {' '.join(floored.chain)}, {floored.time_us:.1f} us")
