"""Each rule of the timing model by itself, to the cycle, on a chip whose figures are round."""

import pytest

import npusim
from npusim.isa import (
    Barrier,
    Buffer,
    Copy,
    Flag,
    Operand,
    ScalarWork,
    SetFlag,
    SyncAll,
    Tensor,
    WaitFlag,
    vector_instruction,
)
from npusim.numerics import TYPES
from npusim.program import Group, Loop, Program
from npusim.timing import L2, time_launch

HALF, FLOAT = TYPES["float16"], TYPES["float32"]
KIB, MIB = 2**10, 2**20
# At 1,000 MHz a nanosecond is a cycle, and a GB/s is a byte a cycle. Whatever a test does not set is free.
FREE = """launch_ns core_launch_ns kernel_start_cycles issue_cycles flag_issue_cycles flag_latency_cycles
    copy_interval_cycles burst_overhead_bytes turnaround_ns write_back_ns_per_kib"""
ROUND = dict.fromkeys(FREE.split(), 0) | {
    "clock_mhz": 1000,
    "launch_exponent": 1,
    "launch_stagger": 1,
    "l2_bytes": MIB,
    "memory_gbs": 1e9,
    "memory_efficiency": 1,
    "l2_gbs": 1e9,
    "l2_efficiency": 1,
    "read_bytes_per_cycle": 128,
    "miss_bytes_per_cycle": 64,
    "write_bytes_per_cycle": 32,
    "hit_latency_cycles": 200,
    "miss_latency_cycles": 500,
    "write_latency_cycles": 100,
    "vector_startup_cycles": 20,
    "cast_startup_cycles": 30,
    "narrowing_repeat_cycles": 1,
}
INSTANT = {
    **dict.fromkeys(["read_bytes_per_cycle", "miss_bytes_per_cycle", "write_bytes_per_cycle"], 1e9),
    **dict.fromkeys(["hit_latency_cycles", "miss_latency_cycles", "write_latency_cycles"], 0),
}


def chip(**figures):
    return npusim.load_chip("atlas-a2", ROUND | figures)


def widening(count):
    return vector_instruction(chip(), "cast", ub(64 * KIB, FLOAT), ub(), extent=count, mode="none")


def ub(address=0, dtype=HALF):
    return Operand(Buffer("ub", address, 64 * KIB), dtype)


def gm(name, **place):
    return Operand(Tensor(name, HALF, (2**29,), 2**30), HALF, **place)


def load(size, name="x", bursts=1, gap=0, **place):
    return Copy(ub(), gm(name, **place), size, bursts, src_gap=gap)


def store(size, name="y", **place):
    return Copy(gm(name, **place), ub(), size)


