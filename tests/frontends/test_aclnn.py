"""aclnnCast against its API page, sentence by sentence, and against NumPy."""

import itertools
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
from tests.frontends.strided import faults_of, in_range_values, shapes, views

A2 = ["atlas-a2", "atlas-a3"]
OLD = ["atlas-inference", "atlas-training"]
NEW = ["atlas-350", "ascend-950pr", "ascend-950dt"]
FAMILIES = ["atlas-a2", "ascend-950", *OLD]
FLOATS, FLOAT4 = ["float32", "float16", "bfloat16"], ["float4_e2m1", "float4_e1m2"]
FLOAT8 = ["hifloat8", "float8_e5m2", "float8_e4m3fn"]
SPECIAL = ["complex32", *FLOAT8, *FLOAT4, "int4"]
ND = acl.ACL_FORMAT_ND


def described(dtype, shape=(2, 4), strides=None, offset=0, format=ND, storage=64, address=None):
    return acl.aclCreateTensor(shape, len(shape), dtype, strides, offset, format, [storage], 1, address)


def first_phase(src, dst, chip="atlas-a2", self=None, out=None, shape=(2, 4)):
    """The status, for tensors that differ from plain ones by `self` and `out`."""
    with npusim.device(chip):
        source, target = (described(t, **{"shape": shape, **(extra or {})}) for t, extra in ((src, self), (dst, out)))
        return acl.aclnnCastGetWorkspaceSize(source, dst, target)[0]


def planned(source, target):
    status, size, executor = acl.aclnnCastGetWorkspaceSize(source, target.data_type, target)
    assert status == 0, acl.aclGetRecentErrMsg()
    return acl.aclrtMalloc(size)[1] if size else None, size, executor


def run(source, target, chip="atlas-a2", **options):
    with npusim.device(chip, **options) as device:
        assert acl.aclnnCast(*planned(source, target), None) == 0, acl.aclGetRecentErrMsg()
    return device.results


def cast(values, src, dst, chip="atlas-a2"):
    """The output, and the kinds of the findings."""
    x = npusim.codes(np.array(values, TYPES[src].numpy), src)
    target = acl.from_numpy(npusim.codes(np.zeros(x.shape, TYPES[dst].numpy), dst))
    results = run(acl.from_numpy(x), target, chip)
    return target.numpy(), [finding.kind for result in results for finding in result.findings]


def uploaded(data):
    _, address = acl.aclrtMalloc(data.nbytes, acl.ACL_MEM_MALLOC_HUGE_FIRST)
    assert acl.aclrtMemcpy(address, data.nbytes, data, data.nbytes, acl.ACL_MEMCPY_HOST_TO_DEVICE) == 0
    return address


def downloaded(address, count, dtype=np.uint8):
    data = np.zeros(count, dtype)
    assert acl.aclrtMemcpy(data, data.nbytes, address, data.nbytes, acl.ACL_MEMCPY_DEVICE_TO_HOST) == 0
    return data


class TestProductsAndTypes:
    @pytest.mark.parametrize("chip", [*A2, *OLD, *NEW])
    def test_it_converts_to_dtype(self, chip):
        output, findings = cast([0.1, -2.5, 1e4], "float32", "float16", chip)
        assert (output.tolist(), findings) == (np.float16([0.1, -2.5, 1e4]).tolist(), [])

    def test_atlas_200i_has_none(self):
        assert first_phase("float32", "float16", "atlas-200i-a2") == 161002
        assert "--api vector" in acl.aclGetRecentErrMsg()

    @pytest.mark.parametrize(
        ("chips", "no_input", "no_output"),
        [(A2, SPECIAL, SPECIAL), (OLD, [*SPECIAL, "bfloat16"], [*SPECIAL, "bfloat16"]), (NEW, ["int4"], [])],
    )
    def test_each_products_types(self, chips, no_input, no_output):
        for chip, name in itertools.product(chips, TYPES):  # with no elements, only the types are looked at
            assert first_phase(name, "float32", chip, shape=(0,)) == 161002 * (name in no_input)
            assert first_phase("float32", name, chip, shape=(0,)) == 161002 * (name in no_output)

    @pytest.mark.parametrize("code", [-1, 5, 13, 30, 37, 38, 39, 99])
    def test_types_of_no_product(self, code):
        assert first_phase(code, "float32", "ascend-950") == first_phase("float32", code, "ascend-950") == 161002
        assert "takes on no product" in acl.aclGetRecentErrMsg()

    def test_the_950_table_of_special_pairs_is_exhaustive(self):
        table = {("complex32", "complex64"), ("complex32", "float16"), ("float16", "complex32"), ("int32", "int4")}
        for one, other in ((FLOATS, FLOAT4), (FLOATS, FLOAT8), (FLOAT8, FLOAT4)):
            table |= {*itertools.product(one, other), *itertools.product(other, one)}
        copies = {(name, name) for name in SPECIAL if name != "int4"}
        special = [pair for pair in itertools.product(TYPES, TYPES) if set(pair) & set(SPECIAL)]
        statuses = {pair: first_phase(*pair, "ascend-950") for pair in special}
        assert statuses == {pair: 0 if pair in table | copies else 161002 for pair in special}

        values = [0, 0.5, 1, -1.5]  # every float type holds these
        for src, dst in table - {("int32", "int4")}:
            output, _ = cast(npusim.convert(values, src), src, dst, "ascend-950")
            assert npusim.convert(output, "complex128", src=dst).tolist() == values

    def test_enumerations_have_the_headers_values(self):
        assert [acl.ACL_FLOAT, acl.ACL_FLOAT16, acl.ACL_DOUBLE, acl.ACL_BF16, acl.ACL_INT4] == [0, 1, 11, 27, 29]
        assert acl.aclDataType.ACL_FLOAT4_E1M2 == 41 and acl.aclFormat.ACL_FORMAT_ND == 2
        assert not hasattr(acl, "ACL_BFLOAT16")


