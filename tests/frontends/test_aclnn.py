"""aclnnCast's types, statuses and values against its API page, sentence by sentence."""

import itertools

import numpy as np
import pytest

import npusim
from npusim.frontends import aclnn as acl
from npusim.numerics import TYPES
from tests.frontends.aclnn_calls import (
    A2,
    FAMILIES,
    FLOAT4,
    FLOAT8,
    FLOATS,
    NEW,
    OLD,
    SPECIAL,
    cast,
    described,
    downloaded,
    first_phase,
    planned,
    run,
    uploaded,
)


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
        message = acl.aclGetRecentErrMsg()
        assert f"returned {status}" in message and cause in message
        assert acl.aclGetRecentErrMsg() is None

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
        assert (
            "2 of 3 inputs" in launch.findings[0].message
            and launch.findings[0].locations[0].file == run.__code__.co_filename
        )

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