def streamed(copy, total, **options):
    return Loop(total // (8 * KIB), (copy(8 * KIB, step=8 * KIB, **options),))


def program(*body, blocks=1):
    return Program("test", (), (Group(range(blocks), body),))


def launches(card, *programs):
    l2, timings = L2(card, "cold"), []
    for each in programs:
        found, l2 = time_launch(each, card, l2)
        timings.append(found)
    return timings


def timing(*body, blocks=1, cache="cold", shortcuts=True, record=False, **figures):
    card = chip(**figures)
    return time_launch(program(*body, blocks=blocks), card, L2(card, cache), shortcuts=shortcuts, record=record)[0]


def cycles(*body, **options):
    return round(timing(*body, **options).cycles)


def test_a_launch_costs_dispatch_then_an_interval_for_each_further_core():
    figures = {"launch_ns": 500, "core_launch_ns": 10, "kernel_start_cycles": 300}
    assert cycles(**figures) == 800
    assert cycles(blocks=17, **figures) == 800 + 16 * 10
    assert cycles(blocks=17, launch_exponent=0.5, **figures) == 800 + 4 * 10


def test_an_early_block_keeps_its_share_of_the_head_start():
    found = timing(ScalarWork(50), blocks=2, core_launch_ns=1000, launch_stagger=0.25, record=True)
    assert [span.start for span in found.spans] == [750, 1000]


def test_blocks_beyond_the_cores_wait_for_a_free_one():
    assert [cycles(ScalarWork(1000), blocks=blocks, cores=4) for blocks in (4, 5, 8, 9)] == [1000, 2000, 2000, 3000]


def test_a_copy_takes_its_latency_and_its_bytes_at_the_ports_rate():
    assert cycles(load(8192), cache="warm") == 200 + 8192 // 128
    assert cycles(load(8192)) == 500 + 8192 // 64
    assert cycles(store(8192)) == 100 + 8192 // 32


def test_copies_overlap_their_latencies_unless_a_barrier_parts_them():
    first, second = load(8192), load(8192, offset=8192)
    assert cycles(first, second) == 500 + 2 * 128
    assert cycles(first, Barrier("mte2"), second) == 2 * (500 + 128)


def test_reads_and_writes_have_a_port_each():
    assert cycles(load(8192), store(8192)) == 500 + 128


def test_small_copies_keep_the_shortest_interval():
    assert cycles(Loop(100, (load(128, step=128),)), copy_interval_cycles=20) == 500 + 100 * 20


def test_a_queue_has_only_so_many_copies_in_flight():
    loads = Loop(8, (load(8192, step=8192),))
    assert cycles(loads, dma_outstanding=1) == 8 * (128 + 500)
    assert cycles(loads, dma_outstanding=2) == 4 * (128 + 500) + 128
    assert cycles(loads, dma_outstanding=8) == 8 * 128 + 500


def test_each_dma_queue_has_its_own_port():
    loads = Loop(8, (load(8192, step=8192),))
    assert [cycles(loads, dma_queues=count) for count in (2, 3, 8)] == [500 + 4 * 128, 500 + 3 * 128, 500 + 128]
    assert cycles(loads, dma_queues=2, dma_outstanding=1) == 4 * (128 + 500)


def test_a_wider_vector_unit_shortens_the_repeats_but_not_the_start_up():
    assert [cycles(widening(4096), vector_bytes_per_cycle=width) for width in (128, 512)] == [30 + 128, 30 + 32]


@pytest.mark.parametrize("shortcuts", [False, True])
@pytest.mark.parametrize(("mib", "moved"), [(0.5, 0.125), (64, 63.25)])
def test_a_share_of_each_write_goes_to_memory_at_once_and_never_again(mib, moved, shortcuts):
    found = timing(streamed(store, int(mib * MIB)), write_through=0.25, shortcuts=shortcuts)
    assert found.memory_bytes == pytest.approx(moved * MIB, rel=0.001)


def test_a_warm_instruction_cache_saves_its_parts_of_the_launch():
    launch = {"core_launch_ns": 100, "launch_stagger": 0.2, "icache_launch_share": 0.75}
    card = chip(kernel_start_cycles=300, icache_start_cycles=200, **launch)
    cold, warm = (time_launch(program(blocks=5), card, L2(card), icache=state)[0] for state in ("cold", "warm"))
    assert (cold.cycles, warm.cycles) == pytest.approx((4 * 100 + 300, 4 * (20 + 80 / 4) + 100))


def test_a_misaligned_burst_moves_whole_lines():
    assert cycles(load(2048, bursts=8, gap=2048)) == 500 + 8 * 2048 // 64
    assert cycles(load(2048, bursts=8, gap=2048, offset=32)) == 500 + 8 * (2048 + 512) // 64


def test_each_burst_costs_shared_bandwidth_beyond_its_data():
    assert cycles(load(128, bursts=64, gap=896), burst_overhead_bytes=32, memory_gbs=1, **INSTANT) == 64 * (128 + 32)


def test_a_flag_waits_for_the_copy_to_complete():
    flag, cast = Flag("mte2", "vector"), widening(4096)
    found = timing(load(8192), SetFlag(flag), WaitFlag(flag), cast, flag_latency_cycles=7)
    assert round(found.cycles) == (500 + 128) + 7 + (30 + 64)
    assert round(found.stalls["vector"]["mte2"]) == 500 + 128 + 7


def test_the_scalar_unit_stalls_on_a_full_queue():
    body = *[widening(70 * 64)] * 10, ScalarWork(5000)
    assert cycles(*body, queue_depth=10) == 5000
    # The tenth Cast gets a place when the eighth leaves the queue and starts, after seven of 100 cycles.
    assert cycles(*body, queue_depth=2) == 700 + 5000


def test_issue_bounds_a_run_of_short_instructions():
    found = timing(Loop(100, (widening(64),)), issue_cycles=50)
    assert (round(found.cycles), found.bottleneck) == (100 * 50 + 31, "scalar")


def test_sync_all_releases_everyone_after_the_last_arrival():
    assert cycles(SyncAll(), ScalarWork(40), blocks=3, core_launch_ns=100, sync_all_cycles=1000) == 200 + 1000 + 40


@pytest.mark.parametrize(
    ("y", "z", "expected"),
    [(0x10100, 0x20000, 20 + 64), (0x10000, 0x20000, 20 + 2 * 64), (0x10100, 0x4020, 20 + 64 + 63 * 0.5)],
    ids=["none", "two reads in one group", "a read and a write in one bank"],
)
def test_bank_conflicts_come_from_addresses(y, z, expected):
    add = vector_instruction(chip(), "add", ub(z, FLOAT), ub(0, FLOAT), ub(y, FLOAT), extent=4096)
    assert timing(add, write_conflict_cycles=0.5).cycles == expected


@pytest.mark.parametrize(("to", "per_cycle"), [("float16", 64), ("float8_e4m3fn", 32), ("int64", 16)])
def test_register_loops_run_at_the_documented_rates(to, per_cycle):
    short, long = (npusim.estimate("float32", to, n, chip="atlas-350", cores=1) for n in (1024, 1024 + 4096))
    assert long.pipes["vector"].busy_cycles - short.pipes["vector"].busy_cycles == pytest.approx(4096 / per_cycle)


@pytest.mark.parametrize("shortcuts", [False, True])
@pytest.mark.parametrize(("blocks", "bytes_per_cycle"), [(1, 64), (4, 256), (16, 500)])
def test_throughput_is_the_ports_sum_up_to_the_bandwidth(blocks, bytes_per_cycle, shortcuts):
    reads = streamed(load, 2 * MIB, core_step=2 * MIB)
    found = cycles(reads, blocks=blocks, memory_gbs=500, shortcuts=shortcuts)
    assert found == pytest.approx(500 + blocks * 2 * MIB / bytes_per_cycle, rel=0.005)


def test_hits_share_the_bandwidth_of_l2():
    reads = streamed(load, MIB, core_step=MIB)
    assert cycles(reads, blocks=8, cache="warm", l2_bytes=8 * MIB, l2_gbs=512, **INSTANT) == 8 * MIB / 512


@pytest.mark.parametrize(
    ("cache", "mib", "moved"),
    [
        ("warm", 0.25, 0),
        ("cold", 0.25, 0.25),  # the writes stay in L2
        ("dirty", 0.25, 0.5),
        ("cold", 8, 8 + 7.5),  # half of L2 is left dirty
        ("bypass", 8, 8 + 7),  # all of it is
        ("dirty", 8, 16),
    ],
)
@pytest.mark.parametrize("shortcuts", [False, True])
def test_reads_and_write_backs_share_one_budget(cache, mib, moved, shortcuts):
    tile, flag = 8 * KIB, Flag("mte2", "mte3")
    turn = load(tile, step=tile), SetFlag(flag), WaitFlag(flag), store(tile, step=tile), Barrier()
    found = timing(Loop(int(mib * MIB) // tile, turn), cache=cache, memory_gbs=1, shortcuts=shortcuts, **INSTANT)
    assert found.memory_bytes == pytest.approx(moved * MIB, rel=0.002)
    assert found.cycles == pytest.approx(moved * MIB, rel=0.002, abs=1)


def test_a_read_that_forces_write_backs_loses_time():
    card = chip(memory_gbs=1, turnaround_ns=300, write_back_ns_per_kib=10, **INSTANT)
    _, reading = launches(card, program(streamed(store, MIB)), program(load(8 * KIB)))
    assert round(reading.cycles) == 2 * 8 * KIB + 300 + 8 * 10


@pytest.mark.parametrize(("mib", "fetches"), [(0.5, 1), (2, 3)])
def test_data_is_reused_within_a_kernel_only_if_it_fits(mib, fetches):
    assert timing(*[streamed(load, int(mib * MIB))] * 3).memory_bytes == pytest.approx(fetches * mib * MIB)


def test_a_read_that_bypasses_l2_is_fetched_every_time():
    assert timing(*[streamed(load, MIB // 2, bypass_l2=True)] * 3).memory_bytes == pytest.approx(1.5 * MIB)


def test_a_launch_hits_what_the_last_one_wrote_until_it_is_pushed_out():
    writer, reader = program(streamed(store, MIB // 2)), program(streamed(load, MIB // 2, name="y"))
    _, *later = launches(chip(), writer, reader, program(streamed(load, MIB)), reader)
    assert [each.memory_bytes for each in later] == [0, pytest.approx(MIB + MIB // 2), pytest.approx(MIB // 2)]


def test_the_writes_of_many_small_launches_are_each_written_back_once():
    writers = [program(store(8 * KIB, offset=index * 8 * KIB)) for index in range(40)]
    assert launches(chip(), *writers, program(streamed(load, 2 * MIB)))[-1].memory_bytes == pytest.approx(
        2 * MIB + 320 * KIB
    )


def test_cores_that_read_the_same_lines_at_once_are_slowed():
    figures = INSTANT | {"hit_latency_cycles": 100, "l2_gbs": 1, "same_line_slowdown": 2}
    apart, together = (cycles(load(8192, core_step=step), blocks=2, cache="warm", **figures) for step in (8192, 0))
    assert (apart, together) == (100 + 2 * 8192, 100 + 3 * 8192)


def test_auto_is_half_warm_at_its_limit():
    found = timing(streamed(load, MIB // 4), cache="auto", warm_limit=0.25)
    assert (found.cache, found.warmth, found.memory_bytes) == ("partly warm", 0.5, pytest.approx(MIB // 8))


def test_a_loop_that_only_hits_is_skipped():
    found = timing(Loop(10**6, (load(8192), Barrier("mte2"))))
    assert found.skips
    assert found.cycles == pytest.approx((500 + 128) + (10**6 - 1) * (200 + 64), abs=1)
