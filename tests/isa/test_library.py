"""Library calls against their documented steps in NumPy, and against the functions that they stand for."""

import math

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.frontends import asc
from npusim.frontends.asc import adv
from tests.isa.oracles import SIZE, numbers, run, tree_sum
from tests.kernels.helpers import assert_replays, instructions, kinds

F16, F32, BF16, I8 = np.float16, np.float32, ml_dtypes.bfloat16, np.int8
A950 = "ascend-950"


def to_int8(x):
    return np.clip(np.rint(x), -128, 127)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def slope_of_lgamma(x):
    return (math.lgamma(x + 1e-6) - math.lgamma(x - 1e-6)) / 2e-6


# The call, its domain, the function, and the error that its steps leave in float32.
FUNCTIONS = [
    ("round", -9, 9, np.rint, 0),
    ("floor", -9, 9, np.floor, 0),
    ("ceil", -9, 9, np.ceil, 0),
    ("trunc", -9, 9, np.trunc, 0),
    ("frac", -9, 9, lambda x: np.modf(x)[0], 0),
    ("sign", -9, 9, np.sign, 0),
    ("log", 0.1, 9, np.log, 3e-7),
    ("log2", 0.1, 9, np.log2, 5e-7),
    ("log10", 0.1, 9, np.log10, 3e-7),
    ("sigmoid", -9, 9, sigmoid, 2e-7),
    ("silu", -9, 9, lambda x: x * sigmoid(x), 2e-6),
    ("tanh", -12, 12, np.tanh, 3e-7),
    ("erf", -5, 5, np.vectorize(math.erf), 1e-6),
    ("gelu", -5, 5, lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))), 2e-6),
    ("faster_gelu", -5, 5, lambda x: x * sigmoid(1.702 * x), 2e-6),
    ("faster_gelu_v2", -5, 5, np.vectorize(lambda x: x / 2 * (1 + math.erf(x / math.sqrt(2)))), 0.08),
    *((name, -1, 1, np.vectorize(getattr(math, name)), 3e-7) for name in ["sin", "cos", "tan", "sinh", "cosh", "erfc"]),
    *(
        (name, -0.9, 0.9, np.vectorize(getattr(math, name)), 3e-7)
        for name in ["asin", "acos", "atan", "asinh", "atanh"]
    ),
    ("acosh", 1, 9, np.vectorize(math.acosh), 3e-7),
    ("lgamma", 0.1, 4, np.vectorize(math.lgamma), 3e-7),
    ("digamma", -0.9, -0.1, np.vectorize(slope_of_lgamma), 1e-6),
]


@pytest.mark.parametrize(("name", "low", "high", "function", "error"), FUNCTIONS, ids=[case[0] for case in FUNCTIONS])
def test_a_function(name, low, high, function, error):
    y, x = np.zeros(SIZE, F32), numbers(F32, low, high)
    assert not run(lambda y, x: getattr(adv, name)(y, x), y, x).findings
    assert abs(y - function(x.astype(float))).max() <= error


def test_sigmoid_rounds_at_each_step_on_a2_and_once_on_950():
    x = numbers(F16)
    for chip, working in (("atlas-a2", F16), (A950, F32)):
        y = np.zeros_like(x)
        run(adv.sigmoid, y, x, chip=chip)
        assert y.tolist() == (1 / (np.exp(-x.astype(float)).astype(working) + 1)).astype(F16).tolist()


def test_calls_with_more_operands():
    def action(gated, power, root, xor, clamped, a, b):
        adv.swiglu(gated, a, b, 2.0)
        adv.power(power, a, b)
        adv.power(root, a, 0.5)
        adv.xor(*(each.reinterpret_cast(asc.int16) for each in (xor, a, b)))
        adv.clamp_max(clamped, b, 1.0)

    gated, power, root, xor, clamped, a, b = arrays = [numbers(F32, 0.1, 3) for _ in range(7)]
    run(action, *arrays)
    np.testing.assert_allclose([gated, power, root], [a * b * sigmoid(2 * b), a**b, a**0.5], rtol=1e-6)
    assert (xor.view(np.int32) == a.view(np.int32) ^ b.view(np.int32)).all() and (clamped == np.minimum(b, 1)).all()


def test_quant_works_in_float16_whatever_its_source(tmp_path):
    y, x = np.zeros(SIZE, I8), numbers(F32, -900, 900)
    result = run(lambda y, x: adv.quant(y, x, 0.17, 0.9), y, x)
    assert y.tolist() == to_int8(x.astype(F16) * F16(0.17) + F16(0.9)).tolist() != to_int8(x * 0.17 + 0.9).tolist()
    target, source = (tensor.name for tensor in result.program.tensors)
    assert_replays(result, {source: x}, {target: y}, tmp_path)


def test_a_small_scratch_buffer_costs_start_ups():
    def cycles(nbytes):
        def action(y, x):
            adv.quant(y, x, 2.0, 0.0, temp_buffer=asc.LocalTensorAuto(asc.uint8, nbytes))

        result = run(action, np.zeros(SIZE, I8), numbers(F32))
        (call,) = (each for each in instructions(result) if each.name == "quant")
        return call.cycles(result.chip)

    chip = npusim.load_chip("atlas-a2")
    assert cycles(512) - cycles(2048) == pytest.approx(
        3 * (2 * chip.vector_startup_cycles + 2 * chip.cast_startup_cycles)
    )


