"""Definition, arguments, run-time scalars and blocks, which asc and asc2 share."""

import math
import sys
import threading

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.frontends import asc, asc2
from npusim.runtime.host import KernelWarning
from tests.kernels.helpers import failure, gm, inside, kinds, launch, lines, loaded


@asc.jit
def copy(x, y, count):
    asc.data_copy(gm(y), loaded(x, count), count)


def received(*args, **named):
    seen = []

    @asc.jit
    def kernel(*values, **by_name):
        seen.extend([*values, *by_name.values()])

    launch(kernel, *args, **named)
    return seen


def test_numbers_become_typed_run_time_values():
    values = received(3, 0.1, True, np.int64(2**40), np.float16(1.5), ml_dtypes.bfloat16(2))
    assert [value.dtype for value in values] == [asc.int32, asc.float32, asc.int8, asc.int64, asc.half, asc.bfloat16]
    assert [value.value for value in values] == [3, float(np.float32(0.1)), 1, 2**40, 1.5, 2]


def test_constants_arrive_as_they_are():
    seen = []

    @asc2.jit
    def kernel(a: asc.ConstExpr, b: asc.ConstExpr[int], c: "asc2.ConstExpr[list]", d, e: float, *, f=7):
        seen.extend([a, b, c, d, e, f])

    launch(kernel, asc.half, 4, c=[1, 2], d=asc.ConstExpr(asc2.RoundMode.Odd), e=5)
    assert seen[:4] == [asc.half, 4, [1, 2], asc2.RoundMode.Odd] and type(seen[1]) is int
    assert (seen[4].dtype, seen[5].dtype) == (asc.int32, asc.int32)  # other annotations are ignored


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (lambda n: (-n / 2, -n // 2, -n % 2, n % -2, 20 / n, -20 % n), (-3, -3, -1, 1, 2, -6)),
        (lambda n: (n * 0.5, 0.5 * n, np.float32(2.5) * n), (0, 0, 14)),
        (lambda n: (n * 2**30, n << 29, n >> 1, n & 3, ~n), (7 * 2**30 - 2**33, 7 * 2**29 - 2**32, 3, 3, -8)),
        (
            lambda n: (asc.ceildiv(n, 2), asc.number(0.5, asc.float32) * n, n * asc.number(1.5, asc.float32)),
            (4, 3.5, 7),
        ),
        (lambda n: (n < 8, n == 7, n >= 2**40, [10, 11][n % 2], f"{n:03d}"), (True, True, False, 11, "007")),
    ],
)
def test_run_time_scalars_follow_c(expression, expected):
    assert expression(*received(7)) == expected


def test_float_scalars_round_as_float32():
    (third,) = received(1 / 3)
    assert float(third * 7 + 1e-3) == np.float32(1 / 3) * np.float32(7) + np.float32(1e-3)
    assert np.isinf(third / 0) and third == pytest.approx(0.3333, abs=1e-3) and np.asarray(third).dtype == np.float32


def test_indices_are_run_time_values_but_the_hosts_builtins_are_untouched():
    seen = []

    @asc.jit
    def kernel(n):
        for i in range(1, 4, 2):
            seen.append((i / 2, asc.get_block_idx() / 2, asc.get_block_num(), min(n, 5) / 2, max(n, 11) / 2))

    launch(kernel, 9, cores=2)
    assert seen == [(0, 0, 2, 2, 5), (1, 0, 2, 2, 5)] * 2
    assert [i / 2 for i in range(2)] == [0, 0.5] and asc.ceildiv(7, 2) == 4


