"""The bits that the Cast instruction leaves in UB."""

import numpy as np
import pytest

import npusim
from npusim.isa import SetControl, SetDeqScale
from npusim.numerics import TYPES
from tests.chain_oracle import ALWAYS_SATURATING, ARCHITECTURES, as_the_chip_reads, converted, software
from tests.isa.bench import Bench
from tests.oracle import INTEGERS
from tests.samples import as_input, mismatches, sample_codes


def run_cast(product, codes, src, dst, mode, *set_up):
    bench = Bench(product, {"ub_bytes": 2**20} if codes.size > 8192 else None)
    x, y = bench.ub(as_input(codes, src)), bench.ub(codes.size, dst)
    bench.run(*set_up, bench.row("cast", y, x, extent=codes.size, mode=mode))
    return bench.codes(y, codes.size)


def flags(product, saturate):
    return [] if product in ALWAYS_SATURATING else [SetControl("floats", saturate), SetControl("integers", saturate)]


def by_the_manual(product, codes, src, dst, mode, saturate):
    """One rounding, but for the departures that the vendor describes."""
    codes = as_the_chip_reads(product, codes, src, [f"cvt:{dst}:{mode}"])
    if src == dst:
        x = codes.view(np.float32)
        with np.errstate(invalid="ignore"):
            wide = x.astype(np.float64)
            whole = np.trunc(wide + np.copysign(0.5, wide)) if mode == "round" else getattr(np, mode)(wide)
        return (whole + 0.0).astype(np.float32).view(codes.dtype)
    if (src, dst) == ("int32", "float16"):
        mode = mode if product == "atlas-200i-a2" else "rint"
        return converted(converted(codes, src, "float32", mode), "float32", dst, mode, saturate)
    if src == "float64" and dst not in INTEGERS:
        return np.array([software(code, dst, mode) for code in codes.tolist()], TYPES[dst].storage)
    if src == "float64" or (src, dst) == ("int16", "uint32"):
        saturate = True
    if (product, src, dst) == ("atlas-200i-a2", "float32", "int64"):
        saturate = False
    return converted(codes, src, dst, mode, saturate)


def distinct_instructions():
    cases = {}
    for product in ARCHITECTURES:
        chip = npusim.load_chip(product)
        for src, row in chip.casts.items():
            for dst, modes in row.items():
                key = src, dst, modes, chip.cast_routine(TYPES[src], TYPES[dst]), product in ALWAYS_SATURATING
                cases.setdefault(key, (product, src, dst))
    return list(cases.values())


@pytest.mark.parametrize(("product", "src", "dst"), distinct_instructions())
def test_every_legal_pair_and_mode(product, src, dst):
    codes = sample_codes(src)[: 65536 if TYPES[src].bits <= 16 else None]
    codes = codes[codes.size % 2 :]
    for mode in npusim.load_chip(product).casts[src][dst].split():
        for saturate in (True,) if product in ALWAYS_SATURATING else (True, False):
            got = run_cast(product, codes, src, dst, mode, SetDeqScale(1.0), *flags(product, saturate))
            wrong = mismatches(got, by_the_manual(product, codes, src, dst, mode, saturate), dst)
            assert not wrong.size, (mode, saturate, codes[wrong[:3]], got[wrong[:3]])


def test_the_manuals_examples(shared_table):
    ran = 0
    for row in shared_table("reference/cast_vectors.csv"):
        if row["unit"] != "vector" or row["check"] == "bad_input":
            continue
        src, dst, mode = row["src"], row["dst"], row["mode"]
        codes, expected = (
            np.full(2, int(row[f"{side}_bits"], 16), TYPES[row[side]].storage) for side in ("src", "dst")
        )
        products = ARCHITECTURES if row["products"] == "any" else row["products"].split()
        if (src, dst) == ("int16", "uint8"):  # the manual prints it for A2 too, which has no such Cast
            products = ["ascend-950"]
        runs = [
            run_cast(product, codes, src, dst, mode, SetDeqScale(1.0), *flags(product, saturate))
            for product in products
            for saturate in {"on": [True], "off": [False], "any": [True, False]}[row["saturation"]]
            if mode in npusim.load_chip(product).cast_modes(TYPES[src], TYPES[dst])
            and (saturate or product not in ALWAYS_SATURATING)
        ]
        assert runs and not any(mismatches(got, expected, dst).size for got in runs), row
        ran += 1
    assert ran > 800