class TestFirstPhase:
    @pytest.mark.parametrize("null", ["self", "out"])
    def test_null_tensors(self, null):
        tensors = {"self": described("float32"), "out": described("float16"), null: None}
        assert acl.aclnnCastGetWorkspaceSize(dtype=acl.ACL_FLOAT16, **tensors) == (161001, 0, None)
        assert f"{null} is a null pointer" in acl.aclGetRecentErrMsg()

    @pytest.mark.parametrize(
        ("arguments", "status", "cause"),
        [
            ({"self": {"format": acl.ACL_FORMAT_NCHW}}, 161002, "format of self is ACL_FORMAT_NCHW"),
            ({"out": {"format": acl.ACL_FORMAT_NHWC}}, 161002, "format of out is ACL_FORMAT_NHWC"),
            ({"self": {"format": 0}, "out": {"format": 0}}, 161002, "must be ACL_FORMAT_ND"),
            ({"out": {"shape": (4, 2)}}, 161002, "shape [2, 4], but out has [4, 2]"),
            ({"shape": (), "out": {"shape": (1,)}}, 161002, "shape [], but out has [1]"),
            ({"shape": (2,) * 9}, 161002, "0 to 8 dimensions, not 9"),
            ({"shape": (-1, 2)}, 161002, "negative"),
            ({"self": {"strides": (1, 2)}}, 161002, "int4 output, aclnnCast takes no non-contiguous self"),
            ({"out": {"strides": (1, 2)}}, 161002, "no non-contiguous int4 out"),
            ({"shape": (2, 3)}, 561002, "3 is odd"),
            ({"shape": ()}, 561002, "1 is odd"),
        ],
    )
    def test_failures_name_their_cause(self, arguments, status, cause):
        assert first_phase("int32", "int4", "ascend-950", **arguments) == status
        assert f"returned {status}" in acl.aclGetRecentErrMsg() and cause in acl.aclGetRecentErrMsg()

    def test_out_must_be_of_dtype(self):
        assert acl.aclnnCastGetWorkspaceSize(described("float32"), acl.ACL_INT32, described("float16"))[0] == 161002
        assert "dtype is ACL_INT32, but the type of out is ACL_FLOAT16" in acl.aclGetRecentErrMsg()

    @pytest.mark.parametrize("src", [name for name in TYPES if name != "int4"])
    def test_which_inputs_must_be_contiguous(self, src):
        refused = src in ("bool", "complex32", "complex64", "complex128", *FLOAT4)
        assert first_phase(src, "float16", "ascend-950", self={"strides": (1, 2)}) == 161002 * refused
        assert first_phase(src, "float16", "ascend-950", out={"strides": (1, 2)}) == 0

    def test_axes_of_one_and_the_offset_play_no_part_in_contiguity(self):
        assert first_phase("bool", "int8", shape=(2, 1, 4), self={"strides": (4, 77, 1), "offset": 3}) == 0

    @pytest.mark.parametrize("side", ["self", "out"])
    @pytest.mark.parametrize("view", [{"strides": (61, 1)}, {"strides": (-4, 1), "offset": 3}])
    def test_a_view_must_stay_in_its_storage(self, side, view):
        assert first_phase("float32", "int32", **{side: view}) == 561103
        assert "storage of 64" in acl.aclGetRecentErrMsg()

    def test_an_array_is_no_tensor(self):
        assert acl.aclnnCastGetWorkspaceSize(np.zeros(2), acl.ACL_FLOAT, described("float32"))[0] == 161002
        assert "from_numpy" in acl.aclGetRecentErrMsg()

    def test_the_reference_status_cases(self, shared_table):
        def tensor(row, side, dtype):
            shape, strides = (
                [int(n) for n in row[f"{side}_{key}"].split() if n != "scalar"] for key in ("shape", "strides")
            )
            format = acl.aclFormat[f"ACL_FORMAT_{row[f'{side}_format']}"]
            return None if row["null_argument"] == side else described(dtype, shape, strides or None, format=format)

        # Where the page and the vendor's source disagree, the page wins.
        settled = {
            "dtype argument differs from out": 161002,
            "the API page calls this unsupported but nothing rejects it": 161002,
            "ND input may go to any output format": 161002,
            "equal formats": 161002,
            "the API page says 161002": 161002,
            "odd last axis: the API page says 561002": 561002,
            "both types legal but no kernel": 161002,
            "missing from the API page": 161002,
        }
        rows = shared_table("reference/aclnn_status_cases.csv")
        assert len(rows) == 97 and sum(row["note"] in settled for row in rows) == 9
        for row in rows:
            with npusim.device(row["product"]):
                source, target = tensor(row, "self", row["src"]), tensor(row, "out", row["out_dtype"])
                status = acl.aclnnCastGetWorkspaceSize(source, row["dst"], target)[0]
            assert status == settled.get(row["note"], int(row["expected_status"])), row


