"""Tensors, copies, queues and flags."""

import numpy as np
import pytest

from npusim.frontends import asc
from npusim.frontends.asc import HardEvent, TPosition
from npusim.isa import SetFlag
from tests.kernels.helpers import assert_replays, failure, gm, inside, instructions, kinds, launch, lines, loaded

X = np.arange(1, 129, dtype=np.float16)


@asc.jit
def add_by_hand(x, y, z, length, tiles, last_flag: asc.ConstExpr = True):
    """Fixed addresses and hand-written flags, with two halves of each buffer taking turns."""
    x_gm, y_gm, z_gm = (gm(address + asc.get_block_idx() * length, length) for address in (x, y, z))
    tile = length // tiles
    size = 2 * tile * x.dtype.sizeof()
    x_local = asc.LocalTensor(x.dtype, TPosition.VECIN, 0, 2 * tile)
    y_local = asc.LocalTensor(x.dtype, TPosition.VECIN, size, 2 * tile)
    z_local = asc.LocalTensor(dtype=x.dtype, pos=TPosition.VECOUT, addr=2 * size, tile_size=2 * tile)
    for i in range(tiles):
        half = i % 2
        asc.data_copy(x_local[half * tile :], x_gm[i * tile :], tile)
        asc.data_copy(y_local[half * tile], y_gm[i * tile], count=tile)
        asc.set_flag(HardEvent.MTE2_V, half)
        asc.wait_flag(HardEvent.MTE2_V, half)
        asc.add(z_local[half * tile :], x_local[half * tile :], y_local[half * tile :], tile)
        asc.set_flag(HardEvent.V_MTE3, half)
        asc.wait_flag(HardEvent.V_MTE3, half)
        asc.data_copy(z_gm[i * tile :], z_local[half * tile :], tile)
        if last_flag:
            asc.set_flag(event=HardEvent.MTE3_MTE2, event_id=half)
            asc.wait_flag(event=HardEvent.MTE3_MTE2, event_id=half)


def test_a_kernel_with_its_own_addresses_and_flags(tmp_path):
    x, y = np.random.default_rng(0).random((2, 4096), np.float32)
    z = np.zeros_like(x)
    result = launch(add_by_hand, x, y, z, 512, 4, cores=8)
    assert (z == x + y).all() and not result.findings
    assert_replays(result, {"x": x, "y": y}, {"z": z}, tmp_path)
    finding = failure(add_by_hand, x, y, z, 512, 4, False, cores=8)
    assert "Race, write after read" in finding.message and "of x_local in UB" in finding.message
    assert finding.count == 8 * 2
    assert not launch(add_by_hand, x, y, z, 512, 4, False, cores=8, insert_sync=True).findings


@asc.jit
def queued(x, y, buffers, tile):
    pipe = asc.TPipe()
    inputs = asc.TQue(TPosition.VECIN, 1)
    outputs = asc.TQue(pos=TPosition.VECOUT, depth=1)
    pipe.init_buffer(inputs, buffers, tile * x.dtype.sizeof())
    pipe.init_buffer(que=outputs, num=buffers, len=tile * y.dtype.sizeof())
    for start in range(0, x.size, tile):
        local = inputs.alloc_tensor(x.dtype)
        asc.data_copy(local, gm(x)[start:], tile)
        inputs.enque(local)
        source, result = inputs.deque(x.dtype), outputs.alloc_tensor(y.dtype)
        asc.cast(result, source, asc.RoundMode.CAST_NONE, tile)
        outputs.enque(result)
        inputs.free_tensor(source)
        result = outputs.deque(y.dtype)
        asc.data_copy(gm(y)[start:], result, tile)
        outputs.free_tensor(result)


@pytest.mark.parametrize("chip", ["atlas-a2", "ascend-950", "atlas-inference", "atlas-training", "atlas-200i-a2"])
def test_queues_issue_real_flags_and_two_buffers_overlap(chip, tmp_path):
    x = np.random.default_rng(0).standard_normal(8 * 8192, np.float32)
    y = np.zeros(x.size, np.float16)
    single, double = (launch(queued, x, y, buffers, 8192, chip=chip) for buffers in (1, 2))
    assert (y == x.astype(np.float16)).all() and not single.findings and not double.findings
    assert {each.flag.event for each in instructions(double, SetFlag)} == {"MTE2_V", "V_MTE2", "V_MTE3", "MTE3_V"}
    assert double.cycles < single.cycles
    assert_replays(double, {"x": x}, {"y": y}, tmp_path)


