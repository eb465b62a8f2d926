"""Atomics, control calls and types that a chip lacks, and the advice that a refused Cast gets."""

import re

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.frontends import asc, asc2
from npusim.numerics import parse_type
from tests.kernels.helpers import PRODUCTS, failure, gm, in_ub, inside, kinds, launch, lines, loaded

SIX = "int8 int16 int32 float16 bfloat16 float32"
ATOMIC_ADD = {
    "atlas-inference": "int16 float16 float32",
    "atlas-training": "float32",
    "atlas-200i-a2": "int16 int32 float16 float32",
}


def refusal(action, *args, **named):
    """The first finding, or None if the action raises nothing."""
    try:
        action(*args, **named)
    except npusim.ProgramError as error:
        return error.findings[0]
    return None


@asc.jit
def combine(x, y, set_atomic: asc.ConstExpr, dtype: asc.ConstExpr):
    values = loaded(x, x.size)
    set_atomic(dtype)
    asc.data_copy(gm(y), values, x.size)
    asc.set_atomic_none()


@pytest.mark.parametrize("chip", PRODUCTS)
@pytest.mark.parametrize("operation", ["add", "max", "min"])
def test_each_chip_has_its_own_atomic_types(chip, operation, trace):
    listed = ATOMIC_ADD.get(chip, SIX) if operation == "add" or chip not in ATOMIC_ADD else ""
    for name in [*SIX.split(), "uint8", "uint32", "int64"]:
        dtype = parse_type(name)
        x, y = np.ones((2, 32), dtype.numpy)
        text = f"tensor y {name} [32]\nlaunch k\nbuffer b {name} [32]\ncopy y, b, count=32, atomic={operation}\nend"
        found = [
            refusal(launch, combine, x, y, getattr(asc, f"set_atomic_{operation}"), given, chip=chip)
            for given in (dtype, None)
        ]
        found.append(refusal(npusim.run_trace, trace(text), chip=chip))
        assert [each and each.kind for each in found] == [None if name in listed.split() else "unsupported"] * 3, name


def test_the_tile_language_has_the_same_atomics():
    @asc2.jit
    def kernel(x):
        tensor = asc2.global_tensor(x, [64])
        asc2.atomic_max(asc2.copy_in(tensor, [0], [64]), tensor, [0])

    assert "no atomic max" in failure(kernel, np.ones(64, np.float32), chip="atlas-inference").message


def test_the_atomic_type_decides_the_arithmetic():
    x, y = np.full((2, 8), 1.5, np.float32)
    (found,) = launch(combine, x, y, asc.set_atomic_add, asc.int32).findings
    assert found.kind == "type-mismatch" and lines(found)[1] == "set_atomic(dtype)"
    assert (y.view(np.int32) == 2 * x.view(np.int32)).all()

    def corrected(dtype):
        asc.set_atomic_add(asc.int32)
        asc.set_atomic_type(dtype)

    y[:] = x
    assert not launch(combine, x, y, corrected, asc.float32).findings and (y == 3).all()


@pytest.mark.parametrize(
    ("chip", "call", "is_refused"),
    [
        ("atlas-a2", lambda: asc.set_ctrl_spr(48, 48, 0), False),
        *[("atlas-a2", lambda bit=bit: asc.set_ctrl_spr(bit, bit, 0), True) for bit in (6, 50, 53, 59, 60)],
        ("atlas-a3", lambda: asc.set_ctrl_spr(48, 50, 0), True),
        ("ascend-950", lambda: asc.set_ctrl_spr(59, 60, 0), True),
        ("ascend-950", lambda: (asc.set_ctrl_spr(59, 59, 1), asc.set_ctrl_spr(60, 60, 0)), False),
        ("atlas-inference", lambda: asc.set_ctrl_spr(48, 48, 0), True),
        *[(chip, lambda: asc.set_deq_scale(1.0), chip in ("atlas-training", "atlas-200i-a2")) for chip in PRODUCTS],
    ],
)
def test_control_calls_that_the_headers_reject(chip, call, is_refused):
    found = refusal(inside, call, chip=chip)
    assert (found and found.kind) == ("unsupported" if is_refused else None)