class TestValues:
    @pytest.mark.parametrize("rank", range(9))
    def test_zero_to_eight_dimensions(self, rank):
        x = np.arange(2**rank).reshape((2,) * rank) + 0.5
        output, _ = cast(x, "float32", "int32")
        assert output.shape == x.shape and np.array_equal(output, np.trunc(x))

    def test_an_empty_tensor_launches_nothing(self):
        source, target = (acl.from_numpy(np.zeros((0, 3), dtype)) for dtype in ("f4", "f2"))
        assert run(source, target, "ascend-950") == [] and target.numpy().shape == (0, 3)

    @pytest.mark.parametrize("chip", FAMILIES)
    def test_nan_becomes_zero_in_every_integer_type(self, chip):
        sources = ["float16", "float32", "float64"] + ["bfloat16"] * (chip not in OLD)
        for src, sign, bits in itertools.product(sources, ("int", "uint"), (8, 16, 32, 64)):
            assert cast([np.nan, -np.nan, 3.9], src, f"{sign}{bits}", chip)[0].tolist() == [0, 0, 3]

    def test_it_is_deterministic(self):
        x = np.random.default_rng(0).normal(size=(70, 90)).astype("f4").T
        outputs = [np.zeros(x.shape, "f2") for _ in range(2)]
        cycles = [[each.cycles for each in run(acl.from_numpy(x), acl.from_numpy(y))] for y in outputs]
        assert outputs[0].tobytes() == outputs[1].tobytes() and cycles[0] == cycles[1]

    @pytest.mark.parametrize(
        ("src", "dst", "value", "outputs"),
        [
            ("int32", "int8", 1921, {"ascend-950": -127, "atlas-a2": -128, OLD[0]: -128, OLD[1]: -128}),
            ("int32", "uint8", 2049, {"ascend-950": 1, "atlas-a2": 1, OLD[0]: 1, OLD[1]: 0}),
            ("float16", "int16", 40000, {"ascend-950": -25536, "atlas-a2": 32767, OLD[0]: -25536, OLD[1]: -25536}),
            ("float16", "uint8", np.inf, {"ascend-950": 255, "atlas-a2": 0, OLD[0]: 0}),
            ("float32", "uint8", -1.0, {"ascend-950": 255, "atlas-a2": 255, OLD[0]: 0, OLD[1]: 0}),
            ("float32", "bool", np.nan, {"ascend-950": 1, "atlas-a2": 1, OLD[0]: 0, OLD[1]: 0}),
        ],
    )
    def test_where_the_products_differ(self, src, dst, value, outputs):
        outputs = outputs | {"atlas-a3": outputs["atlas-a2"]}
        assert {chip: cast([value], src, dst, chip)[0].item() for chip in outputs} == outputs

    @pytest.mark.parametrize("chip", [*A2, *OLD])
    def test_int32_to_int8_is_guaranteed_only_in_a_range(self, chip):
        inside = np.arange(-2047, 1920)
        output, findings = cast(inside, "int32", "int8", chip)
        assert np.array_equal(output, inside.astype(np.int8)) and findings == []
        output, findings = cast([-2049, 5001], "int32", "int8", chip)
        assert (output.tolist(), findings) == ([0, -120], ["inexact-range"])

    def test_the_950_needs_no_such_range(self):
        output, findings = cast([-2049, 5001], "int32", "int8", "ascend-950")
        assert (output.tolist(), findings) == ([-1, -119], [])

    @pytest.mark.parametrize("chip", [*A2, *OLD])
    @pytest.mark.parametrize("src", ["float64", "complex64", "complex128"])
    def test_to_uint8_is_guaranteed_only_from_zero_up(self, chip, src):
        output, findings = cast([0, 200.9], src, "uint8", chip)
        assert (output.tolist(), findings) == ([0, 200], [])
        assert cast([-1], src, "uint8", chip)[1] == ["inexact-range"]

    @pytest.mark.parametrize(
        ("src", "dst", "inside", "outside"),
        [
            ("float32", "int64", [-(2**31) + 128, 2**31 - 128], 2**31),
            ("float32", "uint8", [0, 255], -(2**32)),
            ("int64", "float32", [-(2**31) + 1, 2**31 - 2], 2**31),
        ],
    )
    def test_inference_is_guaranteed_only_within_int32(self, src, dst, inside, outside):
        output, findings = cast(inside, src, dst, "atlas-inference")
        assert np.array_equal(output, np.array(inside, src).astype(dst)) and findings == []
        assert cast([outside], src, dst, "atlas-inference")[1] == ["inexact-range"]
        assert cast([outside], src, dst, "atlas-a2")[1] == []

    def test_the_warning_counts_only_the_views_elements_and_names_the_call(self):
        x = np.array([5000, 9000, 1, 9000, 6000, 9000], "i4")
        _, launch = run(acl.from_numpy(x[::2]), acl.from_numpy(np.zeros(3, "i1")))
        assert "2 of 3 inputs" in launch.findings[0].message and launch.findings[0].locations[0].file == __file__

    def test_strict_stops_before_anything_is_written(self):
        y = np.full(2, 7, "i1")
        with pytest.raises(npusim.ProgramError, match="inexact-range"):
            run(acl.from_numpy(np.array([1, 5000], "i4")), acl.from_numpy(y), strict=True)
        assert y.tolist() == [7, 7]

    def test_without_a_device_findings_are_python_warnings(self):
        call = planned(acl.from_numpy(np.array([5000], "i4")), acl.from_numpy(np.zeros(1, "i1")))
        with pytest.warns(UserWarning, match="inexact-range"):
            assert acl.aclnnCast(*call, None) == 0
        assert call[2].results[0].chip.name == "atlas-a2"

    def test_bool_and_complex(self):
        assert cast([0.0, -0.0, 1e-30, np.nan], "float32", "bool")[0].tolist() == [False, False, True, True]
        assert cast([True, False], "bool", "float16")[0].tolist() == [1, 0]
        assert cast([1.5 + 2j], "complex64", "float32")[0].tolist() == [1.5]
        assert cast([1.5], "float32", "complex128")[0].tolist() == [1.5 + 0j]
        assert cast([0.1 + 2j], "complex128", "complex64")[0].tolist() == [np.complex64(0.1 + 2j)]

    def test_int4_wraps_and_packs_the_even_element_low(self):
        address = uploaded(np.zeros(2, "u1"))
        target = described(acl.ACL_INT4, (4,), storage=4, address=address)
        run(acl.from_numpy(np.array([1, -2, 7, 24], "i4")), target, "ascend-950")
        assert downloaded(address, 2).tolist() == [0xE1, 0x87] and target.numpy().tolist() == [1, -2, 7, -8]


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
        self.refused(161002, "stream is destroyed", stream=stream)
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
            ((address, 8, host, 8, 2), "make this ACL_MEMCPY_HOST_TO_DEVICE"),
            ((address, 8, freed, 8, 3), "has been freed"),
            ((address, 8, None, 8, 1), "src is null"),
            ((address, 8, host, -1, 1), "count must be"),
            ((b"12345678", 8, address, 8, 2), "read-only"),
        ]:
            assert acl.aclrtMemcpy(*arguments) != 0 and cause in acl.aclGetRecentErrMsg()
        assert downloaded(address, 8).tolist() == list(range(8))

    def test_malloc_and_free(self):
        assert acl.aclrtMalloc(0) == (acl.ACL_ERROR_INVALID_PARAM, None)
        assert acl.aclrtMalloc(2**50) == (acl.ACL_ERROR_BAD_ALLOC, None)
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
