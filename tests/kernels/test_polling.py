"""Blocks that wait for each other by polling GM: they take turns, are ordered by it, and hang only if they must."""

import numpy as np
import pytest

import npusim
from npusim.frontends import asc
from npusim.kernel import polling
from tests.kernels.helpers import assert_replays, failure, gm, launch, lines

APART = 16  # int32 elements in a cache line


@pytest.fixture(autouse=True)
def soon_stuck(monkeypatch):
    monkeypatch.setattr(polling, "_STUCK_READS", 200)
    monkeypatch.setattr(polling, "_STUCK_INSTRUCTIONS", 2000)


def local(address):
    return asc.LocalTensor(asc.int32, asc.TPosition.VECCALC, address, 8)


def flag_pair(event):
    asc.set_flag(asc.HardEvent[event], 0)
    asc.wait_flag(asc.HardEvent[event], 0)


def by_sum(flags, blocks, turn):
    flags.set_value(asc.get_block_idx() * APART, turn)
    while sum(flags.get_value(other * APART) >= turn for other in range(blocks)) < blocks:
        pass


def one_by_one(flags, blocks, turn):
    flags.set_value(asc.get_block_idx() * APART, turn)
    for other in range(blocks):
        while flags.get_value(other * APART) < turn:
            pass


def by_atomic_counter(flags, blocks, turn):
    ones, seen = local(64), local(96)
    asc.duplicate(ones, 1, 8)
    flag_pair("V_MTE3")
    asc.set_atomic_add(asc.int32)
    asc.data_copy(flags, ones, 8)
    asc.set_atomic_none()
    while True:
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(seen, flags, 8)
        if seen.get_value(0) >= turn * blocks:
            return


def through_one_buffer(flags, blocks, turn):
    def flag_of(other):
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(local(96), flags[other * APART :], 8)
        return local(96).get_value(0)

    flags.set_value(asc.get_block_idx() * APART, turn)
    while min([flag_of(other) for other in range(blocks)]) < turn:
        pass


def counting_its_tries(flags, blocks, turn):
    own = asc.get_block_idx() * APART
    for tries in range(10**9):
        flags.set_value(own, turn)
        flags.set_value(own + 1, tries)
        if all(flags.get_value(other * APART) >= turn for other in range(blocks)):
            return


BARRIERS = [by_sum, one_by_one, by_atomic_counter, through_one_buffer, counting_its_tries]


