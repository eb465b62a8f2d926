"""Structs, arrays, buffer pools, the methods of types and scalars, and what the host can ask."""

import struct
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import npusim
from npusim.frontends import asc
from npusim.frontends.scripts import vendor_imports
from tests.kernels.helpers import failure, gm, inside, launch, loaded

VECIN, VECOUT = asc.TPosition.VECIN, asc.TPosition.VECOUT


class Range(asc.Struct, pack=2):
    flag = asc.Field(asc.KnownTypes.bit, default=True)
    start = asc.Field(asc.KnownTypes.int32, default=0)


class Tiling(asc.Struct):
    small = asc.Field(asc.uint8, default=300)
    factor = asc.Field(asc.float32)
    rows = asc.StructField(Range)


def test_a_struct_holds_c_values():
    inner = Range(start=-2)
    tiling = Tiling(factor=0.1, rows=inner)
    inner.start = 5
    tiling.rows.start -= 1
    assert tiling.pack() == struct.pack("<B3xf?xi2x", 44, 0.1, True, -3) and tiling.factor == float(np.float32(0.1))
    for wrong, wording in (({}, "factor of Tiling has no default"), ({"facter": 1}, "Did you mean 'factor'")):
        with pytest.raises(RuntimeError, match=wording):
            Tiling(**wrong)
    with pytest.raises(TypeError, match="not float16"):
        asc.Field(asc.float16)


def test_each_block_gets_its_own_struct():
    seen = []

    @asc.jit
    def kernel(tiling):
        tiling.rows.start += 7
        seen.append((tiling.rows.start, tiling.small.dtype, tiling.small * 6))

    launch(kernel, tiling := Tiling(factor=1), cores=2)
    assert seen == [(7, asc.uint8, 8)] * 2 and tiling.rows.start == 0


def test_an_array_of_scalars():
    array = asc.array(asc.int8, 3, fill_value=1)
    array[asc.number(2, asc.int32)] = 130
    assert list(array) == [1, 1, -126] and len(asc.array(asc.float32, [1, 2])) == 2
    with pytest.raises(ValueError, match="outside this array of 3"):
        array[3]


def test_the_methods_of_types_and_scalars():
    kinds = [
        (t.is_float(), t.is_int(), t.is_signed(), t.is_unsigned(), t.bitwidth) for t in (asc.half, asc.int8, asc.uint32)
    ]
    assert kinds == [(True, False, False, False, 16), (False, True, True, False, 8), (False, True, False, True, 32)]
    assert asc.void.is_void() and not asc.void.is_numeric() and asc.float32.is_float and not asc.int8.is_float
    seven = asc.number(7, asc.int32)
    assert (seven.ceildiv(2), seven.max(9), seven.min(9), seven.logical_and(0), seven.logical_not()) == (4, 9, 7, 0, 0)
    assert asc.TPosition.VECIN + 0 == 9 and asc.CacheRwMode.RW == 3


def test_counting_bits():
    assert asc.scalar_get_count_of_value(0xF0, 1) == 4 and asc.scalar_get_count_of_value(0xF0, 0) == 60
    assert [asc.scalar_get_sff_value(value, 1) for value in (0xF0, 0)] == [4, -1]
    assert asc.scalar_count_leading_zero(0xF0) == 56 and asc.count_bits_cnt_same_as_sign_bit(-16) == 59


def test_vendors_keywords_and_small_methods(capsys):
    @asc.jit
    def kernel(x):
        pipe, queue, buffer = asc.TPipe(), asc.TQue(VECIN, 1, 0), asc.TBuf()
        for _ in range(2):
            pipe.destroy()
            pipe.init()
            pipe.init_buffer(que=queue, num=1, len=64)
            pipe.init_buffer(buf=buffer, num=32)
            local = queue.alloc_tensor(asc.float32)
            asc.data_copy(local, gm(x), intri_params=asc.DataCopyParams(1, 2))
            local.set_user_tag(5)
            queue.enque(local)
            local = queue.deque(asc.float32, asc.TPosition.GM, VECIN)
            view = buffer.alloc_tensor(asc.int32)
            view.set_addr_with_offset(local, 8)
            view.set_buffer_len(8)
            assert (local.get_user_tag(), view.get_size(), gm(x).get_value(offset=3)) == (5, 2, 3)
            asc.set_flag(asc.HardEvent.V_V, pipe.fetch_event_id())
            asc.wait_flag(asc.HardEvent.V_V, 0)
            queue.free_tensor(local)
        assert asc.pop_stack_buffer(asc.uint8).get_size() == 196_608 - 96 and buffer.get(
            asc.int8, shape=[4, 8]
        ).shape == (4, 8)
        asc.dump_tensor(local, 7, 2)
        view.reinterpret_cast(asc.float32).print(2)

    assert not launch(kernel, np.arange(16, dtype=np.float32)).findings
    assert capsys.readouterr().out.splitlines() == [
        "DumpTensor: desc=7, block=0, data_type=float32",
        "[0.0, 1.0]",
        "[8.0, 9.0]",
    ]


