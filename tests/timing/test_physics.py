"""What must hold on any chip: better hardware is never slower, and nothing beats a peak. The cases are seeded."""

import json

import pytest

import npusim
from benchmarks.fast_paths import fast_path_error, random_cast, random_work
from npusim.chips import products, socs

SLACK = 1.01
BETTER = {"memory_gbs": 2, "l2_gbs": 1.5, "vector_bytes_per_cycle": 2, "dma_outstanding": 2}


@pytest.mark.parametrize("seed", range(24))
def test_fast_paths_are_within_a_percent_of_the_full_simulation(seed):
    assert fast_path_error(random_work(seed, largest=2**25)) <= 0.01


def test_fast_paths_hold_where_cores_take_turns_at_a_memory_that_is_not_saturated():
    assert fast_path_error({"src": "int8", "to": "int64", "shape": "4M", "cores": 10, "tile": 2048}) <= 0.01


@pytest.mark.parametrize("cache", ["warm", "dirty"])
def test_fast_paths_wait_for_a_backlog_of_stores_to_clear(cache):
    assert fast_path_error({"src": "float32", "to": "int8", "shape": "64M", "cache": cache}) <= 0.01


@pytest.mark.parametrize("seed", [*range(100, 124), 172, 348])  # in the last two, reads pass write-throughs
def test_better_hardware_or_a_warmer_cache_never_costs_more(seed):
    cast = random_cast(seed)
    chip, cycles = cast["chip"], npusim.estimate(**cast).cycles
    for name, factor in BETTER.items():
        better = npusim.load_chip(chip, {name: getattr(chip, name) * factor})
        assert npusim.estimate(**cast | {"chip": better}).cycles <= SLACK * cycles, name
    # With a second queue the first cores take more of a busy memory, which can delay the last core.
    assert npusim.estimate(**cast | {"chip": npusim.load_chip(chip, {"dma_queues": 2})}).cycles <= 1.1 * cycles
    assert npusim.estimate(**cast, icache="warm").cycles <= SLACK * cycles
    warm, cold, dirty = (npusim.estimate(**cast | {"cache": state}).cycles for state in ("warm", "cold", "dirty"))
    assert warm <= SLACK * cold and cold <= SLACK * dirty


@pytest.mark.parametrize("seed", range(200, 224))
def test_nothing_beats_a_peak(seed):
    cast = random_cast(seed, largest=2**29)
    cast["chip"] = chip = npusim.load_chip(cast["chip"], {"gm_bytes": 2**40})
    result = npusim.estimate(**cast)
    read, written = (tensor.nbytes for tensor in result.program.tensors)
    from_memory = read - chip.l2_bytes if cast["cache"] in ("auto", "warm") else read
    nanoseconds = 1000 * result.time_us
    assert (from_memory + max(0, written - chip.l2_bytes)) / nanoseconds <= chip.memory_gbs
    assert (read + written) / nanoseconds <= chip.l2_gbs
    assert max(result.timing.busy.values()) <= result.timing.cycles


@pytest.mark.parametrize("product", products())
def test_no_shipped_efficiency_is_over_one(product):
    assert all(max(chip.memory_efficiency, chip.l2_efficiency) <= 1 for chip in map(npusim.load_chip, socs(product)))


def latency_bound(**overrides):
    chip = npusim.load_chip("atlas-a2", overrides)
    return npusim.estimate("float32", "float16", "64K", chip=chip, cores=1, tile=64, buffers=1, cache="cold").time_us


def test_a_faster_clock_does_not_shorten_memory_latency():
    assert 0.85 < latency_bound(clock_mhz=3600) / latency_bound() < 1


def test_a_latency_that_is_given_in_cycles_stays_in_cycles(tmp_path):
    (tmp_path / "old.toml").write_text('version = 1\nextends = "atlas-a2"\nmiss_latency_cycles = 900\n')
    old = npusim.load_chip(tmp_path / "old.toml")
    faster = npusim.load_chip(old, {"clock_mhz": 3600})
    assert [(each.miss_latency_cycles, each.miss_latency_ns) for each in (old, faster)] == [(900, 500), (900, 250)]
    timed = npusim.load_chip(npusim.load_chip(old, {"miss_latency_ns": 100}), {"clock_mhz": 3000})
    assert (timed.miss_latency_cycles, timed.miss_latency_ns) == (300, 100)


