"""Ln, against the standard library's logarithm and the manual's special cases."""

import math

import numpy as np
import pytest

from npusim.frontends import asc
from npusim.frontends.trace import run_trace, write_trace
from tests.kernels.helpers import PRODUCTS, failure, in_ub, instructions, loaded


def ln(values, chip="atlas-a2", dtype=np.float32):
    x = np.resize(np.array(values, dtype), 128)
    y = np.zeros_like(x)
    in_ub(lambda dst, src: asc.ln(dst, src, count=128), y, x, chip=chip)
    return y[: len(values)]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("chip", PRODUCTS)
def test_it_rounds_the_logarithm_once(chip, dtype):
    x = np.random.default_rng(0).uniform(0.001, 1000, 128).astype(dtype)
    assert ln(x, chip, dtype).tolist() == [dtype(math.log(value)) for value in x.tolist()]


def test_special_values():
    np.testing.assert_array_equal(ln([0.0, -0.0, -1, np.inf, 1]), [-np.inf, -np.inf, np.nan, np.inf, 0])


def test_only_950_takes_a_subnormal_for_zero():
    assert ln([2.0**-140])[0] == np.float32(-140 * math.log(2))
    assert ln([2.0**-140, 2.0**-126], "ascend-950").tolist() == [-np.inf, np.float32(-126 * math.log(2))]


@pytest.mark.parametrize(("dtype", "cycles"), [(np.float32, 22 + 64 * 2), (np.float16, 22 + 32 * 4)])
def test_it_takes_the_documented_cycles(dtype, cycles):
    result = in_ub(lambda dst, src: asc.ln(dst, src, 4096), np.zeros(4096, dtype), np.ones(4096, dtype))
    assert [each.cycles(result.chip) for each in instructions(result) if each.name == "ln"] == [cycles]


def test_integers_are_refused():
    kernel = asc.jit(lambda x: asc.ln(loaded(x, 64), loaded(x, 64), 64))
    assert "takes float16, float32, but not int32" in failure(kernel, np.ones(64, np.int32)).message


def test_the_mask_form_in_a_trace(tmp_path):
    path = tmp_path / "ln.trace"
    path.write_text(
        """npusim-trace 1
        tensor x float32 [128]
        launch k
            buffer a float32 [128]
            copy a, x, count=128
            barrier ALL
            ln a, a, mask=2, repeats=2
            barrier ALL
            copy x, a, count=128
        end"""
    )
    x = np.ones(128, np.float32)
    first = run_trace(path, inputs={"x": x})
    write_trace(first.results, path)
    for run in (first, run_trace(path, inputs={"x": x})):
        assert np.flatnonzero(run.tensors["x"].array == 0).tolist() == [0, 1, 64, 65]