def cast_values(product, values, src, dst, mode, *set_up):
    return run_cast(product, np.array(values, src).view(TYPES[src].storage), src, dst, mode, *set_up)


SPECIALS = [1e6, -np.inf, np.nan, 1]


@pytest.mark.parametrize(
    ("product", "set_up", "expected"),
    [
        ("atlas-a2", [], [0x7C00, 0xFC00, 0x7FFF, 0x3C00]),
        ("atlas-a2", [SetControl("integers", False)], [0x7C00, 0xFC00, 0x7FFF, 0x3C00]),
        ("atlas-a2", [SetControl("floats", True)], [0x7BFF, 0xFBFF, 0, 0x3C00]),
        ("ascend-950", [SetControl("per_instruction", True)], [0x7BFF, 0xFBFF, 0, 0x3C00]),
        ("atlas-training", [], [0x7BFF, 0xFBFF, 0, 0x3C00]),
        ("atlas-inference", [], [0x7BFF, 0xFBFF, 0x7BFF, 0x3C00]),
    ],
)
def test_the_flag_for_floats(product, set_up, expected):
    assert cast_values(product, SPECIALS, "float32", "float16", "none", *set_up).tolist() == expected


@pytest.mark.parametrize(
    ("set_up", "expected"),
    [
        ([], [255, 0, 255, 0]),
        ([SetControl("floats", True)], [255, 0, 255, 0]),
        ([SetControl("integers", False)], [1, 255, 255, 0]),
    ],
)
def test_the_flag_for_integers(set_up, expected):
    values = [257, -1, np.inf, np.nan]
    assert cast_values("atlas-a2", values, "float16", "uint8", "rint", *set_up).tolist() == expected


@pytest.mark.parametrize(("keep", "nan"), [(False, 0), (True, 0x7F)])
def test_nan_to_float8_has_its_own_flag(keep, nan):
    set_up = SetControl("floats", True), SetControl("keep_nan", keep)
    got = cast_values("ascend-950", SPECIALS, "float32", "float8_e4m3fn", "rint", *set_up)
    assert got.tolist() == [0x7E, 0xFE, nan, 0x38]


def test_chips_without_a_flag_refuse_to_set_it():
    assert "unsupported: atlas-inference always saturates" in Bench("atlas-inference").refusal(
        SetControl("floats", False)
    )
    assert "no keep_nan flag" in Bench().refusal(SetControl("keep_nan", True))


def test_the_deq_scale_is_a_float16_and_the_mode_is_ignored():
    values = np.array([3, -1000, 2049, 123456, 2**31 - 1, 0])
    scale = float(np.float16(0.1))
    with np.errstate(over="ignore"):
        expected = (values.astype(np.float32) * np.float32(scale)).astype(np.float16)
    for mode in ("none", "floor", "ceil"):
        got = cast_values("atlas-a2", values, "int32", "float16", mode, SetDeqScale(0.1))
        assert got.view(np.float16).tolist() == expected.tolist()


def test_the_deq_scale_starts_at_one_only_on_950():
    assert cast_values("ascend-950", [5, 6], "int32", "float16", "none").view(np.float16).tolist() == [5, 6]
    with pytest.raises(npusim.ProgramError, match=r"scale-unset.*set_deq_scale"):
        cast_values("atlas-a2", [5, 6], "int32", "float16", "none")


def test_200i_has_no_deq_scale():
    got = cast_values("atlas-200i-a2", [2049, 6], "int32", "float16", "ceil")
    assert got.view(np.float16).tolist() == [2050, 6]


def test_when_the_instruction_decides_dequantising_never_saturates():
    set_up = SetControl("floats", True), SetControl("per_instruction", True)
    assert cast_values("ascend-950", [10**6, 1], "int32", "float16", "none", *set_up).tolist() == [0x7C00, 0x3C00]