def test_asc_and_asc2_hand_out_the_same_objects():
    for name in ("float32", "half", "bfloat16", "int8", "uint64", "ConstExpr", "GlobalAddress", "ceildiv", "DataType"):
        assert getattr(asc, name) is getattr(asc2, name)
    assert asc.DataType("int32") is asc.int32 and isinstance(asc.half, asc.DataType) and asc.half.sizeof() == 2


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: asc.jit(always_compil=True)(lambda: None), RuntimeError, "Did you mean 'always_compile'"),
        (lambda: asc.jit(lambda debug: None), RuntimeError, "parameter debug has the name of a jit option"),
        (lambda: copy[0], ValueError, "1 to 65,535 blocks, not 0"),
        (lambda: copy[10**9], ValueError, "1 to 65,535 blocks"),
        (lambda: copy[1](np.zeros(8)), TypeError, "copy: missing a required argument: 'y'"),
        (lambda: received([1, 2]), TypeError, "is a list.*ConstExpr"),
        (lambda: received(2**31), ValueError, "passed as int32. Pass np.int64"),
        (lambda: received(np.array(["a"])), ValueError, "not numbers"),
        (lambda: asc.get_block_idx(), RuntimeError, "only inside a kernel"),
        (lambda: copy(np.zeros(8), np.zeros(8), 8), RuntimeError, r"launch that as kernel\[cores\]"),
        (lambda: inside(lambda: copy[1](1, 2, 3)), RuntimeError, "cannot launch another"),
        (
            lambda: inside(lambda: asc.matmul(1)),
            NotImplementedError,
            r"launching.py:\d+: npusim does not model asc.matmul",
        ),
        (lambda: asc.adv.Matmul(), NotImplementedError, "does not model asc.adv.Matmul"),
        (lambda: asc.GlobalTensor().set_sparse_info, AttributeError, "does not model GlobalTensor.set_sparse_info"),
        (lambda: asc.data_cpy(), NotImplementedError, "Did you mean data_copy"),
    ],
)
def test_mistakes_raise_our_error_and_the_documented_built_in(call, error, text):
    with pytest.raises(error, match=text) as caught:
        call()
    assert isinstance(caught.value, npusim.NpusimError)


def test_options_may_come_at_launch_and_a_stream_is_ignored():
    x, y = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    copy[1, asc.lib.runtime.current_stream()](x, y=y, count=8, always_compile=True, opt_level=1)
    assert (x == y).all()
    assert failure(copy, x, y, 8, insert_sync=False).kind == "race"


@pytest.mark.parametrize(
    "view",
    [lambda a: a[::2], lambda a: a.reshape(8, 16)[:, :8].T, lambda a: a[:63:-1], lambda a: a.view(">i4")[:64]],
    ids=["strided", "transposed", "reversed", "big-endian"],
)
def test_arrays_of_any_layout_change_in_place(view):
    x, memory = np.arange(1, 65, dtype=np.int32), np.zeros(128, np.int32)
    launch(copy, x, view(memory), 64)
    assert view(memory).ravel().tolist() == x.tolist() and np.count_nonzero(memory) == 64


def test_a_strided_input_does_not_undo_stores_to_the_array_behind_it():
    data = np.arange(16, dtype=np.int32)
    launch(copy, data[::2], data, 8)
    assert data.tolist() == [*range(0, 16, 2), *range(8, 16)]


def test_empty_arrays_are_tensors_too():
    assert len(launch(copy, np.zeros(0), np.zeros((0, 3)), 0).program.tensors) == 2


def test_a_read_only_array_may_be_read_but_not_written():
    x, y = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    x.flags.writeable = False
    launch(copy, x, y, 8)
    with pytest.raises(npusim.UsageError, match="stores to y, which is read-only"):
        launch(copy, y + 1, x, 8)
    assert x.tolist() == y.tolist() == list(range(8))


def test_arguments_that_share_bytes_are_one_tensor():
    @asc.jit
    def shift(x, y):
        start = asc.get_block_idx() * 8
        asc.data_copy(gm(y + start), loaded(x + start, 8), 8)

    data = np.arange(24, dtype=np.float32)
    assert [tensor.name for tensor in launch(shift, data, data, cores=2).program.tensors] == ["x"]
    assert failure(shift, data[:16], data[8:], cores=2).kind == "race"
    assert failure(shift, data[:8], data[4:], cores=2).kind == "out-of-bounds"  # each keeps its own end


def test_an_array_keeps_its_name_and_its_place_in_l2_within_a_device():
    a, b, c, d = np.zeros((4, 16384), np.float32)
    with npusim.device(cache="cold") as device:
        copy[1](a, b, a.size), copy[1](b, c, a.size), copy[1](d, c, a.size)
    assert [[t.name for t in r.program.tensors] for r in device.results] == [["x", "y"], ["y", "y_2"], ["x_2", "y_2"]]
    first, reuses, fresh = (result.cycles for result in device.results)
    assert reuses < min(first, fresh)


def test_outside_a_device_a_finding_becomes_a_python_warning():
    x = np.zeros(20, np.float16)
    with pytest.warns(KernelWarning, match="dropped-tail"):
        copy[1](x, x.copy(), 20)
    with pytest.raises(npusim.ProgramError, match=r"error\[dropped-tail\]"):
        launch(copy, x, x.copy(), 20, strict=True)