def passing_round(barrier, blocks, turns=2, drains=True):
    """In each turn every block stores a row, and then reads its neighbour's."""

    @asc.jit
    def kernel(flags, rows, out):
        index, row = asc.get_block_idx(), local(0)
        asc.duplicate(row, index, 8)
        for turn in range(turns):
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_copy(gm(rows)[(turn * blocks + index) * 8 :], row, 8)
            if drains:
                flag_pair("MTE3_S")
            barrier(gm(flags), blocks, turn + 1)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_copy(row, gm(rows)[(turn * blocks + (index + 1) % blocks) * 8 :], 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(gm(out)[index * 8 :], row, 8)

    arrays = {"flags": blocks * APART, "rows": turns * blocks * 8, "out": blocks * 8}
    return kernel, {name: np.zeros(size, np.int32) for name, size in arrays.items()}


@pytest.mark.parametrize("barrier", BARRIERS)
def test_a_software_barrier_orders_the_blocks(barrier, tmp_path):
    kernel, arrays = passing_round(barrier, 4)
    before = {name: array.copy() for name, array in arrays.items()}
    result = launch(kernel, *arrays.values(), cores=4)
    assert not result.findings and arrays["out"][::8].tolist() == [2, 3, 0, 1]
    assert_replays(result, before, arrays, tmp_path)


@pytest.mark.parametrize("barrier", [by_sum, one_by_one])
def test_a_signal_does_not_cover_a_store_that_is_still_under_way(barrier):
    kernel, arrays = passing_round(barrier, 3, turns=1, drains=False)
    found = failure(kernel, *arrays.values(), cores=3)
    assert found.kind == "race" and found.facts["memory"] == "rows"


@pytest.mark.parametrize("barrier", BARRIERS)
def test_a_barrier_that_one_block_skips_is_a_deadlock(barrier):
    @asc.jit
    def kernel(flags):
        if asc.get_block_idx() != 1:
            barrier(gm(flags), 3, 1)

    found = failure(kernel, np.zeros(3 * APART, np.int32), cores=3)
    assert found.kind == "deadlock" and "get_value" in lines(found)[0]


def test_polling_for_a_block_that_has_no_core_yet_is_a_deadlock():
    kernel = asc.jit(lambda flags: one_by_one(gm(flags), 9, 1))
    found = failure(kernel, np.zeros(9 * APART, np.int32), cores=9, chip="atlas-inference")
    assert found.kind == "deadlock" and "Launch at most 8" in found.advice


def test_polling_for_a_block_that_waits_at_sync_all_is_a_deadlock():
    @asc.jit
    def kernel(flags):
        if asc.get_block_idx():
            asc.sync_all()
        one_by_one(gm(flags), 2, 1)

    assert failure(kernel, np.zeros(2 * APART, np.int32), cores=2).kind == "deadlock"


def handing_over(producer, awaited):
    """One block stores three values and counts them. The other waits for `awaited` of them, and reads the second."""

    @asc.jit
    def kernel(count, values, out):
        if asc.get_block_idx() == producer:
            for index in range(3):
                gm(values).set_value(index, 10 + index)
                gm(count).set_value(0, index + 1)
        else:
            while gm(count).get_value(0) < awaited:
                pass
            gm(out).set_value(0, gm(values).get_value(1))

    return kernel, *np.zeros((3, APART), np.int32)


@pytest.mark.parametrize("producer", [0, 1])
def test_a_poll_orders_only_what_came_before_the_store_that_ended_it(producer):
    kernel, count, values, out = handing_over(producer, awaited=2)
    assert not launch(kernel, count, values, out, cores=2).findings and out[0] == 11
    found = failure(*handing_over(producer, awaited=1), cores=2)
    assert found.kind == "race" and found.facts["memory"] == "values"


@pytest.mark.parametrize("backwards", [False, True])
def test_order_passes_along_a_chain_of_blocks(backwards):
    @asc.jit
    def kernel(flags, total):
        place = 5 - asc.get_block_idx() if backwards else asc.get_block_idx()
        while place and not gm(flags).get_value((place - 1) * APART):
            pass
        if place in (0, 5):
            gm(total).set_value(0, gm(total).get_value(0) * 10 + place + 1)
        gm(flags).set_value(place * APART, 1)

    total = np.zeros(1, np.int32)
    assert not launch(kernel, np.zeros(6 * APART, np.int32), total, cores=6).findings and total[0] == 16


@pytest.mark.parametrize("reads", [1, 2, 8, 64, 500])
@pytest.mark.parametrize("writer", [0, 1])
def test_reading_often_without_waiting_is_still_a_race(writer, reads):
    @asc.jit
    def kernel(x):
        if asc.get_block_idx() == writer:
            gm(x).set_value(0, 1)
        else:
            sum(gm(x).get_value(0) for _ in range(reads))

    assert failure(kernel, np.zeros(1, np.int32), cores=2).kind == "race"


def test_a_long_loop_that_reads_one_element_and_moves_on_is_no_deadlock():
    @asc.jit
    def kernel(scale, out):
        for index in range(1500):
            gm(out).set_value(asc.get_block_idx() * 1504 + index, gm(scale).get_value(0))

    out = np.zeros(2 * 1504, np.int32)
    assert not launch(kernel, np.int32([7]), out, cores=2).findings and out.sum() == 7 * 3000


@pytest.mark.parametrize("by_copy", [False, True])
@pytest.mark.parametrize("first", [0, 1])
def test_a_block_that_waits_starts_its_work_when_the_other_ends(first, by_copy):
    @asc.jit
    def kernel(flag, waits: asc.ConstExpr):
        while waits and asc.get_block_idx() != first and not gm(flag).get_value(0):
            pass
        work = asc.LocalTensor(asc.int32, asc.TPosition.VECCALC, 0, 16384)
        for _ in range(200):
            asc.duplicate(work, 1, 16384)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        if asc.get_block_idx() == first:
            asc.data_copy(gm(flag), work, 8) if by_copy else gm(flag).set_value(0, 1)

    together, in_turn = (launch(kernel, np.zeros(8, np.int32), waits, cores=2).cycles for waits in (False, True))
    assert 1.9 < in_turn / together < 2.05


@pytest.mark.parametrize("awaited", ["block=1, store=1", "block=7, store=1", "block=0, store=0", "block=-1, store=1"])
def test_a_trace_that_waits_for_a_store_that_never_comes(trace, awaited):
    path = trace(f"tensor x int32 [8]\nlaunch k, blocks=2\nwait_for_store x, length=4, {awaited}\nend")
    with pytest.raises(npusim.ProgramError, match="deadlock"):
        npusim.run_trace(path)