def test_the_allocator_does_not_round_addresses():
    @asc.jit
    def kernel(first: int):
        allocator = asc.LocalMemAllocator(hard=asc.Hardware.UB)
        allocator.alloc(VECIN, asc.float32, first)
        asc.duplicate(allocator.alloc(VECIN, asc.float32, 8), 0.0, 8)

    assert not launch(kernel, 8).findings and failure(kernel, 5).kind == "misaligned"


@asc.jit
def through_pools(x, y, nbytes: int, resets: asc.ConstExpr):
    pipe, first, second = asc.TPipe(), asc.TBufPool(), asc.TBufPool()
    pipe.init_buf_pool(first, 128)
    pipe.init_buf_pool(second, 128, first)
    for half, pool in enumerate((first, second)):
        queue = asc.TQueBind(VECIN, VECOUT)
        pool.init_buffer(queue, 1, nbytes)
        local = queue.alloc_tensor(asc.float32)
        assert local.get_phy_addr() == 0
        asc.data_copy(local, gm(x)[32 * half], 32)
        queue.enque(local)
        asc.data_copy(gm(y)[32 * half], queue.deque(asc.float32), 32)
        queue.free_tensor(local)
        if resets:
            pool.reset()


def test_pools_that_share_bytes():
    x, y = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
    assert not launch(through_pools, x, y, 128, True).findings and (x == y).all()
    assert failure(through_pools, x, y, 128, False).kind == "race"
    assert "need 160 bytes, but it has 128" in failure(through_pools, x, y, 160, True).message


@pytest.mark.parametrize("way", ["next block", "earlier block", "flag", "not at all"])
def test_blocks_hand_a_value_on(way):
    @asc.jit
    def kernel(x, signals):
        index, workspaces = asc.get_block_idx(), (gm(signals), asc.LocalTensorAuto(asc.int32, 8))
        is_first = index == (way == "earlier block")
        if way == "next block":
            asc.wait_pre_block(*workspaces)
        elif way == "earlier block" and not is_first:
            asc.ib_wait(*workspaces, 1, 1)
        elif way == "flag" and not is_first:
            asc.cross_core_wait_flag(8, 0, asc.PipeID.PIPE_S)
        local = loaded(x, 8)
        asc.adds(local, local, 1, 8)
        asc.data_copy(gm(x), local, 8)
        if way == "next block":
            asc.notify_next_block(*workspaces)
        elif way == "earlier block" and is_first:
            asc.ib_set(*workspaces, 1, 1)
        elif way == "flag" and is_first:
            asc.cross_core_wait_flag(8, 0, asc.PipeID.PIPE_S)

    x, signals = np.zeros(8, np.int32), np.zeros(32, np.int32)
    if way == "not at all":
        assert failure(kernel, x, signals, cores=2).kind == "race"
    else:
        assert not launch(kernel, x, signals, cores=2).findings and (x == 2).all() and not signals.any()


def test_the_runtimes_device_queries():
    with vendor_imports(), npusim.device("Ascend910B4"):
        from asc.lib import runtime
        from asc.lib.runtime.support import DeviceInfoType, DeviceModuleType
        from asc.runtime.launcher import get_platform_info

        cores = [runtime.device_info(kind, DeviceInfoType.INFO_TYPE_CORE_NUM) for kind in DeviceModuleType]
        assert cores == [20, 40] and runtime.get_soc_version() is asc.Platform.Ascend910B4
        assert get_platform_info(asc.Platform.Ascend950PR_9599).ub_size == 253_952
        runtime.synchronize(runtime.create_stream())


def test_a_dry_run_and_a_patched_launcher_leave_the_arrays_alone(monkeypatch):
    @asc.jit
    def kernel(x, y):
        asc.data_copy(gm(y), loaded(x, 8), 8)

    x, y = np.ones(8, np.float32), np.zeros(8, np.float32)
    with vendor_imports(), mock.patch("asc.runtime.launcher.Launcher.run") as run:
        kernel[1](x, y)
    monkeypatch.setenv("PYASC_DRY_RUN", "1")
    assert kernel[1](x, y).cycles and run.call_count == 1 and not y.any()


