import re
from pathlib import Path

import en_dtypes
import ml_dtypes
import numpy as np
import pytest

from npusim import ProgramError
from npusim.frontends.trace import run_trace

TRACES = Path(__file__).parents[2] / "traces"


def clean_run(name, x, **options):
    run = run_trace(TRACES / f"{name}.trace", inputs={"x": x}, **options)
    assert run.results[0].findings == []
    return {name: tensor.array for name, tensor in run.tensors.items()}


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("name", ["single_buffer", "double_buffer"])
def test_buffered_casts(name):
    x = normal(2**20)
    np.testing.assert_array_equal(clean_run(name, x)["y"], x.astype(np.float16))


def test_double_buffering_overlaps_the_pipes():
    single, double = (
        run_trace(TRACES / f"{name}_buffer.trace", cache="warm", values=False).results[0]
        for name in ("single", "double")
    )
    assert double.cycles < 0.9 * single.cycles


@pytest.mark.parametrize("n", [1, 17, 4097, 100003])
def test_ragged_tail(n):
    x = normal(n)
    np.testing.assert_array_equal(clean_run("ragged_tail", x, parameters={"n": n})["y"], x.astype(ml_dtypes.bfloat16))


def test_masked_strided():
    x = 10 * normal(32, 64)
    np.testing.assert_array_equal(clean_run("masked_strided", x)["y"], np.floor(x[:, :48]))


def test_quantise_int8():
    x = 2 * normal(8192)
    np.testing.assert_array_equal(clean_run("quantise_int8", x)["y"], np.rint(x * np.float32(40)).clip(-128, 127))


def test_float8():
    x = 300 * normal(16384)
    tensors = clean_run("float8_950", x)
    np.testing.assert_array_equal(tensors["e4m3"], x.clip(-448, 448).astype(ml_dtypes.float8_e4m3fn))
    np.testing.assert_array_equal(tensors["hif8"], x.astype(en_dtypes.hifloat8).view(np.uint8))


def test_packed_int4():
    x = normal(4096).astype(np.float16)
    np.testing.assert_array_equal(clean_run("packed_int4", x)["y"].astype(int), np.rint(4 * x).clip(-8, 7))


@pytest.mark.parametrize("path", sorted((TRACES / "broken").glob("*.trace")), ids=lambda path: path.stem)
def test_a_broken_trace_shows_what_it_says(path):
    with pytest.raises(ProgramError) as caught:
        run_trace(path, strict=True)
    assert {finding.kind for finding in caught.value.findings} == set(re.findall(r"# Shows: (\S+)", path.read_text()))
