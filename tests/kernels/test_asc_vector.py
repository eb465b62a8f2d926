"""Cast, arithmetic, masks and the control flags."""

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.frontends import asc
from npusim.frontends.asc import RoundMode
from tests.kernels.helpers import assert_replays, in_ub, inside, kinds

A = np.random.default_rng(0).uniform(1, 9, 128).astype(np.float32)
B = np.random.default_rng(1).uniform(1, 9, 128).astype(np.float32)
ALL = 2**64 - 1


def cast(values, src, dst, mode, before=lambda: None, **named):
    x, y = np.resize(np.array(values, src), 64), np.zeros(64, dst)
    in_ub(lambda dst, src: (before(), asc.cast(dst, src, mode, 64)), y, x, **named)
    return y[: len(values)].tolist()


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (RoundMode.CAST_RINT, [2, -2, 4, -1]),
        (RoundMode.CAST_FLOOR, [2, -3, 3, -2]),
        (RoundMode.CAST_CEIL, [3, -2, 4, -1]),
        (RoundMode.CAST_ROUND, [3, -3, 4, -1]),
        (RoundMode.CAST_TRUNC, [2, -2, 3, -1]),
    ],
)
def test_round_modes(mode, expected):
    assert cast([2.5, -2.5, 3.5, -1.3], np.float32, np.int32, mode) == expected


def test_odd_none_hybrid_and_packed_types():
    assert cast([2048.5, 2051], np.float32, np.float16, RoundMode.CAST_ODD) == [2050, 2050]
    assert cast([2048.5, 2051], np.float32, np.float16, RoundMode.CAST_NONE) == [2048, 2052]
    assert cast([1, -2, 9], np.float16, ml_dtypes.int4, RoundMode.CAST_RINT) == [1, -2, 7]
    codes, x = np.zeros(32, np.uint8), np.resize(np.float32([16, 256]), 32)
    target = npusim.codes(codes, "hifloat8")
    in_ub(lambda dst, src: asc.cast(dst, src, RoundMode.CAST_HYBRID, count=32), target, x, chip="ascend-950")
    assert codes[:2].tolist() == [0x41, 0x61]


@pytest.mark.parametrize(
    ("mask", "enabled"),
    [(64, range(64)), (10, range(10)), (0, []), (999, range(64)), ([0b1010, 0], [1, 3]), ([ALL, 0], range(64))],
)
def test_mask_forms_leave_disabled_elements_alone(mask, enabled, tmp_path):
    y, expected = np.zeros(128, np.float16), np.zeros((2, 64), np.float16)
    params = asc.UnaryRepeatParams(dst_rep_stride=4)
    result = in_ub(lambda dst, src: asc.cast(dst, src, RoundMode.CAST_RINT, mask, 2, params), y, A)
    expected[:, enabled] = A.reshape(2, 64)[:, enabled]
    assert (y == expected.ravel()).all() and not result.findings
    assert_replays(result, {"argument0": np.zeros_like(y), "argument1": A}, {"argument0": y}, tmp_path)


def test_the_default_strides_are_not_dense_when_widths_differ():
    y = np.zeros(256, np.float16)
    in_ub(lambda dst, src: asc.cast(dst, src, RoundMode.CAST_RINT, 64, 2, asc.UnaryRepeatParams()), y, A)
    assert (y.reshape(2, 128)[:, :64].ravel() == A.astype(np.float16)).all() and not y.reshape(2, 128)[:, 64:].any()


def test_a_second_mask_word_is_ignored_with_a_warning():
    y = np.zeros(128, np.float32)
    result = in_ub(lambda dst, src: asc.abs(dst, src, [ALL, ALL], 1, asc.UnaryRepeatParams()), y, A)
    assert np.count_nonzero(y) == 64 and kinds(result) == ["portability"]


@pytest.mark.parametrize(
    ("prepare", "written"),
    [
        (lambda ub: None, 64),
        (lambda ub: asc.set_vector_mask(5, asc.float32, asc.MaskMode.NORMAL), 5),
        (lambda ub: asc.set_vector_mask(0, 0b111, dtype=asc.float32, mode=asc.MaskMode.NORMAL), 3),
        (lambda ub: (asc.set_vector_mask(length=5, dtype=asc.float32), asc.reset_mask()), 64),
        (lambda ub: (asc.set_mask_count(), asc.set_vector_mask(100, asc.float32, asc.MaskMode.COUNTER)), 100),
        (lambda ub: (asc.set_mask_count(), asc.set_vector_mask(0, 70, asc.float32, asc.MaskMode.COUNTER)), 70),
        (lambda ub: (asc.set_mask_count(), asc.set_mask_norm()), 64),
        (lambda ub: (asc.set_mask_count(), asc.init_soc_state()), 64),
        (lambda ub: asc.abs(ub, ub, 7, 1, asc.UnaryRepeatParams()), 7),
        (lambda ub: (asc.set_mask_count(), asc.abs(ub, ub, 7)), 64),  # a count form resets the mask on A2
    ],
)
def test_without_is_set_mask_the_register_decides(prepare, written):
    def action(dst, src):
        prepare(dst)
        params = asc.UnaryRepeatParams()
        asc.cast(dst, src, RoundMode.CAST_FLOOR, mask=1, repeat_times=1, repeat_params=params, is_set_mask=False)

    y = np.zeros(128, np.float32)
    assert not in_ub(action, y, A).findings
    assert (y[:written] == np.floor(A[:written])).all() and not y[written:].any()


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("add", "ab", A + B),
        ("sub", "ab", A - B),
        ("mul", "ab", A * B),
        ("div", "ab", A / B),
        ("max", "ab", np.maximum(A, B)),
        ("min", "ab", np.minimum(A, B)),
        ("adds", "as", A + np.float32(4.1)),
        ("muls", "as", A * np.float32(4.1)),
        ("maxs", "as", np.maximum(A, np.float32(4.1))),
        ("mins", "as", np.minimum(A, np.float32(4.1))),
        ("abs", "a", A),
        ("sqrt", "a", np.sqrt(A)),
        ("duplicate", "s", np.full(128, np.float32(4.1))),
    ],
)
def test_arithmetic_in_both_forms(name, operands, expected, masked):
    params = asc.BinaryRepeatParams(1, 1, 1, 8, 8, 8) if operands == "ab" else asc.UnaryRepeatParams(1, 1, 8, 8)

    def action(dst, a, b):
        sources = [{"a": a, "b": b, "s": 4.1}[letter] for letter in operands]
        getattr(asc, name)(dst, *sources, *((64, 2, params) if masked else (128,)))

    y = np.zeros(128, np.float32)
    assert not in_ub(action, y, A, B).findings and (y == expected).all()


