"""DataCopy and DataCopyPad: the bytes that they move, and those that they must leave."""

import numpy as np
import pytest

from npusim.isa import Copy, CopyPad, Padding
from tests.isa.bench import FILL, Bench

RAMP = np.arange(1, 257, dtype=np.int16)
UNTOUCHED = int(np.uint16(FILL * 257).view(np.int16))


def ramp(first, count):
    return list(range(first, first + count))


@pytest.mark.parametrize(("src", "dst"), [("gm", "ub"), ("ub", "gm"), ("ub", "ub")])
def test_strides_are_gaps(src, dst):
    bench = Bench()
    x, y = getattr(bench, src)(RAMP), getattr(bench, dst)(128, "int16")
    bench.run(Copy(y, x, 32, bursts=3, src_gap=64, dst_gap=32))
    gap = [UNTOUCHED] * 16
    assert bench.values(y).tolist() == ramp(1, 16) + gap + ramp(49, 16) + gap + ramp(97, 16) + gap * 3


@pytest.mark.parametrize(("count", "moved"), [(20, 16), (15, 0), (32, 32), (0, 0)])
def test_datacopy_drops_a_tail(count, moved):
    bench = Bench()
    y = bench.ub(48, "int16")
    bench.run(Copy(y, bench.gm(RAMP).moved(2), 2 * count))
    assert bench.values(y).tolist() == ramp(2, moved) + [UNTOUCHED] * (48 - moved)
    assert bench.warnings == ["dropped-tail"] * (count != moved)


def test_a_padded_store_writes_exactly_its_bytes():
    bench = Bench()
    y = bench.gm(16, "int16")
    bench.run(CopyPad(y.moved(2), bench.ub(RAMP), 6, bursts=2, src_gap=32, dst_gap=4))
    assert bench.values(y).tolist() == [UNTOUCHED, 1, 2, 3, UNTOUCHED, UNTOUCHED, 33, 34, 35] + [UNTOUCHED] * 7


@pytest.mark.parametrize(
    ("chip", "padding", "first", "second"),
    [
        ("atlas-a2", Padding(), [1, 2, 3] + [1] * 13, [5, 6, 7] + [5] * 13),
        ("atlas-a2", Padding(0, 0, 9), [1, 2, 3] + [1] * 13, [5, 6, 7] + [5] * 13),
        ("ascend-950", Padding(0, 0, 9), [1, 2, 3] + [9] * 13, [5, 6, 7] + [9] * 13),
        ("atlas-a2", Padding(2, 1, -9), [-9, -9, 1, 2, 3] + [-9] * 11, [-9, -9, 5, 6, 7] + [-9] * 11),
        ("atlas-a2", Padding(0, 14, 0), [1, 2, 3] + [0] * 29, [5, 6, 7] + [0] * 29),
    ],
)
def test_a_padded_load_fills_to_the_next_block(chip, padding, first, second):
    bench = Bench(chip)
    y = bench.ub(96, "int16")
    bench.run(CopyPad(y, bench.gm(RAMP), 6, bursts=2, src_gap=2, dst_gap=32, padding=padding))
    expected = first + [UNTOUCHED] * 16 + second
    assert bench.values(y).tolist() == expected + [UNTOUCHED] * (96 - len(expected))


@pytest.mark.parametrize(("compact", "taken"), [(True, 160), (False, 192)])
def test_compact_bursts_are_padded_once(compact, taken):
    bench = Bench("ascend-950")
    y = bench.ub(128, "int16")
    bench.run(CopyPad(y, bench.gm(RAMP), 48, bursts=3, padding=Padding(value=0), compact=compact))
    got = bench.values(y)
    assert 2 * np.count_nonzero(got != UNTOUCHED) == taken and got[got > 0].tolist() == ramp(1, 72)


def test_950_can_reread_one_burst():
    bench = Bench("ascend-950")
    y = bench.ub(48, "int16")
    bench.run(CopyPad(y, bench.gm(RAMP), 32, bursts=3, src_gap=-32))
    assert bench.values(y).tolist() == ramp(1, 16) * 3


@pytest.mark.parametrize(
    ("chip", "type_name", "copy", "fields", "wording"),
    [
        ("atlas-inference", "int16", CopyPad, {}, "no DataCopyPad for int16"),
        ("atlas-training", "int16", CopyPad, {}, "no DataCopyPad"),
        ("atlas-200i-a2", "int64", CopyPad, {}, "no DataCopyPad for int64"),
        ("atlas-a2", "int16", CopyPad, {"length": 5}, "not a whole number of int16"),
        ("atlas-a2", "int16", CopyPad, {"compact": True}, "no compact mode"),
        ("atlas-a2", "int16", CopyPad, {"bursts": 2, "src_gap": -32}, "GM gap"),
        ("atlas-a2", "int16", CopyPad, {"padding": Padding(17, 0, 0)}, "left padding"),
        ("atlas-a2", "int64", CopyPad, {"padding": Padding(1, 0, 7)}, "with 0 only"),
        ("atlas-a2", "int16", Copy, {"bursts": 4096}, "0 to 4,095 bursts"),
        ("atlas-a2", "int16", Copy, {"bursts": 2, "src_gap": 16}, "multiple of 32"),
        ("atlas-a2", "int16", Copy, {"length": 1024}, "out-of-bounds"),
    ],
)
def test_illegal_loads(chip, type_name, copy, fields, wording):
    bench = Bench(chip)
    assert wording in bench.refusal(copy(bench.ub(256, type_name), bench.gm(256, type_name), **{"length": 32} | fields))


@pytest.mark.parametrize(
    ("chip", "dst", "src", "wording"),
    [
        ("atlas-a2", ("gm", "int16"), ("gm", "int16"), "GM to GM"),
        ("atlas-a2", ("ub", "float16"), ("gm", "int16"), "never converts"),
        ("atlas-200i-a2", ("ub", "int16"), ("ub", "int16"), "cannot copy within UB"),
    ],
)
def test_illegal_operands(chip, dst, src, wording):
    bench = Bench(chip)
    assert wording in bench.refusal(Copy(*(getattr(bench, space)(16, name) for space, name in (dst, src)), 32))