def test_a_bound_queue_orders_a_load_and_a_store():
    @asc.jit
    def kernel(x, y):
        queue = asc.TQueBind(TPosition.VECIN, TPosition.VECOUT, 2)
        asc.TPipe().init_buffer(queue, 2, 64)
        for start in range(0, 128, 32):
            local = queue.alloc_tensor(x.dtype)
            asc.data_copy(local, gm(x)[start:], 32)
            queue.enque(local)
            local = queue.deque(x.dtype)
            asc.data_copy(gm(y)[start:], local, 32)
            queue.free_tensor(local)

    y = np.zeros_like(X)
    result = launch(kernel, X, y)
    assert (y == X).all() and not result.findings
    assert {each.flag.event for each in instructions(result, SetFlag)} == {"MTE2_MTE3", "MTE3_MTE2"}


def test_a_queue_protects_by_its_position_not_by_what_the_kernel_did():
    @asc.jit
    def kernel(y, position: asc.ConstExpr):
        queue = asc.TQue(position, 1)
        asc.TPipe().init_buffer(queue, 1, 256)
        local = queue.alloc_tensor(y.dtype)
        asc.duplicate(local, 1, 128)
        queue.enque(local)
        asc.data_copy(gm(y), queue.deque(y.dtype), 128)

    assert not launch(kernel, X.copy(), TPosition.VECOUT).findings
    assert failure(kernel, X.copy(), TPosition.VECIN).kind == "race"
    result = launch(kernel, X.copy(), TPosition.VECCALC, allow=["race"])
    assert kinds(result) == ["portability", "race"] and "orders nothing" in result.findings[0].message


def test_a_queue_of_depth_0_fills_in_the_tensor_that_it_is_given():
    @asc.jit
    def kernel(x, y):
        queue, local = asc.TQueBind(TPosition.VECIN, TPosition.VECOUT, 0), asc.LocalTensor(x.dtype)
        asc.TPipe().init_buffer(queue, 1, 256)
        queue.alloc_tensor(local)
        asc.data_copy(local, gm(x), 128)
        queue.enque(local)
        queue.deque(local)
        asc.data_copy(gm(y), local, 128)
        queue.free_tensor(local)

    assert not launch(kernel, X, y := np.zeros_like(X)).findings and (y == X).all()


def test_awkward_names_and_values_survive_a_trace(tmp_path):
    @asc.jit
    def kernel(core, end, 输入):
        float16 = asc.LocalTensorAuto(asc.half, 64)
        loop = asc.LocalTensorAuto(asc.int64, 4)
        asc.duplicate(float16, float("nan"), 64)
        asc.maxs(float16[16:], loaded(输入, 16), -np.inf, 16)
        asc.duplicate(float16[32:], -0.0, 16)
        padding = asc.DataCopyPadExtParams(asc.half, True, 1, 1, np.inf)
        asc.data_copy_pad(float16[48:], gm(输入), asc.DataCopyExtParams(1, 6), padding)
        asc.duplicate(loop, 2**62 + 1, 4)
        loop.set_value(1, -1)
        asc.data_copy(gm(core), float16, 64)
        asc.data_copy(gm(end), loop, 4)
        asc.data_cache_clean_and_invalid(gm(end), asc.CacheLine.SINGLE_CACHE_LINE)

    halves, wide = np.zeros(64, np.float16), np.zeros(4, np.int64)
    result = launch(kernel, halves, wide, X, chip="ascend-950")
    assert wide.tolist() == [2**62 + 1, -1, 2**62 + 1, 2**62 + 1] and np.signbit(halves[32])
    assert_replays(result, {result.program.tensors[2].name: X}, {"core": halves, "end": wide}, tmp_path)


def queue_of(buffers, depth=1):
    queue = asc.TQue(TPosition.VECIN, depth)
    asc.get_tpipe_ptr().init_buffer(queue, buffers, 64)
    return queue


def twice(call, tensor):
    call(tensor), call(tensor)


