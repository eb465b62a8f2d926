"""Select, Brcb, Copy, the gathers and the transposes against NumPy's indexing."""

import numpy as np
import pytest

import npusim
from npusim.frontends import asc
from tests.isa.oracles import RNG, SIZE, forms, numbers, places, run
from tests.kernels.helpers import assert_replays, kinds

F16, F32, U32 = np.float16, np.float32, np.uint32
BY_REGISTER, WITH_SCALAR, WITH_TENSOR = asc.SelMode
DENSE = asc.BinaryRepeatParams()


def bits_of(mask):
    return np.unpackbits(mask.view(np.uint8), bitorder="little").astype(bool)


@pytest.mark.parametrize("mode", list(asc.SelMode))
def test_select_in_each_mode_and_form(mode):
    lanes = np.arange(200), places(range(37), 3, F32, 1, 8).ravel()
    for (ending, (written, left, right)), bit in zip(forms(F32, F32, F32), lanes, strict=False):
        y, mask, a, b = numbers(F32), RNG.integers(0, 256, 32, np.uint8), numbers(F32), numbers(F32)
        expected, takes_a = y.copy(), bits_of(mask)[bit % 64 if mode is BY_REGISTER else bit]
        expected[written] = np.where(takes_a, a[left], 7 if mode is WITH_SCALAR else b[right])
        run(
            lambda y, m, a, b, end=ending: asc.select(y, m, a, 7 if mode is WITH_SCALAR else b, mode, *end),
            y,
            mask,
            a,
            b,
        )
        assert y.tolist() == expected.tolist()


def test_compare_scalar_and_select_discard_padding_without_a_warning():
    def action(y, x):
        padded, mask = asc.LocalTensorAuto(asc.float32, 64), asc.LocalTensorAuto(asc.uint8, 32)
        asc.compare_scalar(mask, x, 0.0, asc.CMPMODE.GT, 64)
        asc.adds(padded, x, 1.0, 8)
        asc.select(y, mask, padded, 0.0, WITH_SCALAR, 64)

    y, x = np.ones(64, F32), np.repeat(F32([2, -1]), [8, 56])
    assert not run(action, y, x).findings and y.tolist() == [3] * 8 + [0] * 56
    x[9] = 1
    assert kinds(run(action, y, x)) == ["uninitialised-read"]


def test_the_forms_that_use_the_mask_register(tmp_path):
    def action(first, second, third, a, b, mask):
        asc.compare(a, b, asc.CMPMODE.LT, 64, DENSE)
        asc.select(first, a, b, 2, DENSE, BY_REGISTER)
        asc.get_cmp_mask(mask)
        asc.set_cmp_mask(b)
        asc.select(second, mask, a, 1, DENSE)
        address = asc.LocalTensorAuto(asc.uint32, 8)
        asc.duplicate(address, mask.get_phy_addr(), 8)
        asc.set_cmp_mask(address)
        asc.select(third, b, a, 1, DENSE, WITH_TENSOR)

    *_, a, b, mask = arrays = (
        *np.zeros((3, 128), F32),
        numbers(F32, size=128),
        numbers(F32, size=128),
        np.zeros(32, np.uint8),
    )
    arrays = [each.copy() for each in arrays]
    result, less = run(action, *arrays), (a < b)[:64]
    assert bits_of(arrays[5])[:64].tolist() == less.tolist() and not result.findings
    assert arrays[0].tolist() == np.where(np.tile(less, 2), a, b).tolist()
    assert arrays[1][:64].tolist() == np.where(less, a[:64], b[0]).tolist()
    assert arrays[2][:64].tolist() == np.maximum(a, b)[:64].tolist()
    names = [tensor.name for tensor in result.program.tensors]
    assert_replays(
        result,
        dict(zip(names[1:], [np.zeros(128, F32)] * 2 + [a, b, mask], strict=True)),
        {names[0]: arrays[0], names[1]: arrays[1]},
        tmp_path,
    )


@pytest.mark.parametrize("preset", [False, True])
@pytest.mark.parametrize("mode", list(asc.SelMode))
def test_two_modes_of_select_need_the_top_of_ub(mode, preset):
    def action(y, mask, a):
        state = asc.LocalTensorAuto(asc.uint32, 8)
        asc.LocalTensorAuto(asc.uint8, 188 * 1024)
        asc.duplicate(state, mask.get_phy_addr(), 8)
        asc.set_cmp_mask(state)
        if not preset:
            asc.select(y, mask, a, 7.0 if mode is WITH_SCALAR else a, mode, 64)
        elif mode is WITH_SCALAR:
            asc.select(y, mask, a, 1, DENSE)
        else:
            asc.select(y, a, a, 1, DENSE, mode)

    result = run(action, np.zeros(64, F32), np.zeros(32, np.uint8), np.ones(64, F32))
    assert kinds(result) == ([] if mode is BY_REGISTER else ["portability"])


