"""What rows cost, worked out by hand from the figures in the chip files."""

import pytest

import npusim
from npusim.frontends.trace import run_trace, write_trace
from npusim.isa import Buffer, Operand
from tests.isa.bench import Bench

STARTUP = 22  # of an arithmetic instruction on Atlas A2
COUNT, REPEATS = 4096, 64  # of float32


def operands(count, type_name="float32"):
    """The destination has a bank of its own, and the first two sources use different bank groups."""
    addresses = (0, 65536, 2 * 65536 + 256, 2 * 65536 + 32768)[:count]
    return [Operand(Buffer(f"at{address}", address, 16384), npusim.numerics.TYPES[type_name]) for address in addresses]


def cycles(name, sources, overrides=None, **arguments):
    bench = Bench(overrides=overrides)
    return bench.row(name, *operands(1 + sources), **arguments).cycles(bench.core.chip)


def test_a_division_takes_twice_as_long_a_repeat_as_an_addition():
    assert cycles("add", 2, extent=COUNT) == STARTUP + REPEATS
    assert cycles("div", 2, extent=COUNT) == STARTUP + 2 * REPEATS
    assert cycles("sqrt", 1, extent=COUNT) == STARTUP + 2 * REPEATS


def test_the_tile_routines_take_time():
    assert cycles("tile_compare", 2, extent=COUNT, relation="lt") == STARTUP + REPEATS
    assert cycles("tile_select", 3, extent=COUNT) == STARTUP + REPEATS
    assert cycles("tile_broadcast", 1, length=COUNT) == STARTUP + REPEATS
    assert cycles("tile_reduce", 1, op="add", length=64, outer=64) == 2 * STARTUP + 2 * REPEATS
    assert cycles("tile_exp", 1, extent=COUNT) == STARTUP + 4 * REPEATS


def test_reduce_max_pays_for_each_round():
    """64 repeats leave 128 values and indices, which are two repeats, and those leave one."""
    assert cycles("reduce_max", 2, extent=COUNT) == 3 * STARTUP + 7 * (64 + 2 + 1)


def test_a_type_that_the_chip_lacks_is_emulated():
    bench = Bench()
    chip, add = bench.core.chip, bench.row("tile_add", *operands(3, "int64"), extent=320)
    assert add.cycles(chip) == pytest.approx(chip.emulated_startup_cycles + 10 * chip.emulated_repeat_cycles)
    assert add.cost_is_assumed(chip)


@pytest.mark.parametrize(
    ("overrides", "repeat"),
    [
        ({"repeat_cycles.div": 2}, 2),
        ({"repeat_cycles.div.by_type.float32": 3}, 3),
        ({"repeat_cycles.div.by_type.float16": 3}, 2),
        ({"repeat_cycles": {"div": {"value": 5, "basis": "measured", "source": "My card"}}}, 5),
    ],
)
def test_a_cost_can_be_overridden(overrides, repeat):
    assert cycles("div", 2, overrides, extent=COUNT) == STARTUP + repeat * REPEATS


def test_a_new_value_holds_for_every_type():
    typed = npusim.load_chip("atlas-a2", {"repeat_cycles.div.by_type.float32": 3})
    chip = npusim.load_chip(typed, {"repeat_cycles.div": 7})
    assert chip.repeat_cycles["div"].of(npusim.numerics.TYPES["float32"]) == 7
    assert npusim.load_chip("atlas-a2", chip.overrides).repeat_cycles == chip.repeat_cycles


def test_an_overridden_cost_goes_into_a_trace(tmp_path):
    first, second = tmp_path / "first.trace", tmp_path / "second.trace"
    first.write_text("npusim-trace 1\nlaunch k\nbuffer a float32 [4096]\nsqrt a, a, count=4096\nend")
    slow = npusim.load_chip("atlas-a2", {"repeat_cycles.sqrt": {"value": 50, "source": "My card"}})
    results = run_trace(first, chip=slow).results
    write_trace(results, second)
    assert run_trace(second).results[0].cycles == results[0].cycles > run_trace(first).results[0].cycles


def test_a_cost_says_whether_it_is_only_assumed():
    def is_assumed(name, chip="atlas-a2", overrides=None):
        bench = Bench(chip, overrides)
        return bench.row(name, *operands(3), extent=64).cost_is_assumed(bench.core.chip)

    assert not is_assumed("add")
    assert is_assumed("add", "atlas-training") and is_assumed("add", overrides={"repeat_cycles.add": 1})


@pytest.mark.parametrize(
    ("overrides", "wording"),
    [
        ({"repeat_cycles.dvi": 2}, "Did you mean 'div'"),
        ({"repeat_cycles.div": -1}, "Write it as in: repeat_cycles.div = 2"),
        ({"repeat_cycles.div": "fast"}, "Write it as in"),
        ({"repeat_cycles": 3}, "Write it as in"),
        ({"repeat_cycles.div.by_type.flot16": 3}, "Did you mean 'float16'"),
        ({"arithmetic.ad": "float16"}, "Did you mean 'add'"),
        ({"quirks.add": "slow"}, "Unknown operation 'add'"),
    ],
)
def test_a_wrong_entry_is_refused(overrides, wording):
    with pytest.raises(npusim.NpusimError, match=wording):
        npusim.load_chip("atlas-a2", overrides)
