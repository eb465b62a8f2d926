"""`api="vector"`: a plan is exact, or names a value that it changes."""

import re

import numpy as np
import pytest

import npusim
from npusim.numerics import TYPES
from tests.chain_oracle import ALWAYS_SATURATING, ARCHITECTURES, as_the_chip_reads, converted, evaluate
from tests.operator.rules import assert_overflow_rule_holds
from tests.oracle import BITS, INTEGERS, PARTS
from tests.samples import as_input, codes_of, mismatches, sample_codes

A2, A950, P310, A910, I200 = ARCHITECTURES
CHANGE = re.compile(r"it changes \w+ (\S+) to \w+ (\S+), where convert gives (\S+)\.$")


def code_of(text, name):
    if name == "bool":
        return np.uint8([int(text)])
    if name in INTEGERS:
        return np.array([int(text) % 2 ** BITS[name]], TYPES[name].storage)
    return codes_of(npusim.convert(np.float64([float(text)]), name), name)


def check_plan(product, src, dst, mode=None, saturate=None):
    """Returns the result, or None if the chip refuses."""
    codes, options = sample_codes(src), {"chip": product, "api": "vector", "mode": mode, "saturate": saturate}
    try:
        result = npusim.cast(as_input(codes, src), dst, **options, cores=1, checked=True)
    except npusim.ProgramError as error:
        assert [finding.kind for finding in error.findings] == ["unsupported"] and "No chain" in str(error)
        return None
    case, got = (product, src, dst, mode, saturate, result.chain), codes_of(result.output, dst)
    assert_overflow_rule_holds(result.overflow, codes, got, src, dst)
    if not result.findings:
        read = as_the_chip_reads(product, codes, src, result.chain)
        assert not mismatches(got, converted(read, src, dst, mode, saturate), dst).size, case
    else:
        (finding,) = result.findings
        value, changed, wanted = map(code_of, CHANGE.search(finding.message).groups(), (src, dst, dst))
        really = codes_of(npusim.cast(as_input(value, src), dst, **options).output, dst)
        assert finding.kind == "inexact-range" and mismatches(changed, wanted, dst).size, case
        assert not mismatches(really, changed, dst).size, case
        assert not mismatches(converted(value, src, dst, mode, saturate), wanted, dst).size, case
    return result


@pytest.mark.parametrize("product", ARCHITECTURES)
@pytest.mark.parametrize("src", TYPES)
def test_every_pair_in_its_usual_mode(product, src):
    if src in ("uint32", "uint64") and product != A950:
        destinations = ["float32", "int16", "bool"]  # these chips only view them as signed
    else:
        destinations = [dst for dst in TYPES if (dst in PARTS) == (src in PARTS)]
    assert any([check_plan(product, src, dst) for dst in [*destinations, src]])  # noqa: C419


@pytest.mark.parametrize("mode", ["floor", "ceil", "round", "trunc"])
@pytest.mark.parametrize(
    ("product", "src", "dst"),
    [
        (A2, "float32", "int8"),
        (A2, "float32", "int4"),
        (A2, "bfloat16", "uint8"),
        (A2, "bfloat16", "float16"),
        (A2, "float16", "bfloat16"),
        (A2, "float16", "int64"),
        (A2, "int16", "bfloat16"),
        (A2, "int32", "float16"),
        (A2, "int64", "float16"),
        (A950, "float32", "float4_e2m1"),
        (A950, "float16", "float4_e1m2"),
        (A950, "float16", "uint16"),
        (A950, "hifloat8", "int8"),
        (A950, "float8_e5m2", "float4_e2m1"),
        (P310, "float16", "int4"),
        (P310, "float16", "int16"),
        (A910, "float32", "uint8"),
    ],
)
def test_chains_that_are_exact_in_every_directed_mode(product, src, dst, mode):
    for saturate in (None, True):
        assert not check_plan(product, src, dst, mode, saturate).findings