def test_brcb_fills_a_block_with_each_element():
    y, x = np.zeros(SIZE, F16), numbers(F16)
    run(lambda y, x: asc.brcb(y, x, 2, asc.BrcbRepeatParams(2, 17)), y, x)
    expected = np.zeros((64, 16), F16)
    expected[[*range(0, 16, 2), *range(17, 33, 2)]] = x[:16, None]
    assert y.tolist() == expected.ravel().tolist()
    with pytest.raises(npusim.ProgramError, match="cannot work in place"):
        run(lambda x: asc.brcb(x, x, 1, asc.BrcbRepeatParams()), x)


def test_copy_broadcasts_a_block_and_counts_each_repeat():
    def action(y, z, x):
        asc.copy(y, x, 20, 3, asc.CopyRepeatParams(1, 0, 8, 1))
        asc.set_mask_count()
        asc.copy(z, x, 100, 3, asc.CopyRepeatParams(1, 1, 16, 13))

    y, z, x = np.zeros((3, 64), F32), np.zeros((3, 128), F32), numbers(F32)
    run(action, y, z, x)
    assert y[:, :20].tolist() == np.tile(x[:24].reshape(3, 8), 3)[:, :20].tolist() and not y[:, 20:].any()
    assert z[:, :100].tolist() == x[:312].reshape(3, 104)[:, :100].tolist() and not z[:, 100:].any()


def test_an_index_vector_drifts_in_float16_before_950():
    def indices(chip, dtype, *ending):
        y = np.zeros(SIZE, dtype)
        run(lambda y: asc.create_vec_index(y, 2047, *ending), y, chip=chip)
        return y

    exact = np.arange(2047, 2047 + SIZE)
    assert indices("atlas-a2", np.int32, SIZE).tolist() == exact.tolist()
    assert indices("ascend-950", F16, SIZE).tolist() == exact.astype(F16).tolist()
    assert indices("atlas-a2", F32, 3, 2, 1, 1)[:12].tolist() == [2047, 2048, 2049, 0, 0, 0, 0, 0, 2111, 2112, 2113, 0]
    assert indices("atlas-a2", F16, SIZE)[16] == F16(2047) + F16(16)


@pytest.mark.parametrize(
    ("ending", "lanes", "dense"),
    [((100,), *[np.arange(100)] * 2), ((5, 2, 9), [*range(5), *range(72, 77)], [*range(5), *range(64, 69)])],
)
def test_gather_and_scatter_take_byte_offsets(ending, lanes, dense):
    order = RNG.permutation(512)
    y, z, x, offsets = np.zeros(SIZE, F32), np.zeros(SIZE, F32), numbers(F32), (4 * order).astype(U32)
    run(
        lambda y, z, x, o: (asc.gather(y, x, o, 40, *ending), asc.scatter(z, x, o, 40, *ending)),
        y,
        z,
        x,
        offsets,
        chip="ascend-950",
    )
    assert y[lanes].tolist() == x[10 + order[dense]].tolist() and np.count_nonzero(y) == len(lanes)
    assert z[10 + order[dense]].tolist() == x[lanes].tolist() and np.count_nonzero(z) == len(lanes)


def test_a_gather_is_checked_by_the_offsets_that_it_meets():
    def gathered(offset):
        def action(y, offsets):
            table = asc.LocalTensorAuto(asc.float32, 64)
            asc.duplicate(table, 1.0, 8)
            asc.gather(y, table, offsets, 0, 8)

        return run(action, np.zeros(8, F32), U32([0, 4, 8, 12, 16, 20, 24, offset]))

    assert [kinds(gathered(offset)) for offset in (28, 32)] == [[], ["uninitialised-read"]]
    for offset, wording in ((256, "reads bytes 0 to 260"), (30, "30 is not a multiple of 4")):
        with pytest.raises(npusim.ProgramError, match=wording):
            gathered(offset)