@pytest.mark.parametrize("saturates", [False, True])
def test_the_saturation_modes_for_integers_and_float8(saturates):
    def add(dst):
        asc.set_saturation_flag(asc.SaturationMode.INT, saturates)
        asc.adds(dst, dst, 1, 16)

    def narrow(dst, src):
        asc.set_saturation_flag(asc.SaturationMode.FLOAT, True)
        asc.set_saturation_flag(asc.SaturationMode.FLOAT8, saturates)
        asc.cast(dst, src, asc.RoundMode.CAST_RINT, 32)

    sums, bytes_ = np.full(16, 32767, np.int16), np.ones(32, ml_dtypes.float8_e4m3fn)
    in_ub(add, sums, chip="ascend-950")
    in_ub(narrow, bytes_, np.full(32, np.nan, np.float32), chip="ascend-950")
    assert (sums[0], str(bytes_[0])) == ((32767, "0") if saturates else (-32768, "nan"))


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "hifloat8", "float4_e2m1"])
@pytest.mark.parametrize(
    "line",
    [
        'routine b, a, count=64, steps="cvt:{0}:rint"',
        'routine a, a, count=64, steps="emul:{0}:rint cvt:float32:none"',
        'cpu_cast y, x, count=64, steps="cpu:{0}:rint"',
    ],
)
def test_a_routine_cannot_reach_a_type_that_the_chip_lacks(line, dtype, trace):
    tensors = f"tensor x float32 [64]\ntensor y {dtype} [64]\n"
    path = trace(f"{tensors}launch k\nbuffer a float32 [64]\nbuffer b {dtype} [64]\n{line.format(dtype)}\nend")
    assert f"atlas-training has no {dtype}" in refusal(npusim.run_trace, path, chip="atlas-training").message
    assert refusal(npusim.run_trace, path, chip="ascend-950") is None


@pytest.mark.parametrize(
    ("chip", "src", "dst", "mode", "x", "expected"),
    [
        ("atlas-a2", "float16", "float16", "RINT", [-4.5, 2.5, 60000], [-4, 2, 60000]),
        ("atlas-a2", "bfloat16", "bfloat16", "FLOOR", [-4.5, 2.5, 2**100], [-5, 2, 2**100]),
        ("atlas-inference", "float32", "float32", "CEIL", [-4.5, 2.5], [-4, 3]),
        ("atlas-inference", "float16", "float16", "ROUND", [-4.5, 2.5], [-5, 3]),
        ("atlas-a2", "float32", "int8", "RINT", [2.5, 2.5001, -1000], [2, 3, -128]),
        ("ascend-950", "float32", "int8", "FLOOR", [2.9999, -0.0001, 1000], [2, -1, 127]),
        ("atlas-a2", "int8", "float32", "NONE", [-128, 7], [-128, 7]),
        ("atlas-a2", "float16", "bfloat16", "RINT", [257, 259], [256, 260]),
        ("atlas-a2", "float32", "int32", "NONE", [2.5, 3.5], [2, 4]),
        ("atlas-a2", "float16", "float32", "RINT", [2.5], [2.5]),
    ],
)
def test_the_advice_for_a_refused_cast_does_what_was_meant(chip, src, dst, mode, x, expected):
    def through(steps):
        def action(out, values):
            for name, each in steps[:-1]:
                asc.cast(between := asc.LocalTensorAuto(parse_type(name), 64), values, asc.RoundMode[each], 64)
                values = between
            asc.cast(out, values, asc.RoundMode[steps[-1][1]], 64)

        return action

    source, out = np.resize(np.array(x, parse_type(src).numpy), 64), np.zeros(64, parse_type(dst).numpy)
    found = refusal(in_ub, through([(dst, f"CAST_{mode}")]), out, source, chip=chip)
    assert found.kind == "unsupported"
    advised = re.findall(r"to (\w+) with (CAST_\w+)", found.message)
    assert not kinds(in_ub(through(advised), out, source, chip=chip))
    assert out[: len(x)].astype(np.float64).tolist() == expected
