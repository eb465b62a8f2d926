"""The C++ forms of library calls, against NumPy on values that their types hold exactly."""

import numpy as np
import pytest

from tests.cpp.helpers import kernels_of

X = np.random.default_rng(0).integers(-20, 20, (8, 32))
P = np.arange(1, 33) / 8
CASES = {  # the types of the input, the parameters and the output, and the result
    "quant_by_channel": ("f2 f2 i1", np.rint(X * P + 1)),
    "quant_counted": ("f2 f2 i1", np.rint(X * P + P)),
    "dequant": ("i4 f4 f2", X * P),
    "dequant_by_one": ("i4 f4 f4", X / 2),
    "anti_quant": ("i1 f2 f2", (X + P) * P),
    "anti_quant_by_one": ("i1 f2 f2", (X + 3) / 2),
    "transpose": ("f2 f2 f2", X.reshape(16, 16).T),
    "rms_norm": ("f4 f4 f4", X / np.sqrt((X * X).mean(axis=1, keepdims=True) + 1e-6) * P),
    "quantize": ("f4 f4 i1", np.rint(X * P[:8, None] + 1)),
    "dequantize": ("i4 f4 f4", X * P),
    "anti_quantize": ("i1 f2 f2", X * P[:8, None]),
    "quant_by_token": ("f4 f4 i1", np.rint(X * P[:8, None] + 1)),
    "dequant_by_token": ("i4 f4 f4", X * P[:8, None]),
    "dequant_counted": ("i4 f4 f4", X * P),
    "rows_times_vector": ("f4 f4 f4", X * P),
    "rows_less_vector": ("f4 f4 f4", X - P),
    "block_sums": ("f4 f4 f4", X.reshape(-1, 8).sum(axis=1)),
    "repeat_sums": ("f4 f4 f4", X.sum(axis=1)),
    "least": ("f4 f4 f4", X.min(keepdims=True)),
    "ceiling": ("f4 f4 f4", np.ceil(X / 4)),
    "rectified": ("f4 f4 f4", np.maximum(X, 0)),
    "tanh_of": ("f4 f4 f4", np.tanh(X)),
    "positive_or_one": ("f4 f4 f4", np.where(X > 0, X, 1)),
    "element_less_each": ("f4 f4 f4", P[3] - X),
    "odd_elements": ("f4 f4 f4", X.ravel()[1::2]),
    "repeated_vector": ("f4 f4 f4", np.tile(P, 8)),
    "copied_rows": ("f4 f4 f4", X[::2]),
    "bits": ("i2 i2 i2", ~(X >> 1) & X),
}


@pytest.mark.parametrize("name", CASES)
def test_a_library_call_gives_its_formula(name):
    types, expected = CASES[name]
    source, parameter, target = types.split()
    y = np.zeros(256, target)
    result = kernels_of("library.cpp", "atlas-350")[name][1](X.astype(source), P.astype(parameter), y)
    np.testing.assert_allclose(y, np.pad(expected.ravel(), (0, 256 - expected.size)).astype(target), rtol=1e-6)
    assert result.findings == []