@pytest.mark.parametrize("chip", ["ascend-950", "atlas-200i-a2"])
def test_some_chips_gather_narrow_elements_by_16_bit_indices(chip):
    def gathered(offset, chip):
        y, x = np.zeros(16, F16), np.ones(2**16 + 16, F16)
        run(lambda y, x, offsets: asc.gather(y, x, offsets, 0, 8), y, x, np.full(8, offset, U32), chip=chip)
        return y[0]

    assert gathered(2**17 - 2, chip) == gathered(2**17, "atlas-a2") == 1
    with pytest.raises(npusim.ProgramError, match="takes offsets below 131,072, not 131,072"):
        gathered(2**17, chip)


def test_gatherb_moves_blocks():
    y, x, order = np.zeros((32, 8), U32), numbers(U32), RNG.permutation(128)[:16]
    run(lambda y, x, o: asc.gatherb(y, x, o, 2, asc.GatherRepeatParams(0, 10)), y, x, (32 * order).astype(U32))
    assert y[[*range(8), *range(10, 18)]].tolist() == x.reshape(-1, 8)[order].tolist()


@pytest.mark.parametrize(("pattern", "picked"), [(1, np.s_[::2]), (2, np.s_[1::2]), (5, np.s_[2::4]), (7, np.s_[:])])
def test_gather_mask_with_a_built_in_pattern(pattern, picked):
    y, x, kept = np.zeros(SIZE, F16), numbers(F16), []
    run(lambda y, x: kept.append(asc.gather_mask(y, x, pattern, False, 0, asc.GatherMaskParams(1, 3, 8, 0))), y, x)
    assert kept == [x[:384][picked].size] and y[: kept[0]].tolist() == x[:384][picked].tolist()


def test_gather_mask_with_bits_and_long_repeats():
    y, x, pattern, kept = np.zeros(128, F32), numbers(F32), RNG.integers(0, 2**32, 16, U32), []
    params = asc.GatherMaskParams(1, 2, 20, 1)
    result = run(lambda *tensors: kept.append(asc.gather_mask(*tensors, True, 100, params)), y, x, pattern)
    expected = x[:320].reshape(2, 160)[:, :100][bits_of(pattern).reshape(2, 256)[:, :100]]
    assert kept == [expected.size] and y[: kept[0]].tolist() == expected.tolist() and not result.findings


def test_interleaving_and_back():
    def action(low, high, even, odd, a, b):
        asc.interleave(low, high, a, b, 100)
        asc.de_interleave(even, odd, low, high, 100)

    *_, a, b = arrays = [numbers(F16, size=128) for _ in range(6)]
    run(action, *arrays, chip="ascend-950")
    assert [*arrays[0][:100], *arrays[1][:100]] == [
        value for pair in zip(a[:100], b[:100], strict=True) for value in pair
    ]
    assert (arrays[2] == a)[:100].all() and (arrays[3] == b)[:100].all()


def test_transposes():
    def action(square, nhwc, nchw, x):
        scratch = asc.LocalTensorAuto(asc.uint8, 1024)
        asc.transpose(square, x)
        asc.transpose(nhwc, x, scratch, asc.TransposeParamsExt(2, 3, 4, 8, asc.TransposeType.TRANSPOSE_NCHW2NHWC))
        asc.transpose(nchw, nhwc, scratch, asc.TransposeParamsExt(2, 3, 4, 8, asc.TransposeType.TRANSPOSE_NHWC2NCHW))

    square, nhwc, nchw, x = (numbers(F16, size=256) for _ in range(4))
    run(action, square, nhwc, nchw, x)
    assert square.tolist() == x.reshape(16, 16).T.ravel().tolist() and (nchw == x)[:192].all()
    assert nhwc[:192].tolist() == x[:192].reshape(2, 3, 4, 8).transpose(0, 2, 3, 1).ravel().tolist()


@pytest.mark.parametrize("by_address", [False, True])
def test_trans_data_to_5hd_transposes_a_wide_matrix(by_address):
    def action(y, x):
        dst, src = [y[16 * row] for row in range(16)], [x[64 * row] for row in range(16)]
        lists = [[each.get_phy_addr() for each in side] if by_address else side for side in (dst, src)]
        asc.trans_data_to_5hd(*lists, asc.TransDataTo5HDParams(False, False, 4, 16, 1))

    y, x = np.zeros((64, 16), F16), numbers(F16).reshape(16, 64)
    run(action, y, x)
    assert y.tolist() == x.T.tolist()
