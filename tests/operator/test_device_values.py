"""The few values that have been reported from cards, apart from the disputed ones."""

import numpy as np
import pytest

import npusim
from npusim.frontends import asc, asc2
from npusim.numerics import decode, parse_type, typed
from tests.kernels.helpers import in_ub, on_tiles

CHIPS = {"310P": "atlas-inference", "950": "ascend-950pr"}  # by how a report starts; the others are of A2


def source_of(row):
    """An empty input stands for NaN."""
    if row["input"].startswith("0x"):
        return np.uint32([int(row["input"], 16)]).view(np.float32)
    dtype = "float32" if "as float32" in row["src"] else row["src"]
    return npusim.convert(np.float64([float(each or "nan") for each in row["input"].split(",")]), dtype)


def simulated(row, trace):
    chip = next((name for start, name in CHIPS.items() if row["chip"].startswith(start)), "atlas-a2")
    x, mode = source_of(row), row["mode"].split(",")[0]
    if "Adds" in row["api"]:
        in_ub(lambda dst: asc.adds(dst, dst, 0, 8), output := np.repeat(x, 8), chip=chip)
        return output[:1]
    if "AI CPU" in row["api"]:  # aclnnCast follows its API page and refuses, so this asks the AI CPU itself
        tensors = "tensor x float32 [1]\ntensor y bfloat16 [1]\n"
        path = trace(tensors + 'launch k\ncpu_cast y, x, count=1, steps="cpu:bfloat16:rint"\nend')
        positive, negative = (npusim.run_trace(path, chip=chip, inputs={"x": each}).tensors["y"] for each in (x, -x))
        assert negative.flat_codes() == positive.flat_codes() | 0x8000
        return positive.array
    options = {} if mode in ("default", "saturating") else {"mode": mode}
    if "saturating" in row["mode"]:
        options["saturate"] = True
    return npusim.cast(x, row["dst"], chip=chip, **options).output


def test_every_undisputed_report(shared_table, trace):
    rows = [row for row in shared_table("measurements/device_values.csv") if not row["disputed"]]
    assert len(rows) >= 31
    for row in rows:
        dtype, reported = parse_type(row["dst"]), row["device_output"].split(",")[0]
        output = typed(simulated(row, trace), dtype)
        if reported.startswith("0x"):
            assert int.from_bytes(output.to_bytes(), "little") == int(reported, 16), row
        else:
            assert decode(output.flat_codes(), dtype).tolist() == [float(reported)], row


@pytest.mark.parametrize("api", ["aclnn", "vector"])
def test_nan_becomes_the_largest_float16_on_310p_alone(api):
    x = np.float32([np.nan, np.inf, -np.inf, 1.5])
    result = npusim.cast(x, "float16", chip="atlas-inference", api=api)
    assert result.output.tolist() == [65504, 65504, -65504, 1.5]
    assert "NaN gives 65504" in result.overflow
    assert npusim.cast(x, "float16", chip="atlas-training", api=api).output[0] == 0


def test_kernels_on_310p_do_the_same():
    x, halves = np.full(64, np.nan, np.float32), np.zeros((2, 64), np.float16)
    in_ub(lambda dst, src: asc.cast(dst, src, asc.RoundMode.CAST_NONE, 64), halves[0], x, chip="atlas-inference")
    on_tiles(lambda tile: tile.to(asc2.float16), halves[1], x, chip="atlas-inference")
    assert (halves == 65504).all()


def test_float32_to_int8_on_310p_is_guaranteed_only_near_its_range():
    x = np.float32([-2047, 1919, -2049, 1921, 1e6])
    (found,) = npusim.cast(x, "int8", chip="atlas-inference").findings
    assert found.kind == "inexact-range" and found.facts["outside"] == 3
    assert not npusim.cast(x[:2], "int8", chip="atlas-inference").findings


def test_bfloat16_on_310p_follows_the_page_and_mentions_the_report():
    support = npusim.check("bfloat16", "float32", chip="atlas-inference")
    assert not support.supported and "CANN 9.1" in support.reason
    with pytest.raises(npusim.ProgramError, match=r"CANN 9\.1"):
        npusim.estimate("float32", "bfloat16", 64, chip="atlas-inference")
    assert "CANN" not in npusim.check("float8_e5m2", "float32", chip="atlas-inference").reason
