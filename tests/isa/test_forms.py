"""The instructions that are not plain arithmetic against NumPy, in their count, mask and stride forms."""

import numpy as np
import pytest

from npusim.frontends import asc
from tests.isa.oracles import SIZE, numbers, places, run, tree_sum

F32, U8, U32 = np.float32, np.uint8, np.uint32
A2, A950 = "atlas-a2", "ascend-950"
BITS = 0x80F0_0000_0F00_0135


class Counted:
    """The count form. `lanes` numbers the enabled lanes as if the repeats had no gap."""

    lanes = np.arange(200)

    def at(self, operand):
        return self.lanes

    def ending(self, *strides):
        return (200,)


class Masked:
    """A mask form of three repeats of 32-bit elements, with strides for a destination and two sources."""

    def __init__(self, mask, enabled, blocks, repeats):
        self.mask, self.enabled, self.blocks, self.repeats = mask, enabled, blocks, repeats
        self.lanes = places(enabled, 3, F32, 1, 8).ravel()

    def at(self, operand, block_stride=None):
        return places(self.enabled, 3, F32, block_stride or self.blocks[operand], self.repeats[operand]).ravel()

    def ending(self, *strides):
        return self.mask, 3, *strides


DENSE = Masked(37, range(37), (1, 1, 1), (8, 8, 8))
STRIDED = Masked([BITS, 0], [lane for lane in range(64) if BITS >> lane & 1], (2, 3, 1), (17, 5, 0))
each_mask_form = pytest.mark.parametrize("form", [DENSE, STRIDED], ids=["mask", "strides"])
each_form = pytest.mark.parametrize("form", [Counted(), DENSE, STRIDED], ids=["count", "mask", "strides"])


def with_record(form, record, operands):
    if isinstance(form, Counted):
        return form.ending()
    return form.ending(record(*form.blocks[:operands], *form.repeats[:operands]))


def with_dst_strides(form):
    return form.ending() if isinstance(form, Counted) else form.ending(form.blocks[0], form.repeats[0])


def bits_of(mask):
    return np.unpackbits(mask.view(U8), bitorder="little").astype(bool)


def assert_writes(action, written, values, dst, *sources, chip=A950):
    """The call changes just these elements of `dst`."""
    expected = dst.copy()
    expected[written] = values
    assert not run(action, dst, *sources, chip=chip).findings
    assert dst.tolist() == expected.tolist()