@pytest.mark.parametrize(
    ("misuse", "text"),
    [
        (lambda q: [q.alloc_tensor(asc.half) for _ in range(3)], "waits forever. Call free_tensor first"),
        (lambda q: q.deque(asc.half), "deque finds queue empty"),
        (lambda q: twice(q.free_tensor, q.alloc_tensor(asc.half)), "already free"),
        (lambda q: twice(q.enque, q.alloc_tensor(asc.half)), "already enqueued"),
        (lambda q: [q.enque(q.alloc_tensor(asc.half)) for _ in range(2)], "is full: its depth is 1"),
        (lambda q: q.enque(queue_of(1).alloc_tensor(asc.half)), "the queue that it came from"),
        (lambda q: queue_of(7), "may hold 8 buffers in all"),
        (lambda q: [asc.get_tpipe_ptr().init_buffer(asc.TBuf(), 32) for _ in range(63)], "64 buffers in all"),
        (lambda q: asc.TPipe(), "Only one TPipe"),
        (lambda q: asc.TQue(TPosition.VECOUT).alloc_tensor(asc.half), "Call init_buffer first"),
        (lambda q: asc.TBuf().get(asc.half), "Call init_buffer first"),
        (lambda q: [asc.get_tpipe_ptr().alloc_event_id(HardEvent.V_S) for _ in range(9)], "All 8 ids of V_S"),
    ],
)
def test_queue_misuse(misuse, text):
    @asc.jit
    def kernel():
        asc.TPipe()
        misuse(queue_of(2))

    finding = failure(kernel)
    assert finding.kind == "queue-misuse" and text in finding.message
    assert finding.locations[0].file == __file__


def test_a_pipe_places_buffers_upward_and_hands_out_event_ids():
    @asc.jit
    def kernel():
        pipe, buf = asc.TPipe(), asc.TBuf(TPosition.VECCALC)
        pipe.init_buffer(buf, 100)
        queue = queue_of(2, depth=2)
        first, second = queue.alloc_tensor(asc.half), queue.alloc_tensor(asc.int32)
        assert (buf.get(asc.half).get_size(), buf.get(asc.half, 5).get_length()) == (64, 10)
        assert (first.get_phy_addr(), second.get_phy_addr(), second.get_position()) == (128, 192, TPosition.VECIN)
        assert buf.get_with_offset(8, 64, asc.float32).get_phy_addr() == 64
        queue.enque(second), queue.enque(first)
        assert [queue.deque(asc.half).get_phy_addr() for _ in "ab"] == [192, 128]

        event = HardEvent.V_S
        assert [pipe.fetch_event_id(event), pipe.alloc_event_id(event), pipe.alloc_event_id(event)] == [0, 0, 1]
        pipe.release_event_id(0, event)
        assert pipe.fetch_event_id(event) == 0
        pipe.reset()
        pipe.init_buffer(buf=buf, len=32)
        assert buf.get(asc.half).get_phy_addr() == 0
        pipe.destroy()
        assert asc.TPipe() is asc.get_tpipe_ptr()

    assert not launch(kernel).findings


def test_views_sizes_and_allocators():
    @asc.jit
    def kernel(x):
        whole, part = gm(x), gm(x + 8, 100)
        assert (whole.get_size(), part.get_size(), part[10:].get_size(), part.dtype) == (128, 100, 90, asc.half)
        assert (part.get_value(0), part[2].get_value(1)) == (9, 12)
        allocator = asc.LocalMemAllocator(asc.Hardware.UB)
        first, second = (allocator.alloc(TPosition.VECIN, asc.half, 20) for _ in "ab")
        assert (first.get_phy_addr(), second.get_phy_addr(), second[16:].get_phy_addr()) == (0, 40, 72)
        auto = asc.LocalTensorAuto(asc.float32, [4, 8])
        assert (auto.get_size(), auto.get_length(), auto.get_phy_addr()) == (32, 128, 96)
        auto.set_size(4)
        assert auto.get_size() == 4

    assert not launch(kernel, X).findings


def test_element_access_gets_its_flags_from_the_compiler():
    @asc.jit
    def kernel(x, y):
        local = asc.LocalTensor(x.dtype, TPosition.VECIN, 0, 16)
        asc.data_copy(local, gm(x), 16)
        local.set_value(0, local.get_value(15) + 0.5)
        asc.data_copy(gm(y), local, 16)

    y = np.zeros(16, np.float16)
    assert not launch(kernel, X, y).findings and y[:2].tolist() == [16.5, 2]
    assert "GetValue on S" in failure(kernel, X, y, auto_sync=False).message


def test_automatic_tensors_of_one_expression_stay_apart_while_they_live(tmp_path):
    @asc.jit
    def kernel(x, y):
        parts = []
        for start in range(0, 128, 32):
            parts.append(loaded(x + start, 32))
        for index, part in enumerate(reversed(parts)):
            asc.data_copy(gm(y)[32 * index :], part, 32)

    y = np.zeros_like(X)
    result = launch(kernel, X, y)
    assert not result.findings and (y.reshape(4, 32) == X.reshape(4, 32)[::-1]).all()
    assert_replays(result, {"x": X}, {"y": y}, tmp_path)