@pytest.mark.parametrize(
    ("name", "wording"),
    [("sort32", "sorting"), ("bilinear_interpolation", "bilinear"), ("mmad", "matrix unit"), ("inline", "C\\+\\+")],
)
def test_what_is_left_out_says_so(name, wording):
    with pytest.raises(NotImplementedError, match=f"does not model asc.{name}: .*{wording}"):
        inside(getattr(asc, name))


def test_torch_takes_the_npu_device_outside_npusim_run():
    pytest.importorskip("torch")
    script = """if True:
        import torch
        from npusim.frontends.scripts import vendor_imports
        vendor_imports()
        import asc.runtime.config as config
        config.set_platform(config.Backend.NPU)
        assert torch.ones(8, device="npu").sum() == 8
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_constant_that_is_no_argument_computes_as_its_value():
    tile, is_on, shape = asc.ConstExpr(48), asc.ConstExpr(False), asc.ConstExpr([4, 8])
    assert [tile * 2, 100 - tile, tile // 5, 100 % tile, -tile, shape[1]] == [96, 52, 9, 4, -48, 8]
    assert not is_on and tile == 48 and 47 < tile <= 48 and tile != 47
    assert inside(lambda: tile + asc.get_block_num()).dtype is asc.int32


def test_every_known_type_is_found_by_its_name():
    names = "int1", "void", "float8_e8m0fnuz", "half"
    assert [asc.DataType(name) for name in names] == [asc.int1, asc.void, asc.float8_e8m0fnuz, asc.float16]


def test_scalar_cast_goes_by_way_of_float32():
    assert (
        inside(lambda: asc.scalar_cast(asc.number(2**24 + 1, asc.int32), asc.int32, asc.RoundMode.CAST_CEIL)) == 2**24
    )
    assert inside(lambda: asc.scalar_cast(asc.number(-7.5, asc.float16), asc.int32, asc.RoundMode.CAST_FLOOR)) == -8


def test_a_run_time_division_by_zero_is_our_error():
    with pytest.raises(ZeroDivisionError, match="7, is divided by 0") as caught:
        inside(lambda: 7 % asc.get_block_idx())
    assert isinstance(caught.value, npusim.NpusimError)


@pytest.mark.parametrize("arguments", [(), (asc.TPosition.VECIN, asc.TPosition.VECIN, 0), (asc.TPosition.VECOUT,)])
def test_a_bound_queue_with_pyascs_defaults_orders_its_copies_and_has_no_depth(arguments):
    @asc.jit
    def through(x, y):
        pipe, queue = asc.TPipe(), asc.TQueBind(*arguments)
        pipe.init_buffer(queue, 2, 32)
        assert queue.vacant_in_que()
        for start in (0, 8):
            tile = queue.alloc_tensor(asc.float32)
            asc.data_copy(tile, gm(x)[start], 8)
            queue.enque(tile)
        for start in (0, 8):
            tile = queue.deque(asc.float32)
            asc.data_copy(gm(y)[start], tile, 8)
            queue.free_tensor(tile)

    x, y = np.arange(16, dtype=np.float32), np.zeros(16, np.float32)
    assert not launch(through, x, y).findings and y.tolist() == x.tolist()


def test_a_comparison_has_the_methods_of_a_run_time_scalar():
    def conditions():
        n = asc.get_block_num()
        return [(n > 0).logical_and(n < 1), (n > 0).logical_or(n < 1), (n == 1).logical_not(), (n != 0).cast(asc.int32)]

    assert inside(conditions) == [0, 1, 0, 1] and inside(lambda: str(asc.get_block_num() > 0)) == "True"
    with pytest.raises(TypeError, match="constant"):
        inside(lambda: asc.static_assert(asc.get_block_num() > 0))


def test_a_bound_queue_takes_the_positions_of_each_hand_over():
    @asc.jit
    def add_one(x):
        pipe, queue = asc.TPipe(), asc.TQueBind(VECIN, VECOUT, 1)
        inwards, outwards = (asc.TPosition.GM, VECIN), (VECOUT, asc.TPosition.GM)
        pipe.init_buffer(queue, 1, 32)
        tile = queue.alloc_tensor(asc.float32)
        asc.data_copy(tile, gm(x), 8)
        queue.enque(tile, *inwards)
        asc.adds(queue.deque(asc.float32, *inwards), tile, 1, 8)
        queue.enque(tile, *outwards)
        asc.data_copy(gm(x), queue.deque(asc.float32, *outwards), 8)
        queue.free_tensor(tile)

    x = np.ones(8, np.float32)
    assert not launch(add_one, x).findings and x.tolist() == [2] * 8