def test_each_operand_has_its_own_strides():
    y = np.zeros(128, np.float32)
    params = asc.BinaryRepeatParams(src0_blk_stride=2, src1_blk_stride=0, src1_rep_stride=0)
    in_ub(lambda dst, a, b: asc.add(dst, a, b, mask=64, repeat_times=1, repeat_params=params), y, A, B)
    assert (y[:64].reshape(8, 8) == A.reshape(16, 8)[::2] + B[:8]).all()
    in_ub(lambda dst: asc.duplicate(dst, 0, 64, 1, 2, 8), y := np.ones(128, np.float32))
    assert (y.reshape(8, 2, 8) == [[0], [1]]).all()


@pytest.mark.parametrize("extent", [(128,), (64, 2, 8)])
def test_reduce_max_gives_the_index_as_raw_bits(extent):
    y = np.zeros(8, np.float32)
    in_ub(lambda dst, src, tmp: asc.reduce_max(dst, src, tmp, *extent, cal_index=True), y, A, B.copy())
    assert (y[0], y.view(np.int32)[1]) == (A.max(), A.argmax())


def test_saturation_flags_and_their_reset():
    def narrowed(before, **named):
        floats = cast([1e6], np.float32, np.float16, RoundMode.CAST_RINT, before, **named)
        return floats + cast([257], np.float16, np.uint8, RoundMode.CAST_RINT, before, **named)

    def wrap():
        asc.set_saturation_flag(False, asc.SaturationMode.CAST)

    assert narrowed(lambda: None) == [np.inf, 255]
    assert narrowed(lambda: asc.set_saturation_flag(asc.SaturationMode.FLOAT, True)) == [65504, 255]
    assert narrowed(lambda: asc.set_saturation_flag(asc.SaturationMode.FLOAT, False)) == [np.inf, 255]
    assert narrowed(lambda: asc.set_ctrl_spr(48, 48, 0)) == [65504, 255]
    assert narrowed(wrap) == narrowed(lambda: asc.set_saturation_flag(False)) == [np.inf, 1]
    assert narrowed(lambda: (wrap(), asc.init_soc_state())) == [np.inf, 255]
    assert narrowed(lambda: (wrap(), asc.TPipe()), chip="ascend-950") == [np.inf, 255]
    assert inside(lambda: (wrap(), asc.get_ctrl_spr(59, 60))[1], chip="ascend-950") == 0b11


def test_the_deq_scale_multiplies():
    assert cast([100], np.int32, np.float16, RoundMode.CAST_NONE, lambda: asc.set_deq_scale(0.25)) == [25]
    assert cast([100], np.int32, np.float16, RoundMode.CAST_NONE, chip="ascend-950") == [100]


@pytest.mark.parametrize(
    ("action", "text"),
    [
        (lambda dst: asc.abs(dst, dst), "takes count; or mask, repeat_times, repeat_params"),
        (lambda dst: asc.abs(dst, dst, 64, 1), "takes count; or mask"),
        (lambda dst: asc.add(dst, dst, dst, 64, 1, asc.UnaryRepeatParams()), "must be an asc.BinaryRepeatParams"),
        (lambda dst: asc.cast(dst, dst, "rint", 64), "round_mode must be an asc.RoundMode"),
        (lambda dst: asc.abs(dst, dst, 64.0), "count must be an integer"),
        (lambda dst: asc.adds(dst, dst, "1", 64), "Expected a number, not str"),
        (lambda dst: asc.add(dst, dst, 1.0, 64), "must be a LocalTensor or a GlobalTensor"),
    ],
)
def test_wrong_arguments(action, text):
    with pytest.raises(TypeError, match=text):
        in_ub(action, A.copy())


def test_default_strides_on_a_narrowing_cast_are_named_as_the_cause():
    def action(dst, src):
        asc.cast(dst, src, asc.RoundMode.CAST_RINT, 64, 2, asc.UnaryRepeatParams())

    with pytest.raises(npusim.ProgramError, match="repeat stride is 8 blocks; for dense float16 in this call, use 4"):
        in_ub(action, np.zeros(128, np.float16), np.ones(128, np.float32))


def test_an_event_of_the_matrix_unit_is_not_modelled():
    with pytest.raises(NotImplementedError, match=r"HardEvent\.M_MTE1, which belongs to the matrix unit"):
        inside(lambda: asc.set_flag(asc.HardEvent.M_MTE1))
