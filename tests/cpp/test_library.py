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
}


@pytest.mark.parametrize("name", CASES)
def test_a_library_call_gives_its_formula(name):
    types, expected = CASES[name]
    source, parameter, target = types.split()
    y = np.zeros(256, target)
    result = kernels_of("library.cpp", "atlas-350")[name][1](X.astype(source), P.astype(parameter), y)
    np.testing.assert_allclose(y, expected.astype(target).ravel(), rtol=1e-6)
    assert result.findings == []