def test_quant_by_channel():
    y, x, scales, offsets = (
        np.zeros((16, 64), I8),
        numbers(F16).reshape(16, 64),
        *numbers(F16, -9, 9, 128).reshape(2, 64),
    )
    run(adv.quant, y, x, scales.copy(), offsets.copy())
    assert y.tolist() == to_int8(x * scales + offsets).tolist()


@pytest.mark.parametrize("group", [(0, 0), (0, 1), (1, 0), (1, 32), (8, 1)])
def test_quantize_and_back_by_group(group):
    down, across = group[0] or 16, group[1] or 64
    scales = numbers(F32, 5, 30)
    each = np.kron(scales[: SIZE // down // across].reshape(16 // down, -1), np.ones((down, across), F32))

    def action(q, back, x, scales):
        adv.quantize(q, x, scales, 1.0, (16, 64), group, asc.RoundMode.CAST_FLOOR)
        adv.anti_quant(back, q, -1.0, scales, (16, 64), group)

    q, back, x = np.zeros((16, 64), I8), np.zeros((16, 64), F32), numbers(F16).reshape(16, 64)
    run(action, q, back, x, scales, chip=A950)
    assert q.tolist() == to_int8(np.floor(x * each + 1)).tolist() and back.tolist() == ((q - F32(1)) * each).tolist()


def test_anti_quant_reaches_bfloat16_through_float32_on_a2():
    y, q, offsets, scales = np.zeros((16, 64), BF16), numbers(I8).reshape(16, 64), numbers(BF16), numbers(BF16)
    run(lambda *tensors: adv.anti_quant(*tensors, (16, 64)), y, q, offsets, scales)
    assert (y == ((q + offsets[:64].astype(F32)) * scales[:64].astype(F32)).astype(BF16)).all()


def test_dequant_breaks_ties_away_only_on_950():
    for chip, expected in (("atlas-a2", 2**24), (A950, 2**24 + 2)):
        y, x = np.zeros(64, F32), np.full(64, 2**24 + 1, np.int32)
        run(lambda y, x: adv.dequant(y, x, 1.0, (2, 32)), y, x, chip=chip)
        assert (y == expected).all()


def test_broadcast_and_reductions_by_pattern():
    def action(wide, by_row, by_column, least, x):
        adv.broadcast(wide, x, (5, 21), (5, 1))
        adv.reduce_sum(by_row, x, (6, 100))
        adv.reduce_sum(by_column, x, (6, 100), axis=0)
        adv.reduce_min(least, x, (6, 100), axis=0)

    wide, by_row, by_column, least, x = arrays = [numbers(F32) for _ in range(5)]
    run(action, *arrays)
    rows = x[: 6 * 104].reshape(6, 104)[:, :100]
    folded = rows[:, :64] + np.pad(rows[:, 64:], ((0, 0), (0, 28)))
    assert wide[:105].tolist() == np.repeat(x[:5], 21).tolist() and by_row[:6].tolist() == tree_sum(folded).tolist()
    assert by_column[:100].tolist() == ((rows[0] + rows[4] + rows[2]) + (rows[1] + rows[5] + rows[3])).tolist()
    assert least[:100].tolist() == rows.min(axis=0).tolist()


def test_softmax_and_rms_norm():
    def action(y, total, largest, normal, x, gamma):
        x.set_shape_info(asc.ShapeInfo(asc.array(asc.uint32, [16, 64]), asc.array(asc.uint32, [16, 60])))
        adv.softmax(y, total, largest, x, adv.SoftmaxTiling())
        tiling = adv.RmsNormTiling(b_length=2, s_length=8, h_length=64, reciprocal_of_h_length=1 / 64)
        adv.rmsnorm(normal, x, gamma, 0.5, tiling)

    arrays = [numbers(F32) for _ in range(6)]
    run(action, *arrays)
    y, total, largest, normal, x, gamma = (each.reshape(16, 64) for each in arrays)
    powers = np.exp(x[:, :60] - x[:, :60].max(axis=1, keepdims=True))
    np.testing.assert_allclose(y[:, :60], powers / powers.sum(axis=1, keepdims=True), rtol=1e-5)
    np.testing.assert_allclose(total.ravel()[:128], np.repeat(powers.sum(axis=1), 8), rtol=1e-6)
    assert largest.ravel()[:128].tolist() == np.repeat(x[:, :60].max(axis=1), 8).tolist()
    np.testing.assert_allclose(normal, x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 0.5) * gamma[0], rtol=1e-5)


def test_in_place_is_a_warning_and_shared_scratch_an_error():
    assert kinds(run(lambda x: adv.tanh(x, x), numbers(F32))) == ["portability"]
    with pytest.raises(npusim.ProgramError, match="overlaps its src"):
        run(lambda y, x: adv.tanh(y, x, temp_buffer=x.reinterpret_cast(asc.uint8)), numbers(F32), numbers(F32))
