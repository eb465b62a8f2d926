"""Faults that Ascend programmers reported, written as their kernels."""

import json

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.frontends import asc, asc2
from npusim.frontends.asc import HardEvent, RoundMode, TPosition
from tests.kernels.helpers import failure, gm, in_ub, launch, lines, loaded


@asc.jit
def cast(x, y, mode: asc.ConstExpr):
    result = asc.LocalTensorAuto(y.dtype, 64)
    asc.cast(result, loaded(x, 64), mode, 64)
    asc.data_copy(gm(y), result, 64)


@pytest.mark.parametrize(("mode", "bits"), [(RoundMode.CAST_RINT, 0x3F82), (RoundMode.CAST_ROUND, 0x3F83)])
def test_a_tie_to_bfloat16(mode, bits):
    launch(cast, np.full(64, 1.01953125, np.float32), y := np.zeros(64, ml_dtypes.bfloat16), mode)
    assert (y.view(np.uint16) == bits).all()


def test_cast_none_from_float16_to_int16():
    finding = failure(cast, np.ones(64, np.float16), np.zeros(64, np.int16), RoundMode.CAST_NONE)
    assert finding.kind == "unsupported" and "takes rint, floor, ceil, round, trunc, but not none" in finding.message
    assert lines(finding) == ["asc.cast(result, loaded(x, 64), mode, 64)"]


def test_cast_none_meant_as_a_copy():
    finding = failure(cast, np.ones(64, np.float32), np.zeros(64, np.float32), RoundMode.CAST_NONE)
    assert finding.kind == "unsupported" and "rounds to a whole number; to move data, use a copy" in finding.message


def test_int32_to_float16_without_a_scale():
    finding = failure(cast, np.ones(64, np.int32), np.zeros(64, np.float16), RoundMode.CAST_NONE)
    assert finding.kind == "scale-unset" and "set_deq_scale(1.0)" in finding.message


def test_the_instruction_saturates_to_int8():
    launch(cast, np.full(64, 200.7, np.float16), y := np.zeros(64, np.int8), RoundMode.CAST_TRUNC)
    assert (y == 127).all()


def test_wrapping_and_saturating_to_int8_are_shown_side_by_side(cli):
    np.save("x.npy", np.float16([3.5, 200.7, -300]))
    np.save("small.npy", np.float16([3.5, 100.7]))
    command = "cast", "x.npy", "--to", "int8"
    wraps, saturates = (json.loads(cli(*command, *more, "--json").stdout) for more in ((), ("--round", "trunc")))
    assert wraps["cycles"] > saturates["cycles"] == wraps["other_way"]["cycles"]
    assert (
        "--api vector --round trunc gives 127 for 200.75, not -56, and differs in 2 elements; "
        f"it takes {saturates['cycles']:,} cycles in 1 step\n"
    ) in cli(*command).stdout
    assert (
        "--api aclnn gives -56 for 200.75, not 127, and differs in 3 elements; "  # 3.5 by its rounding
        f"it takes {wraps['cycles']:,} cycles in 7 steps\n"
    ) in cli(*command, "--api", "vector").stdout
    assert "Other way" not in cli("cast", "small.npy", "--to", "int8", "--api", "vector").stdout
    assert "Other way" not in cli(*command, "--api", "vector", "--chip", "atlas-200i-a2").stdout  # it has no aclnnCast


@asc.jit
def queued(x, y, tile):
    pipe = asc.TPipe()
    inputs = asc.TQue(TPosition.VECIN, 1)
    outputs = asc.TQue(TPosition.VECOUT, 1)
    pipe.init_buffer(inputs, 2, tile * 4)
    pipe.init_buffer(outputs, 2, tile * 2)
    inputs.free_tensor(inputs.alloc_tensor(x.dtype))
    outputs.free_tensor(outputs.alloc_tensor(y.dtype))


@asc2.jit
def tiled(x, y, tile: asc2.ConstExpr):
    for i in asc2.range(2, unroll_factor=2):
        inputs = asc2.copy_in(asc2.global_tensor(x, [96_000]), [i * tile], [tile])
        outputs = inputs.to(asc2.float16)
        asc2.copy_out(outputs, asc2.global_tensor(y, [96_000]), [i * tile])


@pytest.mark.parametrize("kernel", [queued, tiled])
def test_48000_float32_in_two_buffers(kernel):
    x, y = np.zeros(96_000, np.float32), np.zeros(96_000, np.float16)
    finding = failure(kernel, x, y, 48_000)
    assert finding.kind == "ub-overflow"
    assert finding.message.startswith(
        "The buffers need 576,000 bytes of UB, but atlas-a2 has 196,608 (inputs_0 192,000, inputs_1 192,000, "
        "outputs_0 96,000, outputs_1 96,000). The largest tile that fits is 16,384 elements, not 48,000"
    )
    assert not launch(kernel, x, y, 16_384).findings
    with pytest.raises(RuntimeError, match="ub-overflow"):
        launch(kernel, x, y, 16_385)
    assert launch(kernel, x, y, 48_000, allow=["ub-overflow"]).findings[0].severity == "warning"


