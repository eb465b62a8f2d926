"""Races, L2 and traces know bytes by their allocation, whatever the tensors are called."""

import numpy as np
import pytest

import npusim
from npusim.frontends import aclnn, asc2
from npusim.frontends.trace import run_trace, write_trace
from tests.kernels.helpers import failure, launch

N = 16384


@asc2.jit
def add_one(x, y, size: asc2.ConstExpr, tile: asc2.ConstExpr = 1024):
    x_gm, y_gm = asc2.global_tensor(x, [size]), asc2.global_tensor(y, [size])
    for i in asc2.range(asc2.block_idx(), size // tile, asc2.block_num()):
        asc2.copy_out(asc2.copy_in(x_gm, [i * tile], [tile]) + 1, y_gm, [i * tile])


def aclnn_cast(x, y):
    source, target = aclnn.from_numpy(x), aclnn.from_numpy(y)
    status, size, executor = aclnn.aclnnCastGetWorkspaceSize(source, target.data_type, target)
    assert status == 0 and aclnn.aclnnCast(aclnn.aclrtMalloc(size or 1)[1], size, executor, None) == 0


def fetched(results):
    """The bytes that missed L2. Each burst adds a little."""
    return [result.timing.memory_bytes for result in results]


def about(*sizes):
    return pytest.approx(list(sizes), rel=0.01)


def assert_replays(results, folder, inputs):
    write_trace(results, folder / "all.trace")
    timed, run = run_trace(folder / "all.trace", values=False), run_trace(folder / "all.trace", inputs=inputs)
    for again in (timed, run):
        assert [each.cycles for each in again.results] == [each.cycles for each in results]
    return run.tensors


@pytest.mark.parametrize(("chip", "size"), [("atlas-a2", N), ("atlas-inference", N + 3)])
def test_a_kernel_hits_on_what_aclnn_left_and_aclnn_on_what_a_kernel_left(chip, size, tmp_path):
    x, wide, y = np.arange(size).astype("f2"), np.zeros(size, "f4"), np.zeros(N, "f4")
    with npusim.device(chip, cache="cold") as device:
        aclnn_cast(x, wide)
        add_one[2](wide, y, N)
        aclnn_cast(y, np.zeros(N, "f2"))
    first, *later = fetched(device.results)
    assert first >= 2 * N and later == [0, 0]
    tensors = assert_replays(device.results, tmp_path, {"self_1": x})
    assert (tensors["y"].array == x[:N].astype("f4") + 1).all()


def test_two_arrays_of_one_name_do_not_hit():
    program = npusim.estimate("float32", "float16", N).program
    one, other = ({"x": np.zeros(4 * N, "u1"), "y": np.zeros(2 * N, "u1")} for _ in range(2))
    device = npusim.device(cache="cold")
    assert fetched([device.launch(program, gm) for gm in (one, other, one)]) == about(4 * N, 4 * N, 0)


def test_a_slice_hits_only_on_its_own_bytes(tmp_path):
    x, y = np.arange(2 * N, dtype="f4"), np.zeros(2 * N, "f4")
    with npusim.device(cache="cold") as device:
        add_one[2](x[N:], y[:N], N)
        add_one[2](x[N // 2 :], y[:N], N)
        add_one[2](x, y, 2 * N)
    assert fetched(device.results) == about(4 * N, 2 * N, 2 * N)
    assert (assert_replays(device.results, tmp_path, {"x_3": x})["y_2"].array == x + 1).all()


def test_a_slice_that_nothing_touched_is_as_warm_as_a_new_array():
    x, y = np.zeros((2, N), "f4"), np.zeros((2, N), "f4")
    with npusim.device(cache="warm") as device:
        add_one[2](x[0], y[0], N), add_one[2](x[1], y[1], N)
    assert fetched(device.results) == [0, 0]


def test_copied_arguments_keep_their_place_in_l2():
    x, y = np.zeros(2 * N, "f4"), np.zeros(N, "f4")
    read_only = x[:N]
    read_only.flags.writeable = False
    with npusim.device(cache="cold") as device:
        for source in (x[::2], x[::2], x[:N], read_only):
            add_one[2](source, y, N)
    assert fetched(device.results) == about(4 * N, 0, 4 * N, 0)


@pytest.mark.parametrize(
    "views",
    [
        lambda a: (a[:1024], a[64:1088]),
        lambda a: (a[:2048:2], a[128:2176:2]),
        lambda a: (a[:2048:2], a[:1024]),
        lambda a: (a[1023::-1], a[:1024]),
        lambda a: (a[:1024].reshape(32, 32).T, a[:1024]),
    ],
    ids=["contiguous", "strided", "one strided", "reversed", "transposed"],
)
def test_arguments_that_share_bytes_race_in_any_layout(views):
    assert failure(add_one, *views(np.zeros(4096, "f4")), 1024, 64, cores=4).kind == "race"


def test_strided_arguments_that_keep_apart_do_not_race():
    data = np.zeros(4096, "f4")
    assert not launch(add_one, data[:2048:2], data[1:2048:2], 1024, 64, cores=4).findings
    assert not launch(add_one, data[::2], data[2048::2], 1024, 64, cores=4).findings  # they share what is not touched
    assert data.sum() == 2048


@pytest.mark.parametrize(("at", "races"), [(32, True), (-32, True), (64, False)])
def test_tensors_of_a_trace_race_within_one_allocation(at, races, tmp_path):
    (tmp_path / "two.trace").write_text(f"""npusim-trace 1
        tensor x float32 [16]
        tensor y float32 [16], within=x, at={at}
        launch k, blocks=2
            buffer b float32 [16]
            cores 0..1
                copy b, x, length=64
            end
            cores 1..2
                copy y, b, length=64
            end
        end""")
    (result,) = run_trace(tmp_path / "two.trace", allow=["race"]).results
    assert ("race" in [finding.kind for finding in result.findings]) == races
