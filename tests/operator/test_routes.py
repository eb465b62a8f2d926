"""`api="aclnn"`: which steps each product takes, and the values that come of them."""

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.numerics import TYPES
from tests.chain_oracle import ALWAYS_SATURATING, ARCHITECTURES, as_the_chip_reads, evaluate
from tests.operator.rules import assert_overflow_rule_holds
from tests.samples import as_input, codes_of, mismatches, sample_codes

A2, A950, P310, A910 = ARCHITECTURES[:4]


def test_routes_are_those_of_the_reference(shared_table):
    for row in shared_table("reference/aclnn_pairs.csv"):
        product, src, dst = row["product"], TYPES[row["src"]], TYPES[row["dst"]]
        route, engine, chain = npusim.load_chip(product).aclnn.route(src, dst), row["engine"], row["chain"]
        if (src.name, dst.name) == ("complex64", "complex32"):  # the source has it, but the API page does not
            engine, chain = "unsupported", ""
        if product in ALWAYS_SATURATING and engine == "aicore":  # their instructions spell rint as none
            chain = chain.replace(":rint", ":none")
        got = (route.engine, " ".join(map(str, route.steps))) if route else ("unsupported", "")
        assert got == (engine, chain), row
        if product == A950 and engine == "aicore":
            assert len(route.passes) == 1 + (row["template"] == "two_cast"), row


def distinct_routes(src):
    cases = {}
    for product in ARCHITECTURES:
        for dst in TYPES:
            if route := npusim.load_chip(product).aclnn.route(TYPES[src], TYPES[dst]):
                cases.setdefault((dst, route, product if route.engine == "aicore" else None), (product, dst))
    return cases.values()


@pytest.mark.parametrize("src", [name for name in TYPES if name != "int4"])
def test_every_route_gives_its_chains_value_and_is_a_clean_program(src):
    codes = sample_codes(src)
    for product, dst in distinct_routes(src):
        result = npusim.cast(as_input(codes, src), dst, chip=product, cores=1, checked=True)
        floats = product in ALWAYS_SATURATING and result.engine == "aicore"
        read = as_the_chip_reads(product, codes, src, result.chain)
        wrong = mismatches(codes_of(result.output, dst), evaluate(result.chain, read, src, floats), dst)
        assert not wrong.size, (product, dst, result.chain, codes[wrong[:3]])
        assert_overflow_rule_holds(result.overflow, codes, codes_of(result.output, dst), src, dst)
        assert all("aclnnCast" in finding.message for finding in result.findings), (product, dst)


@pytest.mark.parametrize(
    ("value", "src", "dst", "expected"),
    [
        (1921, "int32", "int8", {A950: -127, A2: -128, P310: -128, A910: -128}),
        (-2049, "int32", "int8", {A950: -1, A2: 0}),
        (5001, "int32", "int8", {A950: -119, A2: -120}),
        (2049, "int32", "uint8", {A950: 1, A2: 1, P310: 1, A910: 0}),
        (40000, "float16", "int16", {A950: -25536, A2: 32767, P310: -25536, A910: -25536}),
        (np.inf, "float16", "uint8", {A950: 255, A2: 0, P310: 0}),
        (np.inf, "float16", "int16", {A950: -1, A2: 32767}),
        (-1, "float32", "uint8", {A950: 255, A2: 255, P310: 0, A910: 0}),
        (np.nan, "float32", "bool", {A950: True, A2: True, P310: False, A910: False}),
        (-0.0, "float32", "bool", {A950: False, A2: False, P310: False}),
        (300.7, "float32", "int8", {A950: 44, A2: 44}),
        (np.inf, "float32", "int8", {A950: -1, A2: -1}),
        (-np.inf, "float32", "int8", {A950: 0, A2: 0}),
        (np.nan, "float32", "int32", {A950: 0, A2: 0, P310: 0, A910: 0}),
        (1e6, "float32", "float16", {A950: np.inf, A2: np.inf, P310: 65504, A910: 65504}),
        (1e6, "float64", "float16", {P310: np.inf}),
        (0.2501, "float32", "float4_e2m1", {A950: 0}),
        (16842753, "int32", "bfloat16", {A950: 16777216, A2: 16777216}),
        (1e-39, "float64", "float32", {A950: 0, A2: np.float32(1e-39)}),
        (1j, "complex64", "bool", {A950: False, A2: False}),
    ],
)
def test_values_that_the_vendors_source_implies(value, src, dst, expected):
    got = {chip: npusim.cast(np.array([value], src), dst, chip=chip).output[0] for chip in expected}
    assert got == expected