def sustained_gbs(chip, level):
    return getattr(chip, f"{level}_gbs") * getattr(chip, f"{level}_efficiency")


@pytest.mark.parametrize(
    ("soc", "lines", "level", "sustained"),
    [
        ("Ascend910B", ["memory_efficiency = 1.3"], "memory", 864 * 1.3),  # as the first release's calibrate wrote it
        ("Ascend310B1", ["Memory_Efficiency = 0.22"], "memory", 204 * 0.22),
        ("Ascend910B", ["memory_efficiency = 0.5", "memory_gbs = 1000"], "memory", 500),
        ("Ascend910B", ["memory_gbs = 1000", "memory_efficiency = 0.5"], "memory", 500),
        ("Ascend910B3", ["memory_efficiency = 0.5"], "memory", 875),
        ("Ascend950PR_9589", ["l2_efficiency = 0.5"], "l2", 2600),
    ],
)
def test_an_efficiency_in_a_chip_file_or_trace_keeps_its_meaning(tmp_path, trace, soc, lines, level, sustained):
    (tmp_path / "old.toml").write_text("\n".join(["version = 1", f'extends = "{soc}"', *lines]))
    old_trace = trace("\n".join([f"chip {soc}", *(f"set {line}" for line in lines), "launch k, blocks=1", "end"]))
    for chip in (npusim.load_chip(tmp_path / "old.toml"), npusim.run_trace(old_trace).results[0].chip):
        assert sustained_gbs(chip, level) == pytest.approx(sustained)


def test_a_multiple_of_an_efficiency_in_a_chip_file_is_of_the_memory_as_shipped(tmp_path):
    (tmp_path / "half.toml").write_text('extends = "310b"\nmemory_efficiency = "0.5x"')
    half, whole = (sustained_gbs(npusim.load_chip(each), "memory") for each in (tmp_path / "half.toml", "310b"))
    assert half == pytest.approx(whole / 2)


@pytest.mark.parametrize("options", [("--set", "memory_efficiency=0.5"), ("--icache", "warm")])
def test_an_emitted_trace_keeps_an_efficiency_and_the_instruction_cache(cli, options):
    cast = "estimate", "--from", "float32", "--to", "float16", "--shape", "64K", "--chip", "310b", "--api", "vector"
    plain, changed = (json.loads(cli(*cast, *each, "--emit", "a.trace", "--json").stdout) for each in ((), options))
    assert plain["cycles"] != changed["cycles"] == json.loads(cli("run", "a.trace", "--json").stdout)["cycles"]
    cli(*cast, "--emit", "plain.trace")
    assert json.loads(cli("run", "plain.trace", *options, "--json").stdout)["cycles"] == changed["cycles"]


@pytest.mark.parametrize(("cache", "limit"), [("warm", "L2"), ("dirty", "main memory")])
def test_a_report_says_which_bandwidth_is_the_limit(cli, cache, limit):
    options = "--from", "float32", "--to", "float16", "--shape", "16M", "--cache", cache, "--chip", "Ascend910B4"
    assert f"the bandwidth of {limit}" in cli("estimate", *options).stdout
    answer = npusim.estimate("float32", "float16", "16M", cache=cache, chip="Ascend910B4").to_dict()
    assert (answer["bottleneck"], answer["memory_limit"]) == ("memory", limit)


def test_tune_offers_the_architects_parameters():
    levers = {
        each.parameter: each for each in npusim.tune("float32", "int8", "1M", cores=1, tile=4096, buffers=2).levers
    }
    assert levers["vector_bytes_per_cycle"].speedup > 1.05
    assert (levers["dma_queues"].better_value, levers["dma_outstanding"].better_value) == (2, 35)


def test_a_device_carries_the_instruction_cache_over_three_kernels():
    cast, *others = (npusim.estimate("float32", to, "512K").program for to in ("float16", "int32", "int64", "int8"))
    device = npusim.device("atlas-a2", cache="warm")
    for program in (cast, *others[:2], cast, *others, cast):
        device.launch(program, checked=False)
    first, second, third = (each for each in device.results if each.program is cast)
    assert [each.timing.icache for each in (first, second, third)] == ["cold", "warm", "cold"]
    assert second.time_us < 0.6 * first.time_us
    with pytest.raises(npusim.UsageError, match="instruction cache"):
        npusim.estimate("float32", "float16", 8, icache="tepid")