@each_form
@pytest.mark.parametrize("operands", ["tensors", "scalar", "scalar first", "element"])
def test_compare(operands, form):
    a, b, less = numbers(F32), numbers(F32), asc.CMPMODE.LT
    binary, unary = with_record(form, asc.BinaryRepeatParams, 3), with_record(form, asc.UnaryRepeatParams, 2)
    left = a[form.at(1)]
    action, holds = {
        "tensors": (lambda y, a, b: asc.compare(y, a, b, less, *binary), left < b[form.at(2)]),
        "scalar": (lambda y, a, b: asc.compare_scalar(y, a, 1.0, less, *unary), left < 1),
        "scalar first": (lambda y, a, b: asc.compare_scalar(y, 1.0, a, less, *unary), left > 1),
        "element": (lambda y, a, b: asc.compare_scalar(y, a, b[3], less, *unary), left < b[3]),
    }[operands]
    bits = np.zeros(256 if isinstance(form, Counted) else 192, bool)
    bits[form.lanes] = holds
    assert_writes(action, np.arange(bits.size // 8), np.packbits(bits, bitorder="little"), numbers(U8), a, b)


@each_mask_form
def test_compare_into_the_register(form):
    def action(y, a, b):
        asc.compare(a, b, asc.CMPMODE.GE, form.mask, asc.BinaryRepeatParams(*form.blocks, *form.repeats))
        asc.get_cmp_mask(y)

    a, b, bits, first_repeat = numbers(F32), numbers(F32), np.zeros(128, bool), slice(len(form.enabled))
    bits[form.enabled] = (a[form.at(1)] >= b[form.at(2)])[first_repeat]
    assert_writes(action, np.arange(16), np.packbits(bits, bitorder="little"), numbers(U8), a, b, chip=A2)


@each_form
@pytest.mark.parametrize("operands", ["first bits", "tensors", "scalar", "scalar first"])
def test_select(operands, form):
    mask, a, b = numbers(U8), numbers(F32), numbers(F32)
    by_register, with_scalar, with_tensor = asc.SelMode
    ending, left, right = with_record(form, asc.BinaryRepeatParams, 3), a[form.at(1)], b[form.at(2)]
    arguments, chosen, otherwise = {
        "first bits": (lambda a, b: (a, b, by_register), left, right),
        "tensors": (lambda a, b: (a, b, with_tensor), left, right),
        "scalar": (lambda a, b: (a, 7.0, with_scalar), left, 7),
        "scalar first": (lambda a, b: (7.0, a, with_scalar), 7, left),
    }[operands]

    def action(y, mask, a, b):
        asc.select(y, mask, *arguments(a, b), *ending)

    bits = bits_of(mask)[form.lanes % 64 if operands == "first bits" else form.lanes]
    assert_writes(action, form.at(0), np.where(bits, chosen, otherwise), numbers(F32), mask, a, b)


@each_mask_form
@pytest.mark.parametrize("register_holds", ["bits", "scalar"])
def test_select_with_preset_state(register_holds, form):
    mask, a, b = numbers(U8), numbers(F32), numbers(F32)
    ending = 3, asc.BinaryRepeatParams(*form.blocks, *form.repeats)

    def action(y, mask, a, b):
        asc.set_vector_mask(0, sum(1 << lane for lane in form.enabled), dtype=asc.float32, mode=asc.MaskMode.NORMAL)
        if register_holds == "bits":
            asc.set_cmp_mask(mask)
            asc.select(y, a, b, *ending, asc.SelMode.VSEL_CMPMASK_SPR)
        else:
            asc.set_cmp_mask(b)
            asc.select(y, mask, a, *ending)
        asc.reset_mask()

    if register_holds == "bits":
        values = np.where(bits_of(mask)[form.lanes % 64], a[form.at(1)], b[form.at(2)])
    else:
        values = np.where(bits_of(mask)[form.lanes], a[form.at(1)], b[0])
    assert_writes(action, form.at(0), values, numbers(F32), mask, a, b, chip=A2)


@each_form
def test_duplicate_and_the_index_vector(form):
    ending = with_dst_strides(form)
    assert_writes(lambda y: asc.duplicate(y, 2.5, *ending), form.at(0), 2.5, numbers(F32), chip=A2)
    assert_writes(lambda y: asc.create_vec_index(y, 10, *ending), form.at(0), 10 + form.lanes, numbers(F32), chip=A2)


@each_form
def test_copy(form):
    x, ending = numbers(F32), with_record(form, asc.CopyRepeatParams, 2)
    assert_writes(lambda y, x: asc.copy(y, x, *ending), form.at(0), x[form.at(1)], numbers(F32), x)


@each_form
def test_gather_and_scatter(form):
    x, order = numbers(F32), np.random.default_rng(0).permutation(512)
    offsets, indexed = (4 * order).astype(U32), 10 + order[form.lanes]
    if isinstance(form, Counted):
        ending, regular = form.ending(), form.lanes
    else:
        ending, regular = form.ending(form.repeats[0]), form.at(0, block_stride=1)
    assert_writes(lambda *tensors: asc.gather(*tensors, 40, *ending), regular, x[indexed], numbers(F32), x, offsets)
    assert_writes(lambda *tensors: asc.scatter(*tensors, 40, *ending), indexed, x[regular], numbers(F32), x, offsets)


@each_form
@pytest.mark.parametrize("which", ["max", "min", "sum"])
def test_reductions_of_a_tensor(which, form):
    x, repeats = numbers(F32), np.zeros(256, F32)
    if isinstance(form, Counted):
        ending, covered = form.ending(), x[form.lanes]
    else:
        ending, covered = form.ending(form.repeats[1]), x[form.at(1, block_stride=1)]

    def action(y, x):
        getattr(asc, f"reduce_{which}")(y, x, asc.LocalTensorAuto(asc.float32, 64), *ending)

    repeats[form.lanes] = covered
    value = {"max": covered.max(), "min": covered.min(), "sum": tree_sum(repeats)}[which]
    assert_writes(action, 0, value, numbers(F32), x, chip="atlas-inference")


@each_mask_form
def test_cast_deq_to_8_bits(form):
    def action(y, x):
        asc.set_deq_scale(1.5, 3, True)
        asc.cast_deq(y, x, *with_record(form, asc.UnaryRepeatParams, 2))

    x = numbers(np.int16)
    written, read = (places(form.enabled, 3, np.int16, form.blocks[at], form.repeats[at]).ravel() for at in (0, 1))
    low_halves = written // 16 * 32 + written % 16
    values = np.clip(np.rint(1.5 * x[read]) + 3, -128, 127)
    assert_writes(action, low_halves, values, numbers(np.int8, size=2 * SIZE), x, chip=A2)


@pytest.mark.parametrize(("pattern", "period", "kept"), [(1, 2, 0), (2, 2, 1), *((3 + n, 4, n) for n in range(4))])
def test_gather_mask_with_strides(pattern, period, kept):
    x = numbers(F32)
    values = x[places(range(kept, 64, period), 3, F32, 2, 5).ravel()]

    def action(y, x):
        assert asc.gather_mask(y, x, pattern, False, 0, asc.GatherMaskParams(2, 3, 5, 0)) == values.size

    assert_writes(action, np.arange(values.size), values, numbers(F32), x, chip=A2)


def test_the_calls_of_950_that_take_only_a_count():
    x, by, first = numbers(U32), numbers(np.int32, 0, 1) % 9, np.arange(200)
    assert_writes(lambda y, x: asc.duplicate(y, x[3], 200), first, x[3], numbers(U32), x)
    assert_writes(lambda *tensors: asc.shift_left(*tensors, 200), first, (x << by)[first], numbers(U32), x, by)
    for picked in (0, 1):

        def action(y, other, x, picked=picked):
            asc.de_interleave(*((other, y) if picked else (y, other)), x, 400)

        assert_writes(action, first, x[picked:400:2], numbers(U32), numbers(U32), x)


@pytest.mark.parametrize("dtype", [F32, U8])
def test_trans_data_to_5hd_of_other_widths(dtype):
    x, in_block = numbers(dtype), 32 // np.dtype(dtype).itemsize

    def action(y, x):
        lists = [[tensor[in_block * block] for block in range(16)] for tensor in (y, x)]
        asc.trans_data_to_5hd(*lists, asc.TransDataTo5HDParams(dtype is U8, False, 1, 0, 0))

    block, element = np.indices((16, min(in_block, 16))).reshape(2, -1)
    written = 32 * element + 16 + block if dtype is U8 else 8 * (2 * element + block // 8) + block % 8
    assert_writes(action, written, x[in_block * block + element], numbers(dtype), x, chip=A2)