def test_a_producer_without_a_flag_is_one_finding_for_all_cores():
    @asc.jit
    def kernel(x, y):
        wide = asc.LocalTensor(asc.float32, TPosition.VECIN, 0, 64)
        narrow = asc.LocalTensor(asc.half, TPosition.VECOUT, 256, 64)
        for i in range(3):
            start = (asc.get_block_idx() * 3 + i) * 64
            asc.data_copy(wide, gm(x)[start:], 64)
            asc.cast(narrow, wide, RoundMode.CAST_RINT, 64)
            asc.set_flag(HardEvent.V_MTE3)
            asc.wait_flag(HardEvent.V_MTE3)
            asc.data_copy(gm(y)[start:], narrow, 64)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    x, y = np.ones(48 * 192, np.float32), np.zeros(48 * 192, np.float16)
    with pytest.raises(npusim.ProgramError) as caught:
        launch(kernel, x, y, cores=48)
    (finding,) = caught.value.findings
    assert (finding.kind, finding.count, finding.core) == ("race", 48 * 3, 0)
    assert lines(finding) == [
        "asc.cast(narrow, wide, RoundMode.CAST_RINT, 64)",
        "asc.data_copy(wide, gm(x)[start:], 64)",
    ]
    for text in (
        "Cast on V",
        "DataCopy on MTE2",
        "bytes 0 to 256 of wide in UB",
        "set_flag(MTE2_V)",
        "wait_flag(MTE2_V)",
    ):
        assert text in finding.message
    assert launch(kernel, x, y, cores=48, allow=["race"]).findings[0].severity == "warning" and (y == 1).all()


def test_256_repeats():
    def action(dst, src):
        asc.cast(dst, src, RoundMode.CAST_RINT, 64, 256, asc.UnaryRepeatParams(1, 1, 4, 8))

    x, y = np.ones(256 * 64, np.float32), np.zeros(256 * 64, np.float16)
    with pytest.raises(npusim.ProgramError, match=r"repeat-limit.*device runs 0. Split it into 1 x 255 and 1 repeats"):
        in_ub(action, y, x)
    in_ub(action, y, x, allow=["repeat-limit"])
    assert not y.any()


@pytest.mark.parametrize(("mask", "is_set_mask"), [(64, False), ([2**64 - 1, 0], True)])
def test_a_strided_cast_after_a_helper_left_the_mask_counting(mask, is_set_mask):
    @asc.jit
    def helper():
        asc.set_mask_count()
        asc.set_vector_mask(4096, asc.float32, asc.MaskMode.COUNTER)

    def action(dst, src):
        helper()
        asc.cast(dst, src, RoundMode.CAST_RINT, mask, 2, asc.UnaryRepeatParams(1, 1, 4, 16), is_set_mask)

    with pytest.raises(npusim.ProgramError) as caught:
        in_ub(action, np.zeros(128, np.float16), np.ones(256, np.float32))
    finding = caught.value.findings[0]
    assert finding.kind == "out-of-bounds" and "Call set_mask_norm() first" in finding.message
    assert is_set_mask or "reads bytes 0 to 32,512 of" in finding.message
    assert lines(finding)[1] == "asc.set_vector_mask(4096, asc.float32, asc.MaskMode.COUNTER)"


@pytest.mark.parametrize("chip", ["atlas-a2", "ascend-950"])
def test_uint32_to_float32_keeps_every_value_or_shows_one_that_it_changes(chip):
    result = npusim.cast(np.uint32([40_000, 3_000_000_000]), "float32", chip=chip, api="vector")
    if chip == "ascend-950":
        assert result.output.tolist() == [40_000, 3e9] and not result.findings
    else:
        assert result.output.tolist() == [40_000, np.float32(3e9 - 2**32)]
        assert "it changes uint32 3000000000 to float32 -1.2949673e+09" in result.findings[0].message


@pytest.mark.parametrize(
    ("chip", "dtype", "able"), [("atlas-inference", "bfloat16", "atlas-a2"), ("atlas-a2", "float8_e4m3fn", "atlas-350")]
)
def test_weights_of_a_type_that_the_chip_lacks(chip, dtype, able):
    with pytest.raises(npusim.ProgramError, match=f"161002.* that have it: {able}, .* The host can convert"):
        npusim.cast(np.ones(8, getattr(ml_dtypes, dtype)), "float16", chip=chip)
