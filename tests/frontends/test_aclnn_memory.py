"""aclnnCast's views, workspace and runtime against its API page, and against NumPy."""

import runpy
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim.frontends import aclnn as acl
from npusim.numerics import TYPES
from tests.frontends.aclnn_calls import FAMILIES, ND, described, downloaded, planned, run, uploaded
from tests.frontends.strided import faults_of, in_range_values, shapes, views

NUMPY_TYPES = ["float64", "float32", "float16", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint64", "bool"]


class TestViews:
    @settings(max_examples=150)
    @given(st.data(), shapes, st.sampled_from(FAMILIES), st.sampled_from(NUMPY_TYPES[:-1]), st.integers(0, 99))
    def test_any_strides_agree_with_numpy_and_leave_the_gaps(self, data, shape, chip, src, seed):
        dst = data.draw(st.sampled_from([*NUMPY_TYPES, "complex64"]))
        (x_size, x_view), (y_size, y_view) = data.draw(views(shape, broadcasts=True)), data.draw(views(shape))
        x = in_range_values(x_size, src, dst, seed)
        y = np.random.default_rng(seed).integers(0, 256, y_size * np.dtype(dst).itemsize, dtype="u1").view(dst)
        x_before, expected = x.copy(), y.view("u1").copy().view(dst)
        y_view(expected)[...] = x_view(x).astype(dst)

        source, target = acl.from_numpy(x_view(x)), acl.from_numpy(y_view(y))
        assert target.strides == tuple(stride // y.itemsize for stride in y_view(y).strides)
        results = run(source, target, chip)
        assert y.tobytes() == expected.tobytes() and x.tobytes() == x_before.tobytes()
        assert np.array_equal(target.numpy(), y_view(expected))
        assert [finding for result in results for finding in result.findings + faults_of(result)] == []

    @settings(max_examples=40)
    @given(st.data(), shapes, st.sampled_from(["float32", "float4_e2m1"]), st.integers(0, 3))
    def test_float4_outputs_leave_the_other_half_of_a_byte(self, data, shape, src, x_offset):
        size, view = data.draw(views(shape))
        codes = np.random.default_rng(size).integers(0, 16, size + size % 2, dtype="u1")
        address, places = uploaded(codes[0::2] | codes[1::2] << 4), view(np.arange(size))
        strides = [stride // places.itemsize for stride in places.strides]
        target = described("float4_e2m1", shape, strides, places.flat[0], storage=codes.size, address=address)
        x = np.random.default_rng(0).uniform(-6, 6, x_offset + places.size).astype(ml_dtypes.float4_e2m1fn)
        whole = acl.from_numpy(x.astype(TYPES[src].numpy))
        source = described(src, shape, None, x_offset, storage=x.size, address=whole.address)

        results = run(source, target, "ascend-950")
        codes[places.ravel()] = x[x_offset:].view("u1")
        assert np.array_equal(downloaded(address, codes.size // 2), codes[0::2] | codes[1::2] << 4)
        assert [finding for result in results for finding in faults_of(result)] == []

    @pytest.mark.parametrize("chip", ["atlas-a2", "atlas-inference"])
    def test_many_tiles_on_each_core(self, chip):
        x, y = np.random.default_rng(0).normal(size=(3, 130, 41)).astype("f4"), np.zeros((130, 3, 82), "f2")
        view = y.transpose(2, 1, 0)[::2]
        small = {"cores": 3, "ub_bytes": 4096}
        results = run(acl.from_numpy(x.transpose(2, 0, 1)), acl.from_numpy(view), chip, overrides=small)
        assert np.array_equal(view, x.transpose(2, 0, 1).astype("f2")) and not y[..., 1::2].any()
        assert [(result.program.name, result.cores, faults_of(result)) for result in results] == [
            (name, 3, []) for name in ("gather", "cast", "scatter")
        ]

    def test_gather_and_scatter_cost_cycles(self):
        x, y = np.zeros((512, 512), "f4"), np.zeros((512, 512), "f2")
        (plain,) = run(acl.from_numpy(x), acl.from_numpy(y))
        assert plain.cycles == npusim.estimate("float32", "float16", x.shape).cycles
        gather, _, scatter = run(acl.from_numpy(x.T), acl.from_numpy(y.T))
        assert gather.timing.l2_bytes >= 2 * x.nbytes and scatter.timing.l2_bytes >= 2 * y.nbytes
        assert min(gather.cycles, scatter.cycles) > plain.cycles / 2
        sparse, _ = run(acl.from_numpy(np.zeros((512, 512, 4), "f4")[..., 0]), acl.from_numpy(y))
        assert sparse.timing.l2_bytes >= 5 * x.nbytes  # it reads the gaps too

    def test_a_gather_misses_a_cold_l2_for_every_byte_at_any_rank(self):
        for shape in ((512, 512), (8,) * 6):
            x, y = np.zeros(shape, "f4"), np.zeros(shape, "f2")
            gather, _ = run(acl.from_numpy(x.T), acl.from_numpy(y), cache="cold", overrides={"ub_bytes": 8192})
            assert gather.timing.memory_bytes >= x.nbytes

    def test_l2_remembers_an_allocation_between_calls(self):
        x, other, y = (np.zeros(1 << 18, dtype) for dtype in ("f4", "f4", "f2"))
        with npusim.device(cache="cold") as device:
            for array in (x, x[:], other):
                acl.aclnnCast(*planned(acl.from_numpy(array), acl.from_numpy(y)), None)
        fetched = [result.timing.memory_bytes for result in device.results]
        assert fetched[0] >= x.nbytes and fetched[1] < x.nbytes / 10 and fetched[2] >= x.nbytes

    def test_a_broadcast_output_is_a_warning(self):
        y = np.zeros(3, "f2")
        target = acl.from_numpy(np.lib.stride_tricks.as_strided(y, (2, 3), (0, 2)))
        _, scatter = run(acl.from_numpy(np.float32([[1, 2, 3], [1, 2, 3]])), target)
        assert y.tolist() == [1, 2, 3] and [finding.kind for finding in scatter.findings] == ["portability"]

    def test_in_place(self):
        x = np.arange(9000, dtype="f4")
        assert run(acl.from_numpy(x), acl.from_numpy(x)) == []
        run(acl.from_numpy(x), acl.from_numpy(x.view("i4")))
        assert np.array_equal(x.view("i4"), np.arange(9000))
        with pytest.raises(npusim.ProgramError, match="overlaps the input"):
            run(acl.from_numpy(x), acl.from_numpy(x.view("f2")[:9000]))
        assert np.array_equal(x.view("i4"), np.arange(9000))

    @pytest.mark.parametrize(
        "array",
        [
            np.arange(6, dtype=">f4").reshape(2, 3),
            np.frombuffer(np.arange(6, dtype="f4").tobytes(), "f4"),
            np.array([(1, 2.5), (2, 3.5)], "u1,f4")["f1"],
            np.asfortranarray(np.arange(6, dtype="i2").reshape(2, 3))[:, ::-1],
            np.arange(-3, 3).astype(ml_dtypes.int4).reshape(2, 3).T[::-1],
            np.float32(2.5),
        ],
    )
    def test_from_numpy_reads_back(self, array):
        assert np.array_equal(acl.from_numpy(array).numpy(), array)


class TestWorkspace:
    @pytest.mark.parametrize(
        ("chip", "dst", "strides", "out", "size"),
        [
            ("atlas-a2", "float16", None, None, 0),
            ("atlas-a2", "float16", (1, 16), None, 1536),  # 1,024 + 32, rounded up to 512
            ("atlas-a2", "float16", None, (1, 16), 1024),
            ("atlas-a2", "float16", (1, 16), (1, 16), 2560),
            ("atlas-a2", "float32", None, (1, 16), 0),
            ("ascend-950", "float16", None, None, 16_777_728),
            ("ascend-950", "float64", None, None, 0),
        ],
    )
    def test_its_size(self, chip, dst, strides, out, size):
        with npusim.device(chip):
            source, target = (
                described("float32", (16, 16), strides, storage=256),
                described(dst, (16, 16), out, storage=256),
            )
            assert acl.aclnnCastGetWorkspaceSize(source, dst, target)[:2] == (0, size)

    @pytest.mark.parametrize(("chip", "launches"), [("atlas-a2", 1), ("atlas-inference", 2), ("atlas-training", 2)])
    def test_older_products_stage_an_output_that_stops_short_of_its_storage(self, chip, launches):
        x, y = np.arange(5, dtype="f4"), np.full(40, 9, "f2")
        assert len(run(acl.from_numpy(x), acl.from_numpy(y[:5]), chip)) == launches
        assert len(run(acl.from_numpy(x), acl.from_numpy(y[-5:]), chip)) == 1
        assert y.tolist() == [*range(5), *[9] * 30, *range(5)]

    def test_an_odd_count_of_float4_is_one_kernel(self):
        target = acl.from_numpy(np.zeros(3, ml_dtypes.float4_e2m1fn))
        results = run(acl.from_numpy(np.float32([1, 9, -1])), target, "atlas-350")
        assert ([result.program.name for result in results], target.numpy().tolist()) == (["cast"], [1, 6, -1])


class TestSecondPhase:
    def test_a_negative_size_is_refused_even_if_no_workspace_is_needed(self):
        _, size, executor = planned(acl.from_numpy(np.ones(4, "f4")), acl.from_numpy(np.zeros(4, "f2")))
        assert (size, acl.aclnnCast(None, -1, executor, None)) == (0, 161002)

    @pytest.fixture(autouse=True)
    def call(self):
        self.x, self.y = uploaded(np.arange(8, dtype="f4")), uploaded(np.full(8, 9, "f2"))
        self.source = described("float32", strides=(1, 2), storage=8, address=self.x)
        self.target = described("float16", storage=8, address=self.y)
        with npusim.device() as self.device:
            self.workspace, self.size, self.executor = planned(self.source, self.target)
            yield

    def attempt(self, **changes):
        arguments = {"workspace": self.workspace, "workspaceSize": self.size, "executor": self.executor, "stream": None}
        return acl.aclnnCast(**arguments | changes)

    def refused(self, status, cause, **changes):
        launches = len(self.device.results)
        assert self.attempt(**changes) == status and cause in acl.aclGetRecentErrMsg()
        assert len(self.device.results) == launches

    def test_data_is_read_in_the_second_phase(self):
        assert downloaded(self.y, 8, "f2").tolist() == [9] * 8 and self.device.results == []
        acl.aclrtMemcpy(self.x + 4, 4, np.float32([50]), 4, acl.ACL_MEMCPY_DEFAULT)
        assert self.attempt(stream=acl.aclrtCreateStream()[1]) == 0
        assert self.target.numpy().tolist() == [[0, 2, 4, 6], [50, 3, 5, 7]]
        assert downloaded(self.workspace, 8, "f4").tolist() == [0, 2, 4, 6, 50, 3, 5, 7]

    def test_bad_arguments_change_nothing_and_leave_the_executor(self):
        _, stream = acl.aclrtCreateStream()
        acl.aclrtDestroyStream(stream)
        self.refused(161001, "executor is a null pointer", executor=None)
        self.refused(161001, "workspace is a null pointer", workspace=None)
        self.refused(161002, "needs a workspace of 512", workspace=None, workspaceSize=0)
        self.refused(161002, "needs a workspace of 512", workspaceSize=511)
        self.refused(161002, "allocation of 100", workspace=acl.aclrtMalloc(100)[1])
        self.refused(161002, "bytes 32 to 544", workspace=self.workspace + 32)
        self.refused(161002, "device pointer", workspace=bytearray(512))
        self.refused(161002, "stream has been destroyed", stream=stream)
        with npusim.device("atlas-350"):
            self.refused(161002, "made for atlas-a2")
        assert downloaded(self.y, 8, "f2").tolist() == [9] * 8
        assert self.attempt() == 0

    def test_an_executor_runs_once(self):
        assert self.attempt() == 0
        self.refused(161002, "has been used")

    def test_unless_it_is_repeatable(self):
        assert acl.aclSetAclOpExecutorRepeatable(self.executor) == self.attempt() == self.attempt() == 0
        assert len(self.device.results) == 4 and acl.aclDestroyAclOpExecutor(self.executor) == 0
        self.refused(161002, "used or destroyed")

    @pytest.mark.parametrize(("attribute", "name"), [("x", "self"), ("y", "out"), ("workspace", "workspace")])
    def test_freed_memory(self, attribute, name):
        assert acl.aclrtFree(getattr(self, attribute)) == 0
        self.refused(161002, f"memory of {name} has been freed")

    @pytest.mark.parametrize(
        ("view", "status", "cause"),
        [
            (lambda y: {"address": y, "offset": 1}, 161002, "bytes 2 to 18 of an allocation of 16"),
            (lambda y: {"address": y, "offset": -1}, 161002, "bytes -2 to 14"),
            (lambda y: {"address": acl.aclrtMalloc(64)[1] + 1}, 161002, "inside an element"),
            (lambda y: {}, 161001, "address of out is a null pointer"),
        ],
    )
    def test_a_tensor_must_lie_in_its_allocation(self, view, status, cause):
        self.refused(status, cause, executor=planned(self.source, described("float16", **view(self.y)))[2])

    def test_the_workspace_must_not_hold_a_tensor(self):
        executor = planned(self.source, described("float16", address=self.workspace + 64))[2]
        self.refused(161002, "workspace overlaps out", executor=executor)

    def test_a_destroyed_tensor_cannot_be_planned_but_its_executor_lives(self):
        assert acl.aclDestroyTensor(self.source) == acl.aclDestroyTensor(None) == 0
        assert acl.aclDestroyTensor(self.source) != 0
        assert acl.aclnnCastGetWorkspaceSize(self.source, acl.ACL_FLOAT16, self.target)[0] == 161002
        assert self.attempt() == 0


class TestRuntime:
    def test_the_pages_example(self, capsys):
        with npusim.device("atlas-a3") as device, warnings.catch_warnings(action="error"):
            runpy.run_path(str(Path(__file__).parents[2] / "examples" / "aclnn_cast.py"), run_name="__main__")
        assert capsys.readouterr().out.splitlines() == [f"result[{i}] is: {i}.100000" for i in range(8)]
        assert [result.engine for result in device.results] == ["aicpu"]

    def test_memcpy_in_all_four_directions(self):
        host, there, further = bytearray(4), acl.aclrtMalloc(4)[1], acl.aclrtMalloc(8)[1]
        back = np.zeros(2, ml_dtypes.bfloat16)
        for dst, src, kind in ((host, b"abcd", 0), (there, host, 1), (further + 4, there, 3), (back, further + 4, 2)):
            assert acl.aclrtMemcpy(dst, 4, src, 4, kind) == 0, acl.aclGetRecentErrMsg()
        assert back.tobytes() == b"abcd" and downloaded(further, 4).tolist() == [0xCD] * 4

    def test_bad_copies_write_nothing(self):
        address, freed, host = uploaded(np.arange(8, dtype="u1")), acl.aclrtMalloc(8)[1], np.zeros(16, "u1")
        acl.aclrtFree(freed)
        for arguments, cause in [
            ((address, 4, host, 8, 1), "more than destMax"),
            ((address, 16, host, 16, 1), "allocation of 8"),
            ((address, 8, host[:4], 8, 1), "src has 4 bytes"),
            ((address, 8, host[::2], 8, 1), "C-contiguous"),
            ((address, 8, [0] * 8, 8, 1), "C-contiguous"),
            ((address, 8, freed, 8, 3), "has been freed"),
            ((address, 8, None, 8, 1), "src is null"),
            ((address, 8, host, -1, 1), "count must be"),
            ((b"12345678", 8, address, 8, 2), "read-only"),
        ]:
            assert acl.aclrtMemcpy(*arguments) != 0 and cause in acl.aclGetRecentErrMsg()
        assert downloaded(address, 8).tolist() == list(range(8))

    @pytest.mark.parametrize("kind", [0, 1, 2, 3, 4, 99])
    def test_the_pointers_decide_a_copys_direction(self, kind):
        address = acl.aclrtMalloc(4)[1]
        assert acl.aclrtMemcpy(address, 4, b"abcd", 4, kind) == 0 and downloaded(address, 4).tobytes() == b"abcd"
        assert acl.aclrtMemcpy(None, 0, None, 0, kind) == 0
        assert acl.aclrtMemcpy(address, 3, b"abcd", 4, kind) == 107000

    def test_device_memory_runs_out_and_comes_back(self):
        with npusim.device("atlas-a2", overrides={"gm_bytes": 4096}):
            _, first = acl.aclrtMalloc(3000)
            assert acl.aclrtMalloc(3000) == (207001, None) and "3,000 in use" in acl.aclGetRecentErrMsg()
            assert acl.aclrtFree(first) == acl.aclrtMalloc(3000)[0] == 0

    def test_a_second_init_and_a_bad_device(self):
        with npusim.device():
            assert [acl.aclInit(), acl.aclInit(), acl.aclFinalize(), acl.aclInit()] == [0, 100002, 0, 0]
            assert [acl.aclrtSetDevice(each) for each in (0, -1, 99)] == [0, 107001, 107001]
            assert acl.aclrtResetDevice(99) == 107001

    def test_malloc_and_free(self):
        assert acl.aclrtMalloc(0) == (acl.ACL_ERROR_INVALID_PARAM, None)
        assert acl.aclrtMalloc(2**50) == (207001, None)
        _, address = acl.aclrtMalloc(64)
        assert acl.aclrtFree(address + 4) != 0 and acl.aclrtFree(address) == 0
        assert acl.aclrtFree(address) != 0 and "freed already" in acl.aclGetRecentErrMsg()
        with pytest.raises(npusim.NpusimError, match="has been freed"):
            described("float32", address=address).numpy()

    def test_create_tensor_checks_only_its_pointers(self):
        assert acl.aclCreateTensor(None, 2, 0, None, 0, ND, [4], 1, None) is None
        assert acl.aclCreateTensor([4], 1, 0, None, 0, ND, None, 1, None) is None
        assert acl.aclCreateTensor(None, 0, 99, None, 0, 99, None, 0, None).shape == ()
        with pytest.raises(npusim.UsageError, match="stride has 1 numbers"):
            described("float32", strides=[1])
        with pytest.raises(npusim.UsageError, match="from_numpy"):
            described("float32", address=np.zeros(8))