def through_ub(load, size=128, store=None, **named):
    """What `load(local, x_gm)` leaves in a UB of -1s, or what `store(y_gm, local)` leaves in a GM of zeros."""

    @asc.jit
    def kernel(x, y):
        local = asc.LocalTensorAuto(x.dtype, size)
        asc.duplicate(local, -1, size)
        load(local, gm(x))
        store(gm(y), local) if store else asc.data_copy(gm(y), local, size)

    y = np.zeros(size, np.float16)
    return launch(kernel, X, y, **named), y.tolist()


def test_data_copy_counts_gaps_in_blocks_and_drops_an_unaligned_tail():
    _, ub = through_ub(lambda dst, src: asc.data_copy(dst, src, asc.DataCopyParams(2, 1, 2, 1)), 48)
    assert ub == [*range(1, 17), *[-1] * 16, *range(49, 65)]
    result, ub = through_ub(lambda dst, src: asc.data_copy(dst, src, 20), 32)
    assert ub == [*range(1, 17), *[-1] * 16] and "moves 16 of these 20" in result.findings[0].message


@pytest.mark.parametrize(
    ("padding", "chip", "expected"),
    [
        ((True, 2, 1, 9), "atlas-a2", [9, 9, 1, 2, 3, *[9] * 11]),
        ((False, 2, 1, 9), "atlas-a2", [7, 7, 1, 2, 3, *[7] * 11]),
        ((True, 0, 0, 9), "atlas-a2", [1, 2, 3, *[1] * 13]),
        ((True, 0, 0, 9), "ascend-950", [1, 2, 3, *[9] * 13]),
        ((False, 0, 0, 9), "ascend-950", [1, 2, 3, *[1] * 13]),
    ],
)
def test_data_copy_pad_fills_the_block(padding, chip, expected):
    def load(dst, src):
        asc.set_pad_value(7)
        asc.data_copy_pad(dst, src, asc.DataCopyExtParams(1, 6, 0, 0, 0), asc.DataCopyPadExtParams(asc.half, *padding))

    assert through_ub(load, 16, chip=chip)[1] == expected


def test_data_copy_pad_counts_gm_gaps_in_bytes_and_ub_gaps_in_blocks():
    result, y = through_ub(
        lambda dst, src: asc.data_copy_pad(dst, src, asc.DataCopyExtParams(2, 4, 6, 1, 0)),
        48,
        lambda dst, src: asc.data_copy_pad(dst, src, asc.DataCopyExtParams(2, 4, 1, 2, 0)),
    )
    assert y[:7] == [1, 2, 0, 6, 7, 0, 0] and not result.findings  # the filler is never stored


def test_atomic_stores_of_many_cores_add_up():
    @asc.jit
    def kernel(x, y):
        asc.set_atomic_add(x.dtype)
        asc.data_copy(gm(y), loaded(x, 128), 128)
        asc.set_atomic_none()

    y = np.zeros_like(X)
    assert not launch(kernel, X, y, cores=4).findings and (y == 4 * X).all()


def test_a_cache_hint_reaches_the_copies():
    def load(dst, src):
        src.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
        asc.data_copy(dst, src[16:], 16)

    operands = [access.operand for each in instructions(through_ub(load)[0]) for access in each.accesses()]
    assert [(operand.memory.name, operand.bypass_l2) for operand in operands if operand.in_gm] == [("x", 1), ("y", 0)]


def test_barriers_order_what_they_name():
    @asc.jit
    def kernel(x, barrier: asc.ConstExpr):
        local = asc.LocalTensor(x.dtype, TPosition.VECIN, 0, 16)
        asc.data_copy(local, gm(x), 16)
        asc.pipe_barrier(barrier)
        asc.data_copy(local, gm(x)[16:], 16)

    for pipe in (asc.PipeID.PIPE_MTE2, asc.PipeID.PIPE_ALL):
        assert not launch(kernel, X, pipe).findings
    for pipe in (asc.PipeID.PIPE_V, asc.PipeID.PIPE_MTE3):
        assert "Put pipe_barrier(PIPE_MTE2) between them" in failure(kernel, X, pipe).message


