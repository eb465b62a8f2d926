"""How work is split, and that the split never shows in the output."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim.numerics import TYPES
from npusim.program import unrolled
from tests.chain_oracle import converted
from tests.samples import as_input, codes_of, sample_codes

# Each is exact, so `convert` is its oracle.
CASES = [
    ("atlas-a2", "float32", "float16", "aclnn"),
    ("atlas-a2", "float32", "int4", "vector"),
    ("atlas-a2", "int4", "uint32", "vector"),
    ("atlas-a2", "int32", "uint16", "vector"),
    ("atlas-a2", "int16", "int16", "aclnn"),
    ("atlas-a2", "int4", "int4", "vector"),
    ("atlas-a2", "float32", "complex128", "aclnn"),
    ("ascend-950", "float4_e1m2", "hifloat8", "aclnn"),
    ("ascend-950", "bfloat16", "float4_e2m1", "aclnn"),
    ("ascend-950", "int8", "int64", "aclnn"),
    ("ascend-950", "uint8", "bool", "vector"),
    ("atlas-inference", "float32", "int4", "vector"),
    ("atlas-inference", "uint8", "int64", "aclnn"),
    ("atlas-training", "int8", "float32", "aclnn"),
    ("atlas-training", "bool", "int8", "aclnn"),
    ("atlas-200i-a2", "int32", "int64", "vector"),
    ("atlas-200i-a2", "float16", "int8", "vector"),
]


def stored_units(program, unit):
    """For each block, which runs of `unit` bytes of the output it stores to."""
    for block, body in program.bodies():
        yield {
            number
            for instruction, turn in unrolled(body)
            for operand, writes, spans in instruction.accesses()
            if writes and operand.in_gm
            for start, stop in (spans + operand.address(block, turn)).tolist()
            for number in range(start // unit, -(-stop // unit))
        }


@pytest.mark.parametrize(("chip", "src", "dst", "api"), CASES)
@settings(max_examples=10)
@given(st.data())
def test_any_tiling_gives_the_same_bits_and_a_clean_program(chip, src, dst, api, data):
    count, record = data.draw(st.integers(0, 1500)), npusim.load_chip(chip)
    tuning = {
        "cores": data.draw(st.none() | st.integers(1, min(7, record.cores))),
        "tile": data.draw(st.none() | st.integers(17, 300)),
        "buffers": data.draw(st.none() | st.integers(1, 4)),
    }
    codes = np.random.default_rng(count).choice(sample_codes(src), count)
    codes = codes if src != "float32" else np.nan_to_num(codes.view(src)).view(codes.dtype)
    result = npusim.cast(as_input(codes, src), dst, chip=chip, api=api, checked=True, **tuning)
    assert codes_of(result.output, dst).tobytes() == converted(codes, src, dst).tobytes() and not result.findings
    assert npusim.estimate(src, dst, count, chip=chip, api=api, **tuning).cycles == result.cycles

    unit = 1 if record.copy_pad_bits else 32
    stored = list(stored_units(result.program, unit))
    assert sum(map(len, stored)) == len(set().union(*stored)) >= TYPES[dst].nbytes(count) / unit
    assert all(tensor.nbytes % 32 == 0 for tensor in result.program.tensors)


@pytest.mark.parametrize("cache", ["auto", "warm", "cold", "dirty", "bypass"])
def test_estimate_gives_the_cycles_of_cast_with_many_tiles(cache):
    x = np.ones(300_001, np.float32)
    options = {"cores": 3, "tile": 512, "cache": cache}
    result = npusim.cast(x, "float16", **options)
    assert result.cycles == npusim.estimate("float32", "float16", x.shape, **options).cycles
    assert (result.output == 1).all() and result.tiling.tiles == 196


def test_the_recorded_tilings_of_950(shared_table):
    for row in shared_table("reference/aclnn_tiling_950.csv"):
        tiling = npusim.estimate(row["src"], row["dst"], int(row["elements"]), chip="Ascend950PR_9599").tiling
        got = {
            "cores": tiling.cores,
            "tile_elements": tiling.tile,
            "tiles_last_core": tiling.last_core_tiles,
            "last_tile_last_core": tiling.last_core_last_tile,
            "tiles_full_core": tiling.tiles,
            # A lone core is also the last, so no core takes the share that the vendor records, a multiple of 8.
            "core_elements": tiling.core_elements + -tiling.core_elements % 8 * (tiling.cores == 1),
            "last_tile_full_core": tiling.last_tile + -tiling.last_tile % 8 * (tiling.cores == 1),
        }
        assert got == {name: int(row[name]) for name in got}


@pytest.mark.parametrize(("chip", "tile", "rounded"), [("a2", 101, 101), ("310p", 101, 112), ("950", 101, 101)])
def test_a_tile_is_whole_blocks_only_without_datacopypad(chip, tile, rounded):
    assert npusim.estimate("float32", "float16", 1000, chip=chip, tile=tile).tiling.tile == rounded


def test_the_largest_tile_that_the_message_offers_fits_and_no_more():
    with pytest.raises(npusim.ProgramError, match=r"ub-overflow.*has 196,608.*largest tile that fits is 16,384"):
        npusim.estimate("float32", "float16", "1M", tile=16385)
    assert npusim.estimate("float32", "float16", "1M", tile=16384).tiling.ub_bytes == 196608


def test_an_allowed_overflow_of_ub_runs():
    result = npusim.cast(np.ones(50000, np.float32), "float16", cores=1, tile=40000, allow=["ub-overflow"])
    assert (result.output == 1).all() and [finding.severity for finding in result.findings] == ["warning"]
    with pytest.raises(npusim.ProgramError, match="ub-overflow"):
        npusim.estimate("float32", "float16", 8, tile=10**18, allow=["ub-overflow"])


def test_a_huge_program_stays_small():
    program = npusim.estimate("float32", "float16", "4G").program
    assert sum(len(group.body) for group in program.groups) < 200