@pytest.mark.parametrize("product", [A2, A950, P310, A910])
def test_small_numbers_come_out_as_in_c(product):
    names = ["float32", "float16", "float64", "int8", "uint8", "int16", "uint32", "int64", "bool"]
    for src in names:
        x = np.array([0, 0.75, 1, 2.5, 99.9, 127]).astype(src)
        for dst in names:
            assert npusim.cast(x, dst, chip=product).output.tolist() == x.astype(dst).tolist(), (src, dst)


def test_int32_to_int8_wraps_on_all_of_the_guaranteed_range():
    x = np.arange(-2048, 1921, dtype=np.int32)
    result = npusim.cast(x, "int8")
    assert (result.output == x.astype(np.int8)).all() and not result.findings


@pytest.mark.parametrize(
    ("chip", "x", "dst", "wording"),
    [
        (A2, np.int32([0, 1921, -2049]), "int8", "2 of 3 inputs lie outside -2048 to 1920"),
        (A2, np.float64([1, -1]), "uint8", "1 of 2 inputs lie outside 0 to inf"),
        (P310, np.int64([2**31, 1]), "float32", "1 of 2 inputs lie outside -2147483648 to 2147483647"),
        (P310, np.float32([2**31, np.nan]), "int64", "1 of 2 inputs"),
    ],
)
def test_inputs_outside_a_guarantee_are_counted(chip, x, dst, wording):
    (finding,) = npusim.cast(x, dst, chip=chip).findings
    assert (finding.kind, finding.severity) == ("inexact-range", "warning") and wording in finding.message
    with pytest.raises(npusim.ProgramError, match="inexact-range"):
        npusim.cast(x, dst, chip=chip, strict=True)
    assert not npusim.cast(x, dst, chip=A950).findings


@pytest.mark.parametrize(("shape", "dst", "status"), [((2, 3), "int4", "561002"), ((1,) * 9, "int8", "161002")])
def test_shapes_that_the_device_refuses_run_with_a_warning(shape, dst, status):
    result = npusim.cast(np.full(shape, -3, np.int32), dst, chip=A950)
    assert (result.output.astype(int) == -3).all()
    assert [(finding.kind, status in finding.message) for finding in result.findings] == [("portability", True)]


def test_the_ai_cpu_is_marked_as_rough():
    on_cpu, on_core = (npusim.estimate("float32", dst, 1000) for dst in ("float64", ml_dtypes.bfloat16))
    assert (on_cpu.engine, on_cpu.rough, on_cpu.tiling) == ("aicpu", True, None)
    assert (on_core.engine, on_core.rough) == ("aicore", False) and on_cpu.cycles > on_core.cycles


def test_a_bool_byte_is_not_normalised():
    assert npusim.cast(np.uint8([2, 255]).view(bool), "float16").output.tolist() == [2, -1]


@pytest.mark.parametrize("chip", [A2, A950])
def test_int32_to_float32_rounds_to_nearest_even(chip):
    x = np.int32([2**24 + 1, 2**24 + 3, -(2**24) - 3, 2**31 - 1])
    assert npusim.cast(x, "float32", chip=chip).output.tolist() == [2**24, 2**24 + 4, -(2**24) - 4, 2**31]