@pytest.mark.parametrize(
    ("product", "src", "dst", "options", "chain"),
    [
        (A2, "float32", "float16", {"mode": "odd"}, "cvt:float16:odd"),
        (A2, "float32", "int8", {}, "cvt:float16:odd cvt:int8:rint"),
        (A2, "bfloat16", "float16", {}, "cvt:float32:none cvt:float16:rint"),
        (A2, "int32", "float16", {}, "deq:float16"),
        (A2, "int32", "float16", {"mode": "floor"}, "cvt:float32:floor cvt:float16:floor"),
        (A2, "int32", "uint16", {}, "max:0 min:65535 low:int16 view:uint16"),
        (A2, "float16", "bfloat16", {"saturate": True}, "cvt:float32:none cvt:bfloat16:rint:nosat"),
        (A2, "int16", "int8", {"saturate": False}, "mul:256 cvt:float16:rint div:256 cvt:int8:rint"),
        (A2, "uint16", "float32", {}, "view:int16 add:-32768 cvt:float32:none add:32768"),
        (A950, "float16", "float8_e4m3fn", {}, "cvt:float32:none cvt:float8_e4m3fn:rint"),
        (A950, "float32", "hifloat8", {"mode": "hybrid"}, "cvt:hifloat8:hybrid"),
        (A950, "int32", "int8", {"saturate": False}, "cvt:uint8:none view:int8"),
        (A950, "float32", "bool", {}, "abs view:int32 cvt:uint8:none min:1 view:bool"),
        (P310, "float32", "float16", {"saturate": True}, "cvt:float16:none"),
    ],
)
def test_exact_chains_and_their_spelling(product, src, dst, options, chain):
    result = check_plan(product, src, dst, **options)
    assert " ".join(result.chain) == chain and not result.findings
    saturate = options.get("saturate")
    flags = (True, True) if product in ALWAYS_SATURATING else (False, True) if saturate is None else (saturate,) * 2
    read = as_the_chip_reads(product, sample_codes(src), src, result.chain)
    assert not mismatches(codes_of(result.output, dst), evaluate(result.chain, read, src, *flags), dst).size


@pytest.mark.parametrize(
    ("product", "src", "dst", "options", "chain", "wording"),
    [
        (A950, "float32", "float4_e2m1", {}, "cvt:bfloat16:rint cvt:float4_e2m1:rint", "this is the closest"),
        (A2, "int32", "bfloat16", {}, "cvt:float32:rint cvt:bfloat16:rint", "this is the closest"),
        (A950, "float64", "int16", {}, "soft:float32:rint cvt:int16:rint", "this is the closest"),
        (A950, "float32", "uint64", {}, "cvt:int64:rint max:0 view:uint64", "this is the closest"),
        (A950, "int16", "uint32", {"saturate": False}, "cvt:uint32:none", "differs from a single rounding"),
        (P310, "float32", "float16", {}, "cvt:float16:none", "70000 to float16 65504, where convert gives inf"),
        (A910, "int32", "float16", {"mode": "rint"}, "cvt:float32:none cvt:float16:none", "65504"),
        (I200, "float32", "int64", {}, "cvt:int64:rint", "differs from a single rounding"),
        (A2, "float32", "float32", {"mode": "floor"}, "cvt:float32:floor", "rounds to whole numbers"),
    ],
)
def test_inexact_plans_say_so(product, src, dst, options, chain, wording):
    result = check_plan(product, src, dst, **options)
    assert " ".join(result.chain) == chain and wording in result.findings[0].message


@pytest.mark.parametrize(
    ("product", "src", "dst", "mode"),
    [
        (A2, "float32", "bfloat16", "odd"),
        (A2, "float32", "int32", "odd"),
        (A950, "float32", "float8_e4m3fn", "floor"),
        (A950, "float32", "float8_e5m2", "trunc"),
        (A950, "float32", "hifloat8", "rint"),
        (P310, "float32", "float16", "trunc"),  # by way of int32 it would truncate, and lose the fraction
        (P310, "int32", "float32", "floor"),
    ],
)
def test_a_mode_that_no_chain_honours_is_refused(product, src, dst, mode):
    with pytest.raises(npusim.ProgramError, match=f"unsupported.*but not {mode}.*Use another mode"):
        npusim.estimate(src, dst, 64, chip=product, mode=mode)


def test_the_manuals_examples(shared_table):
    """Where no product has the instruction, a chain or `convert` gives the rule's value."""
    for row in shared_table("reference/cast_vectors.csv"):
        if row["unit"] == "register" or row["check"] == "bad_input":
            continue
        src, dst, mode = row["src"], row["dst"], row["mode"]
        codes, expected = (
            np.array([int(row[f"{side}_bits"], 16)], TYPES[row[side]].storage) for side in ("src", "dst")
        )
        product = A950 if row["products"] == "any" else row["products"].split()[0]
        for saturate in {"on": [True], "off": [False], "any": [True, False]}[row["saturation"]]:
            if (dst, mode) == ("int32", "odd"):
                got = converted(codes, src, dst, mode, saturate)
            else:
                result = npusim.cast(as_input(codes, src), dst, chip=product, mode=mode, saturate=saturate)
                got = codes_of(result.output, dst)
            assert not mismatches(got, expected, dst).size, row
