"""Whole operators: the fast paths and L2's states."""

from itertools import pairwise

import pytest

import npusim
from npusim.chips import PARAMETERS, products


@pytest.mark.parametrize(
    ("chip", "src", "dst", "size", "tuning"),
    [
        ("atlas-a2", "float32", "float16", "16M", {}),
        ("atlas-a2", "float32", "float16", "12M", {"cache": "warm"}),
        ("atlas-a2", "float16", "float32", 2_981_215, {"tile": 2048, "buffers": 3, "cores": 45}),
        ("atlas-a2", "int32", "float32", 2_460_679, {"cache": "bypass", "cores": 21}),
        ("atlas-a2", "float32", "int8", "24M", {}),
        ("atlas-a2", "float32", "float16", "8M", {"cores": 1, "tile": 8192}),
        ("Ascend910B4", "float32", "bfloat16", "96M", {"cache": "cold"}),
        ("Ascend910B4", "float16", "float32", "2M", {"cache": "dirty", "tile": 512, "buffers": 1}),
        ("atlas-350", "float16", "int8", "8M", {"cache": "dirty", "tile": 2048, "buffers": 1}),
        ("atlas-350", "float32", "float8_e4m3fn", "128M", {}),
        ("atlas-training", "float32", "float16", "64M", {}),
        ("atlas-inference", "float16", "float32", "32M", {"cache": "warm"}),
    ],
)
def test_fast_paths_stay_within_a_percent_of_the_full_simulation(chip, src, dst, size, tuning):
    quick, full = (npusim.estimate(src, dst, size, chip=chip, shortcuts=on, **tuning) for on in (True, False))
    assert not full.timing.skips and set(full.timing.core_groups.values()) == {1}
    assert quick.cycles == pytest.approx(full.cycles, rel=0.01)
    assert quick.timing.busy["vector"] == pytest.approx(full.timing.busy["vector"], rel=0.01)
    assert quick.timing.memory_bytes == pytest.approx(full.timing.memory_bytes, rel=0.02)


@pytest.mark.parametrize(
    ("chip", "src", "dst", "size", "cache", "cores"),
    [
        ("atlas-a2", "float16", "float32", 11_245_096, "warm", (9, 48)),
        ("Ascend910B4", "float32", "float16", 6_482_367, "dirty", (31, 40)),
    ],
)
def test_fast_paths_leave_the_next_launch_the_right_bytes_in_l2(chip, src, dst, size, cache, cores):
    chip = npusim.load_chip(chip, {"l2_bytes": 24 * 2**20})
    programs = [npusim.estimate(src, dst, size, chip=chip, cores=count).program for count in cores]
    devices = [npusim.device(chip, cache=cache, shortcuts=on) for on in (True, False)]
    quick, full = ([device.launch(program, checked=False) for program in programs] for device in devices)
    assert max(quick[0].timing.core_groups.values()) > 1
    assert quick[1].cycles == pytest.approx(full[1].cycles, rel=0.01)


@pytest.mark.parametrize("chip", ["atlas-a2", "atlas-350", "atlas-training", "atlas-inference"])
@pytest.mark.parametrize("cache", ["auto", "warm", "cold", "dirty", "bypass"])
def test_a_huge_estimate_simulates_few_instructions(chip, cache):
    result = npusim.estimate("float32", "float16", "1G", chip=chip, cache=cache)
    assert len(result.timeline().spans) < 20_000


def test_l2_states_are_in_order():
    warm, cold, dirty = (
        npusim.estimate("fp32", "fp16", "16M", cache=state).cycles for state in ("warm", "cold", "dirty")
    )
    assert 1.5 * warm < cold < dirty / 1.2


@pytest.mark.parametrize("chip", ["atlas-a2", "atlas-training"])
def test_auto_moves_smoothly_from_warm_to_dirty(chip):
    results = [npusim.estimate("float32", "float16", int(2 ** (step / 2)), chip=chip) for step in range(34, 55)]
    assert (results[0].timing.cache, results[-1].timing.cache) == ("warm", "dirty")
    assert all(1 <= after.cycles / before.cycles < 2.5 for before, after in pairwise(results))
    assert all(0.99 * each.trust.warm_us <= each.time_us <= 1.01 * each.trust.dirty_us for each in results[::4])


@pytest.mark.parametrize("product", products())
def test_every_timing_figure_has_evidence(product):
    timed = [name for name, each in PARAMETERS.items() if each.unit not in ("yes/no", "count", "bits")]
    assert set(timed) <= npusim.load_chip(product).evidence.keys()
