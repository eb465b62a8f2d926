"""The quantisers' programs, in every tiling, against formulas on whole arrays and against gfloat."""

import math

import gfloat
import gfloat.formats
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim

F = np.float32


def weights(*shape, dtype=np.float16, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def per_block(x, rows, columns, reduce):
    """A reduction of each block of the last two axes, and the same spread over the block's elements."""
    down, across = (np.arange(0, length, size) for length, size in zip(x.shape[-2:], (rows, columns), strict=True))
    reduced = reduce.reduceat(reduce.reduceat(x, down, axis=-2), across, axis=-1)
    return reduced, reduced[..., np.arange(x.shape[-2]) // rows, :][..., np.arange(x.shape[-1]) // columns]


def to_int8(values):
    return np.clip(np.rint(values), -128, 127).astype(np.int8)


tunings = st.fixed_dictionaries(
    {
        "cores": st.sampled_from([None, 1, 3, 7]),
        "tile": st.sampled_from([None, 64, 200, 1024]),
        "buffers": st.sampled_from([None, 1, 2, 3]),
        "checked": st.booleans(),
    }
)
shapes = st.tuples(st.integers(1, 3), st.sampled_from([1, 5, 70]), st.sampled_from([2, 24, 66, 320]))


@settings(max_examples=60)
@given(shapes, st.sampled_from(["row", "column", "tensor"]), st.booleans(), st.booleans(), tunings)
def test_dynamic_quant_on_950_divides_whatever_the_tiling(shape, scale, symmetric, smoothed, tuning):
    x = weights(*shape)
    smooth = weights(shape[1] if scale == "column" else shape[2], seed=1) if smoothed else None
    result = npusim.quantize(x, "int8", scale=scale, chip="950", symmetric=symmetric, smooth=smooth, **tuning)
    v = x.astype(F)
    if smoothed:
        v = v * (smooth[:, None] if scale == "column" else smooth).astype(F)
    over = {"axis": {"row": -1, "column": -2, "tensor": None}[scale], "keepdims": True}
    with np.errstate(all="ignore"):
        step = np.abs(v).max(**over) * F(1 / 127) if symmetric else (v.max(**over) - v.min(**over)) * F(1 / 255)
        offset = 0 if symmetric else 127 - v.max(**over) / step
        assert np.array_equal(result.output, to_int8(np.nan_to_num(v / step + offset)))
    assert np.array_equal(result.scale.ravel(), step.ravel())
    assert result.scale.shape == {"row": shape[:2], "column": shape[::2], "tensor": (1,)}[scale]
    assert result.findings == []


@settings(max_examples=30)
@given(shapes, st.sampled_from(["row", "group:2"]), st.booleans(), tunings)
def test_dynamic_quant_on_a2_multiplies_whatever_the_tiling(shape, scale, smoothed, tuning):
    x, smooth = weights(*shape), weights(shape[2], seed=1) if smoothed else None
    result = npusim.quantize(x, "int8", scale=scale, smooth=smooth, **tuning)
    v = x.astype(F) * (smooth.astype(F) if smoothed else 1)
    amax, spread = per_block(np.abs(v), 1, shape[2] if scale == "row" else 2, np.maximum)
    assert np.array_equal(result.output, to_int8(v * (F(127) / spread)))
    assert np.array_equal(result.scale.ravel(), (amax * F(1 / 127)).ravel())
    assert result.findings == []


@settings(max_examples=30)
@given(shapes, st.sampled_from([(1, 64), (64, 128), (128, 192)]), tunings)
def test_blocks_may_be_ragged_and_never_span_batches(shape, block, tuning):
    x = weights(*shape, dtype=F)
    result = npusim.quantize(x, "float8_e4m3fn", scale="block:{}x{}".format(*block), chip="950", **tuning)
    amax, spread = per_block(np.abs(x), *block, np.maximum)
    expected = (x / (spread / F(448))).clip(-448, 448).astype(ml_dtypes.float8_e4m3fn)
    assert np.array_equal(result.scale, amax / F(448)) and np.array_equal(result.output, expected)
    assert np.array_equal(result.dequantize(), expected.astype(F) * (spread / F(448)))
    assert result.findings == []


@settings(max_examples=40)
@given(shapes, st.sampled_from([0, 1, 2, None]), st.sampled_from(["950", "a2", "310p"]), tunings)
def test_static_scales_run_along_any_axis_and_anti_quant_goes_back(shape, axis, chip, tuning):
    x = weights(*shape)
    form = [length if at == axis else 1 for at, length in enumerate(shape)]
    scale = np.abs(weights(*form, dtype=F, seed=1)) / 50 + F(0.01)
    offset = np.rint(weights(*form, dtype=F, seed=2) * 5)
    result = npusim.quantize(x, "int8", scale=scale, offset=offset, chip=chip, **tuning)
    assert np.array_equal(result.output, to_int8(x.astype(F) / scale + offset))
    restored = (result.output - offset) * scale
    assert np.array_equal(result.dequantize(), restored) and result.findings == []
    back = npusim.anti_quantize(result.output, scale, offset=-offset, chip=chip, **tuning)
    assert np.array_equal(back.output, restored.astype(np.float16))
    assert {finding.kind for finding in back.findings} <= {"portability"}


MX = {"float8_e4m3fn": "mxfp8_e4m3", "float8_e5m2": "mxfp8_e5m2", "float4_e2m1": "mxfp4_e2m1"}
GFLOAT_MODES = {"rint": "TiesToEven", "round": "TiesToAway", "floor": "TowardNegative"}


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize(
    ("to", "mode"), [*((to, "rint") for to in MX), ("float4_e2m1", "round"), ("float4_e2m1", "floor")]
)
def test_mx_agrees_with_gfloat(to, mode, axis):
    x = (weights(34, 40, dtype=F) * np.logspace(-9, 9, 40)).astype(ml_dtypes.bfloat16)
    result = npusim.quantize(x, to, scale="mx", mode=mode, axis=axis, chip="950", checked=True, cores=3)
    info, rounding = getattr(gfloat.formats, f"format_info_{MX[to]}"), gfloat.RoundMode[GFLOAT_MODES[mode]]
    lines = (np.moveaxis(each, axis, -1) for each in (x.astype(float), result.dequantize(), result.scale))
    for line, values, scales in zip(*lines, strict=True):
        for at in (0, 32):
            block = line[at : at + 32]
            assert float(scales[at // 32]) == gfloat.compute_scale_amax(info.etype.emax, block)
            expected = gfloat.quantize_block(info, block, gfloat.compute_scale_amax, rounding)
            assert values[at : at + 32].tolist() == expected.tolist()
    assert result.scale.dtype == ml_dtypes.float8_e8m0fnu and not result.scaling.divides


@pytest.mark.parametrize(
    ("to", "algorithm"), [("float8_e4m3fn", 0), ("float8_e5m2", 1), ("float4_e2m1", 0), ("float4_e2m1", 2)]
)
def test_mx_agrees_with_torchao(to, algorithm):
    torch = pytest.importorskip("torch")
    mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
    x = torch.from_numpy(weights(64, 256, dtype=F)).bfloat16()
    element = getattr(torch, "float4_e2m1fn_x2" if to == "float4_e2m1" else to)
    scale, data = mx.to_mx(x, element, 32, mx.ScaleCalculationMode["RCEIL" if algorithm else "FLOOR"])
    result = npusim.quantize(x, to, scale="mx", algorithm=algorithm, chip="950")
    assert result.scale.view(np.uint8).tolist() == scale.view(torch.uint8).tolist()
    assert npusim.codes(result.output, to).to_bytes().tolist() == data.view(torch.uint8).ravel().tolist()


def test_a2_and_950_differ_in_a_few_codes():
    x = weights(256, 1024, dtype=ml_dtypes.bfloat16)
    a2, on_950 = (npusim.quantize(x, "int8", chip=chip) for chip in ("a2", "950"))
    assert 0 < np.mean(a2.output != on_950.output) < 0.002
    assert a2.scaling.divides and on_950.to_dict()["scaling"]["operator"] == "DynamicQuant"


@pytest.mark.parametrize(
    ("rows", "columns", "kernel", "reads"),
    [
        (8, 4096, "fixed-width", 1),
        (3, 16320, "multi-row", 1),
        (3, 15039, "per-row", 1),
        (3, 17776, "per-row, one buffer", 1),
        (3, 17777, "long rows", 2),
    ],
)
def test_a2_picks_its_kernel_by_the_row_and_the_last_two_store_a_reciprocal(rows, columns, kernel, reads):
    x = weights(rows, columns)
    result = npusim.quantize(x, "int8", checked=True)
    amax = np.abs(x).max(axis=1).astype(F)
    assert (result.scaling.kernel, result.scaling.reads, result.findings) == (kernel, reads, [])
    assert np.array_equal(result.scale, 1 / (127 / amax) if columns > 16320 else amax * F(1 / 127))
    assert result.program.copied_bytes == rows * (columns * (2 * reads + 1) + 4)


def test_310p_multiplies_in_float16_and_rounds_ties_away():
    x = np.array([[127, 2.5, -2.5, 0.5], [0, 0, 0, 0], [3, 1, 2.9, -1.7]], np.float16)
    result = npusim.quantize(x, "int8", chip="310p", checked=True, smooth=[9, 9, 9, 1])
    product = (x[2] * np.float16(127 / 3)).astype(F)
    assert result.output.tolist() == [[127, 3, -3, 1], [0] * 4, np.trunc(product + np.copysign(0.5, product)).tolist()]
    assert "ignores smoothing" in result.findings[0].message


def test_statistics_compare_the_dequantised_values():
    x = weights(40, 3000)
    result = npusim.quantize(x, "int8", scale=F(0.02))
    error = x.astype(float) - result.output * float(F(0.02))
    statistics = result.statistics
    assert statistics.snr_db == pytest.approx(
        20 * math.log10(np.linalg.norm(x.astype(float)) / np.linalg.norm(error)), abs=1e-3
    )
    assert statistics.overflowed == np.count_nonzero(np.abs(error) > 0.01001)
    assert statistics.became_zero == np.count_nonzero((result.output == 0) & (x != 0))


@pytest.mark.parametrize(
    ("to", "scale"), [("int8", "row"), ("int4", "tensor"), ("mxfp4", None), ("int8", "block:64x64")]
)
def test_an_estimate_is_the_run_without_data_and_replays_from_its_trace(to, scale, tmp_path):
    x = weights(70, 200)
    result = npusim.quantize(x, to, scale=scale, chip="950")
    assert npusim.estimate("float16", to, x.shape, scale=scale, chip="950").cycles == result.cycles
    npusim.write_trace([result], tmp_path / "q.trace")
    replayed = npusim.run_trace(tmp_path / "q.trace", inputs={"x": x})
    assert replayed.results[0].cycles == result.cycles and replayed.results[0].findings == []
    assert np.array_equal(replayed.tensors["y"], result.output)


def test_float32_runs_with_a_warning_where_the_stock_operator_refuses_it():
    (finding,) = npusim.quantize(weights(4, 64, dtype=F), "int8").findings
    assert finding.kind == "portability" and "16-bit" in finding.message


@pytest.mark.parametrize(
    ("to", "options", "words"),
    [
        ("mxfp4", {}, "atlas-a2 has no DynamicMxQuant.*ascend-950pr.*nearest scheme on atlas-a2 is int4/group:32"),
        ("float8_e4m3fn", {"scale": "block:128x128"}, "nearest scheme on atlas-a2 is int8/block:1x128"),
        ("int8", {"scale": "tensor"}, "scales by row or group, not by tensor"),
        ("int8", {"scale": "group:48"}, "group of 48 does not divide rows of 64 elements. Scale by group:16"),
        ("int8", {"scale": "rows"}, "Unknown scale 'rows'"),
        ("int8", {"mode": "floor"}, "rounds by rint, not by floor"),
        ("int8", {"scale": [1, 2, 3]}, "one for each of the 64 indices"),
        ("int8", {"smooth": [1, 2]}, "needs 64"),
        ("int8", {"offset": 3}, "symmetric=False"),
        ("int8", {"scale": 1.0, "tile": 10**6, "cores": 1}, "bytes of UB"),
        ("int4", {"scale": "group:1"}, "in pairs"),
        ("mxfp8", {"chip": "950", "symmetric": False}, "asymmetric scale needs"),
        ("mxfp8", {"chip": "950", "algorithm": 2}, "only for float4_e2m1"),
        ("mxfp8", {"chip": "950", "axis": 2}, "from -2 to 1"),
    ],
)
def test_a_refusal_names_the_cause(to, options, words):
    with pytest.raises(npusim.NpusimError, match=words):
        npusim.quantize(weights(1024, 64), to, **options)


@pytest.mark.parametrize("shape", [(), (1,), (64,), (4, 1), (1, 64)])
def test_a_static_scale_and_offset_come_back_in_their_own_shape(shape):
    result = npusim.quantize(weights(4, 64), "int8", scale=np.full(shape, 0.5, F), offset=np.ones(shape, F))
    assert result.scale.shape == result.offset.shape == shape
    assert np.array_equal(result.dequantize(), (result.output.astype(F) - 1) * 0.5)


def test_ascend_quant_takes_its_scale_in_the_inputs_type():
    result = npusim.quantize(np.array([[1]], ml_dtypes.bfloat16), "int8", scale=100.6, multiply=True)
    assert (result.scale, result.output.item()) == (100.5, 100)


@pytest.mark.parametrize(("scheme", "axes"), [("int8/row", 1), ("int8/row", 9), ("int8/block:1x128", 4), ("mxfp8", 8)])
def test_a_rank_that_the_stock_operator_refuses_gets_a_warning(scheme, axes):
    (finding,) = npusim.quantize(np.ones((2,) * axes, np.float16), scheme, chip="950").findings
    assert finding.kind == "portability" and f"axes, not {axes}" in finding.message


def test_310p_offers_the_one_mode_that_it_rounds_in():
    assert npusim.quantize(np.float16([[2.5, 127]]), "int8", chip="atlas-inference", mode="round").output[0, 0] == 3
    with pytest.raises(npusim.ProgramError, match="rounds by round, not by rint"):
        npusim.quantize(weights(4, 64), "int8", chip="atlas-inference", mode="rint")


def test_an_algorithm_may_be_any_number_that_equals_one():
    assert npusim.quantize(np.float16([449]), "mxfp8", chip="950", algorithm=1.0).scale.astype(F).tolist() == [2]


def test_the_way_out_suits_the_request():
    with pytest.raises(npusim.ProgramError, match=r"Convert the input to float16 first\.$"):
        npusim.quantize(np.ones((4, 64)), "int8")
    with pytest.raises(npusim.ProgramError, match="nearest scheme on atlas-a2 is int8/row"):
        npusim.quantize(weights(4, 64), "int16")