@pytest.mark.parametrize(
    ("mistake", "kind", "text"),
    [
        (lambda x, ub: asc.data_copy(ub, gm(x)[120:], 16), "out-of-bounds", "bytes 240 to 272 of x, which has 256"),
        (lambda x, ub: asc.data_copy(ub, gm(x, 8), 16), "out-of-bounds", "was declared to end at 16 bytes"),
        (lambda x, ub: gm(x).get_value(-1), "out-of-bounds", "bytes -2 to 0 of x"),
        (lambda x, ub: asc.data_copy(ub[4:], gm(x), 16), "misaligned", "multiple of 16 elements"),
        (lambda x, ub: ub.reinterpret_cast(asc.int4)[3:], "misaligned", "middle of a byte"),
        (lambda x, ub: asc.abs(ub[16:], ub, 256), "overlap", "a buffer of its own"),
        (lambda x, ub: asc.wait_flag(HardEvent.MTE2_V, 1), "deadlock", "set_flag(MTE2_V, 1)"),
        (lambda x, ub: asc.LocalTensor(asc.half, TPosition.VECIN, 196_608, 16), "ub-overflow", "196,640 bytes"),
        (lambda x, ub: asc.LocalTensorAuto(asc.half, 10**12), "ub-overflow", "2,000,000,000,000"),
    ],
)
def test_faults_name_the_users_line(mistake, kind, text):
    @asc.jit
    def kernel(x):
        mistake(x, asc.LocalTensor(x.dtype, TPosition.VECIN, 0, 512))

    finding = failure(kernel, X)
    assert finding.kind == kind and text in finding.message and "lambda x, ub" in lines(finding)[0]


def test_a_kernel_that_trips_over_the_effect_of_a_fault_reports_the_fault():
    @asc.jit
    def kernel(x):
        assert gm(x).get_value(1) == 0

    assert failure(kernel, np.zeros(1, np.int32)).kind == "out-of-bounds"


def test_an_allowed_access_outside_a_tensor_reads_poison_and_writes_nothing():
    @asc.jit
    def kernel(x, y):
        asc.data_copy(gm(y), loaded(x, 32), 32)

    memory = np.zeros(32, np.uint16)
    result = launch(kernel, np.ones(16, np.uint16), memory[:24], allow=["out-of-bounds"])
    assert memory.tolist() == [1] * 16 + [0xCDCD] * 8 + [0] * 8 and set(kinds(result)) == {"out-of-bounds"}


def test_a_flag_left_raised_and_a_store_by_every_core_are_warnings():
    @asc.jit
    def kernel(x, y):
        asc.set_flag(HardEvent.V_MTE2)
        asc.data_copy(gm(y), loaded(x, 16), 16)

    assert kinds(launch(kernel, X, X.copy(), cores=2)) == ["unpaired-flag", "redundant-write"]


def test_wrong_arguments_say_what_was_expected():
    with pytest.raises(RuntimeError, match="Call set_global_buffer first"):
        inside(lambda: asc.GlobalTensor().get_value(0))
    with pytest.raises(TypeError, match=r"only a start, as in t\[offset:\]"):
        inside(lambda: asc.LocalTensorAuto(asc.half, 32)[:16])
    with pytest.raises(NotImplementedError, match=r"UB only, not TPosition.A1"):
        inside(lambda: asc.TQue(TPosition.A1))


def test_a_small_tensor_past_the_end_of_ub_is_told_to_move():
    finding = failure(asc.jit(lambda: asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 196_000, 256)))
    assert finding.kind == "ub-overflow" and finding.message.endswith(" starts at 196,000. Move it down.")


SPARSE = [asc.SliceInfo(8, 63, 8, 3, 72), asc.SliceInfo(0, 2, 1, 1, 3)]
DENSE = [asc.SliceInfo(0, 47, 0, 3, 48), asc.SliceInfo(0, 1, 0, 1, 2)]


@asc.jit
def by_slices(x, y, sparse: asc.ConstExpr, dense: asc.ConstExpr):
    local = asc.LocalTensorAuto(x.dtype, 96)
    asc.data_copy(local, gm(x), dense, sparse, 2)
    asc.data_copy(gm(y), local, slice_list1=sparse, slice_list2=dense, dim_value=2)


def test_a_copy_by_slices_moves_only_the_runs_that_they_select():
    x = np.arange(1, 217, dtype=np.float32).reshape(3, 72)
    y, expected = np.zeros_like(x), np.zeros_like(x)
    assert launch(by_slices, x, y, SPARSE, DENSE).findings == []
    selected = np.s_[::2], np.r_[8:32, 40:64]
    expected[selected] = x[selected]
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(
    ("dense", "words"),
    [
        ([DENSE[0], asc.SliceInfo(0, 0, 0, 1, 1)], "4 runs of 96 bytes in the source, but 2 runs"),
        ([asc.SliceInfo(0, 47, 0, 3), DENSE[1]], "no size for an axis"),
        ([asc.SliceInfo(0, 47, 0, 0, 48), DENSE[1]], "burst length of 1 or more"),
        (DENSE[:1], "two lists, each of 2"),
    ],
)
def test_slices_that_make_no_sense_are_refused(dense, words):
    x = np.zeros((3, 72), np.float32)
    with pytest.raises(asc.CodegenError, match=words):
        launch(by_slices, x, x.copy(), SPARSE, dense)
