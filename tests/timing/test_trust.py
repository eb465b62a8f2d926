"""What a result says about trusting its time."""

import math

import numpy as np
import pytest

import npusim
from benchmarks.kernels import stream
from npusim.errors import Location
from npusim.frontends import asc, asc2
from npusim.isa import ScalarWork
from npusim.program import Group, Program
from npusim.runtime.trust import likely_range


def test_the_two_doubts_add_as_the_sides_of_a_right_angle():
    low, high = likely_range(100, math.exp(0.3), 100 / math.exp(0.4), 100, doubt=1)
    assert (low, high) == pytest.approx((100 / math.exp(0.5), 100 * math.exp(0.3)))


def test_the_range_spans_warm_and_dirty_unless_the_state_is_named():
    trust = npusim.estimate("float32", "float16", "4M").to_dict()["trust"]
    warm, dirty = (npusim.estimate("float32", "float16", "4M", cache=state) for state in ("warm", "dirty"))
    assert (trust["warm_us"], trust["dirty_us"]) == (warm.time_us, dirty.time_us)
    assert trust["low_us"] < warm.time_us < warm.trust.high_us < dirty.trust.low_us < dirty.time_us < trust["high_us"]
    assert f"{trust['high_us']:.1f} us" in trust["summary"]


@pytest.mark.parametrize(
    ("chip", "src", "dst", "basis", "words"),
    [
        ("Ascend910B4", "float32", "bfloat16", "silicon", "timed on this architecture (typical error"),
        ("atlas-a3", "float32", "bfloat16", "silicon", "other SoCs"),
        ("atlas-a2", "float16", "int16", "related kernels", "not this one"),
        ("atlas-a2", "float16", "int8/row", "related kernels", "other kernels"),
        ("atlas-350", "float32", "float8_e4m3fn", "related kernels", "no cast has been timed"),
        ("atlas-350", "float16", "int8/row", "silicon", "quantisers were timed"),
        ("atlas-200i-a2", "float32", "float16", "assumptions", "too few timings"),
        ("atlas-a2", "int32", "uint64", "assumptions", "order of magnitude"),
    ],
)
def test_one_short_sentence_names_the_evidence(chip, src, dst, basis, words):
    result = npusim.estimate(src, dst, 64, chip=chip, api="vector" if "200i" in chip else None)
    trust = result.trust
    assert trust.basis == basis and words in trust.summary
    assert len(trust.summary) < 120 and ". " not in trust.summary
    assert 0 < trust.typical_error <= 1 and trust.low_us < result.time_us < trust.high_us
    assert not (basis == "assumptions" and "typical error" in trust.summary)


def test_an_empty_cast_has_an_empty_range():
    trust = npusim.estimate("float32", "float16", 0).trust
    assert (trust.low_us, trust.high_us, trust.assumed_share) == (0, 0, 0)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("memory_gbs", 9000),
        ("memory_gbs", {"value": 9000, "basis": "measured", "source": "a dream"}),
        ("cast_rates.float32.bfloat16", 512),
    ],
)
def test_changed_hardware_inherits_no_track_record(name, value):
    shipped, changed = (
        npusim.estimate("fp32", "bf16", 64, chip=npusim.load_chip("atlas-a2", each)).trust
        for each in ({}, {name: value})
    )
    assert changed.basis == "assumptions" and name.partition(".")[0] in changed.summary
    assert changed.typical_error > 2 * shipped.typical_error and "typical error" not in changed.summary
    assert changed.high_us / changed.low_us > 1.5 * shipped.high_us / shipped.low_us


def test_an_override_that_changes_nothing_keeps_the_record():
    chip = npusim.load_chip("atlas-a2", {"cores": 48, "gm_bytes": 2**40, "name": "mine"})
    assert npusim.estimate("fp32", "bf16", 64, chip=chip).trust.basis == "silicon"


def test_a_users_kernel_is_not_said_to_rest_on_silicon():
    trust = npusim.device("atlas-a2").launch(stream(1024, 512), checked=False).trust
    assert (trust.basis, trust.assumed_share) == ("related kernels", 0)


@asc2.jit
def exp_and_log(x: asc2.GlobalAddress, y: asc2.GlobalAddress):
    tile = asc2.copy_in(asc2.global_tensor(x, [4096]), [0], [4096])
    for _ in asc2.range(100):
        tile = asc2.log(asc2.exp(tile))
    asc2.copy_out(tile, asc2.global_tensor(y, [4096]), [0])


def test_a_kernel_reports_the_share_of_its_time_that_is_assumed():
    costs = {f"repeat_cycles.{name}": 8 for name in npusim.load_chip("atlas-a2").repeat_cycles}
    with npusim.device("atlas-a2", overrides=costs) as device:
        exp_and_log[1](np.ones(4096, np.float32), np.zeros(4096, np.float32))
    result = device.results[0]
    assert result.trust.assumed_share == pytest.approx(result.pipes["vector"].busy_cycles / result.cycles, rel=0.01)
    assert result.trust.assumed_share > 0.9 and result.trust.typical_error > 0.4


def test_a_kernel_that_is_mostly_assumed_quotes_no_typical_error():
    with npusim.device("atlas-inference") as device:
        exp_and_log[1](np.ones(4096, np.float32), np.zeros(4096, np.float32))
    trust = device.results[0].trust
    assert trust.basis == "assumptions" and "typical error" not in trust.summary
    assert f"{trust.assumed_share:.0%} of the time rests on assumed costs" in trust.summary


@asc.jit
def multiply_and_add(value: float, steps: asc.ConstExpr):
    for _ in range(steps):
        value = value * 0.5 + 1


def test_scalar_arithmetic_is_charged_in_python_and_said_not_to_be_in_cpp():
    results = []
    for steps in (0, 1000):
        with npusim.device("atlas-a2") as device:
            multiply_and_add[1](3.0, steps)
        results += device.results
    assert results[1].cycles - results[0].cycles == 6000  # a dependent multiply-add was measured at six cycles
    assert results[1].trust.counts_scalar_arithmetic
    body = (ScalarWork(10, where=Location("kernel.cpp", 3, "cpp")),)
    compiled = npusim.device("atlas-a2").launch(Program("kernel", (), (Group(range(1), body),)))
    assert "scalar arithmetic in C++ is not counted" in compiled.trust.summary
