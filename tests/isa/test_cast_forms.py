"""Which elements a Cast reads and writes: counts, masks, repeats and strides."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.isa import Repeats, Stride
from npusim.numerics import TYPES
from tests.chain_oracle import converted
from tests.isa.bench import FILL, Bench
from tests.oracle import BITS
from tests.samples import as_input

DENSE = (Stride(1, 4), Stride(1, 8))
PAIRS = [("float32", "float16"), ("float16", "float32"), ("float16", "int4"), ("int8", "float16"), ("int64", "int32")]


def element_at(lane, repeat, stride, bits):
    """The manual's address formula, in elements."""
    bit = 256 * (repeat * stride.repeat + lane * bits // 256 * stride.block) + lane * bits % 256
    return bit // bits


@st.composite
def forms(draw):
    src, dst = draw(st.sampled_from(PAIRS))
    width, unit = 2048 // max(BITS[src], BITS[dst]), 2 if dst == "int4" else 1
    strides = (
        Stride(draw(st.integers(1, 3)), draw(st.integers(0, 25))),
        Stride(draw(st.integers(0, 3)), draw(st.integers(0, 25))),
    )
    times, form = draw(st.integers(0, 4)), draw(st.sampled_from(["mask", "bits", "counter"]))
    if form == "counter":
        total = unit * draw(st.integers(0, 4 * width // unit))
        return src, dst, Repeats(total, times, strides, counter=True), [divmod(i, width) for i in range(total)]
    if form == "mask":
        mask = unit * draw(st.integers(0, 150 // unit))
        lanes = range(min(mask, width))
    else:
        lanes = [unit * i + j for i in sorted(draw(st.sets(st.integers(0, width // unit - 1)))) for j in range(unit)]
        mask = divmod(sum(1 << lane for lane in lanes), 2**64)[::-1]
    return src, dst, Repeats(mask, times, strides), [(repeat, lane) for repeat in range(times) for lane in lanes]


@given(forms())
def test_masks_and_strides_follow_the_address_formula(form):
    src, dst, repeats, enabled = form
    inputs = converted(np.random.default_rng(0).integers(0, 15, 4096).astype(np.uint8) - 7, "int8", src)
    bench = Bench()
    x, y = bench.ub(as_input(inputs, src)), bench.ub(8192, dst)
    expected, results = bench.codes(y), converted(inputs, src, dst)
    for repeat, lane in enabled:
        written, read = (element_at(lane, repeat, s, BITS[t]) for s, t in zip(repeats.strides, (dst, src), strict=True))
        expected[written] = results[read]
    bench.run(bench.row("cast", y, x, extent=repeats, mode="none"))
    assert bench.codes(y).tolist() == expected.tolist() and not bench.warnings


@pytest.fixture
def bench():
    return Bench()


@pytest.mark.parametrize("count", [0, 1, 17, 64 * 300 + 1])
def test_the_count_form_has_no_repeat_limit_and_leaves_the_rest(bench, count):
    values = np.arange(20000, dtype=np.float32) % 1000
    x, y = bench.ub(values), bench.ub(20000, "float16")
    bench.run(bench.row("cast", y, x, extent=count, mode="rint"))
    assert (bench.values(y, count) == values[:count]).all() and (bench.codes(y)[count:] == FILL * 257).all()


def test_the_default_strides_are_not_dense_when_widths_differ(bench):
    x, y = bench.ub(np.arange(128, dtype=np.float32)), bench.ub(256, "float16")
    bench.run(bench.row("cast", y, x, extent=Repeats(64, 2, (Stride(), Stride())), mode="rint"))
    assert bench.values(y)[[63, 128]].tolist() == [63, 64] and bench.codes(y)[64] == FILL * 257


def test_int4_packs_the_even_element_low(bench):
    x, y = bench.ub(np.float16([1, -2])), bench.ub(2, "int4")
    bench.run(bench.row("cast", y, x, extent=2, mode="rint"))
    assert bench.core.view(y)[0] == 0xE1


def test_narrowing_in_place(bench):
    x = bench.ub(np.arange(1000, dtype=np.float32))
    y = x.viewed_as(TYPES["float16"])
    bench.run(bench.row("cast", y, x, extent=1000, mode="rint"))
    assert bench.values(y, 1000).tolist() == list(range(1000))


def test_the_second_mask_word_is_ignored_for_32_bits(bench):
    x, y = bench.ub(np.ones(128, np.float32)), bench.ub(128, "float16")
    bench.run(bench.row("cast", y, x, extent=Repeats((0, 2**64 - 1), 1, DENSE), mode="rint"))
    assert (bench.codes(y) == FILL * 257).all() and bench.warnings == ["portability"]


@pytest.mark.parametrize(
    ("chip", "src", "dst", "extent", "mode", "wording"),
    [
        ("atlas-a2", "float32", "int8", 64, "rint", "unsupported: atlas-a2 has no Cast instruction from float32 to"),
        ("atlas-a2", "float32", "bfloat16", 64, "none", "takes rint, floor, ceil, round, trunc, but not none"),
        ("atlas-a2", "float16", "float32", 64, "rint", "takes none, but not rint"),
        ("atlas-inference", "float32", "float16", 64, "rint", "takes none, odd, but not rint. Products that have it"),
        ("atlas-a2", "float16", "int4", 63, "rint", "misaligned: Cast must take four-bit elements in pairs"),
        ("atlas-a2", "float16", "int4", Repeats((0b110, 0), 1, DENSE), "rint", "in pairs"),
        ("atlas-a2", "float32", "float16", Repeats(64, 256, DENSE), "rint", "repeat-limit"),
        ("atlas-a2", "float32", "float16", Repeats(64, 1, (Stride(0, 4), Stride())), "rint", "block stride of 0"),
        ("atlas-a2", "float32", "float16", Repeats(64, 1, (Stride(1, 256), Stride())), "rint", "from 0 to 255"),
        ("atlas-a2", "float32", "float16", 1025, "rint", "out-of-bounds"),
        ("ascend-950", "float64", "float32", Repeats(32, 1, DENSE), "rint", "only the count form"),
        ("ascend-950", "complex64", "complex32", Repeats(32, 1, DENSE), "rint", "only the count form"),
    ],
)
def test_illegal_casts(chip, src, dst, extent, mode, wording):
    bench = Bench(chip)
    assert wording in bench.refusal(
        bench.row("cast", bench.ub(1024, dst), bench.ub(1024, src), extent=extent, mode=mode)
    )


def test_operands_must_be_aligned_and_in_ub(bench):
    x, y = bench.ub(128, "float32"), bench.ub(128, "float16")
    assert "multiple of 16 elements" in bench.refusal(bench.row("cast", y.moved(16), x, extent=8, mode="rint"))
    assert "UB only" in Bench().refusal(bench.row("cast", y, bench.gm(128, "float32"), extent=8, mode="rint"))


def test_widening_in_place_is_refused(bench):
    y = bench.ub(1000, "float32")
    assert bench.refusal(bench.row("cast", y, y.viewed_as(TYPES["float16"]), extent=1000, mode="none")).startswith(
        "overlap"
    )