def test_blocks_beyond_the_cores_queue_and_each_has_a_fresh_ub():
    fresh = []

    @asc.jit
    def kernel(y):
        local = asc.LocalTensorAuto(asc.int32, 8)
        fresh.append(local.get_value(0))
        asc.duplicate(local, asc.get_block_idx(), 8)
        asc.data_copy(gm(y)[asc.get_block_idx() * 8 :], local, 8)

    y = np.zeros((100, 8), np.int32)
    result = launch(kernel, y, cores=100)
    assert (y == np.arange(100)[:, None]).all() and result.cores == 48
    assert set(fresh) == {0xCDCDCDCD - 2**32}
    assert kinds(result) == ["uninitialised-read"] and result.findings[0].count == 100


def test_blocks_take_turns_at_each_sync_all_and_need_no_thread_without_one():
    order, threads = [], threading.active_count()

    @asc.jit
    def kernel(syncs):
        order.append((0, int(asc.get_block_idx())))
        for turn in range(syncs):
            asc.sync_all()
            order.append((int(turn) + 1, int(asc.get_block_idx())))
        assert syncs or threading.active_count() == threads

    launch(kernel, 0, cores=3)
    order.clear()
    launch(kernel, 2, cores=3)
    assert order == [(turn, block) for turn in range(3) for block in range(3)]
    assert threading.active_count() == threads


def test_a_failure_in_a_waiting_block_reaches_the_caller_and_leaves_no_thread():
    @asc.jit
    def kernel():
        asc.sync_all()
        assert asc.get_block_idx() != 2, "block two"
        asc.sync_all()

    threads = threading.active_count()
    with pytest.raises(AssertionError, match="block two"):
        launch(kernel, cores=4)
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    ("cores", "absent", "text"), [(4, 0, "block 0 ends"), (4, 2, "block 2 ends"), (49, -1, "Launch at most 48")]
)
def test_a_sync_all_that_would_hang_is_reported(cores, absent, text):
    @asc.jit
    def kernel():
        if asc.get_block_idx() != absent:
            asc.sync_all()

    finding = failure(kernel, cores=cores, allow=["deadlock"])
    assert finding.kind == "deadlock" and text in finding.message and lines(finding) == ["asc.sync_all()"]


def test_spinning_on_another_cores_store_is_reported():
    @asc.jit
    def kernel(ready):
        while gm(ready).get_value(0) == 0:
            pass

    assert "wait with sync_all()" in failure(kernel, np.zeros(1, np.int32)).message


def test_print_shows_values_and_a_debugger_sees_every_block(capsys):
    @asc.jit
    def kernel(x):
        asc.sync_all()
        print(loaded(x, 8), asc.get_block_idx())
        asc.printf("%s %lld %.1f%%\n", "at", asc.get_block_num(), gm(x).get_value(3))

    stops = []

    def debugger(frame, event, argument):
        if frame.f_code is kernel.fn.__code__:
            stops.append(frame.f_locals["x"].dtype)

    previous = sys.gettrace()
    sys.settrace(debugger)
    try:
        launch(kernel, np.arange(8, dtype=np.int32), cores=2)
    finally:
        sys.settrace(previous)
    assert stops == [asc.int32] * 2
    assert capsys.readouterr().out.endswith("8 int32: [0 1 2 3 4 5 6 7]> 1\nat 2 3.0%\n")


def test_torch_tensors_change_in_place():
    torch = pytest.importorskip("torch")
    x = torch.randn(4, 16, generator=torch.Generator().manual_seed(0)).bfloat16().requires_grad_()
    y, transposed = torch.zeros(4, 16, dtype=torch.bfloat16), torch.zeros(16, 4, dtype=torch.bfloat16).T
    for target in (y, transposed):
        launch(copy, x, target, torch.tensor(64))
        assert torch.equal(x, target)
    assert [value.dtype for value in received(torch.tensor(1), torch.tensor(1.0).half())] == [asc.int64, asc.half]


def test_pythons_number_functions_take_run_time_scalars():
    n, x = asc.number(-7, asc.int32), asc.number(2.75, asc.float32)
    assert (divmod(n, 2), divmod(20, n), round(x), round(x, 1), math.trunc(x)) == ((-3, -1), (-2, 6), 3, 2.8, 2)
