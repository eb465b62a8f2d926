"""The time of each source line."""

import json
import linecache
from pathlib import Path

import pytest

import npusim

EXAMPLE = Path(__file__).parents[2] / "examples" / "dynamic_quant.py"
TRACE = """
tensor x float32 [{tiles} * 4096]
launch k
buffer a float32 [4096]
buffer b float32 [4096]
for i in 0..{tiles}
copy a, x[i * 4096], count=4096
set_flag MTE2_V
wait_flag MTE2_V
ln b, a, count=4096
adds a, b, count=64, scalar=1
set_flag V_MTE2
wait_flag V_MTE2
end
end
"""


def by_source(lines):
    return {linecache.getline(line.where.file, line.where.line).strip().partition("(")[0]: line for line in lines}


@pytest.mark.parametrize("tiles", [3, 5000])
def test_cycles_and_stalls_follow_from_the_costs_even_if_iterations_are_skipped(trace, tiles):
    (result,) = npusim.run_trace(trace(TRACE.format(tiles=tiles)), values=False).results
    assert bool(result.timing.skips) == (tiles > 3)
    copy, ln, adds, *flags = lines = npusim.by_line(result)
    assert [(line.where.line, line.count, line.pipe) for line in lines[:3]] == [
        (7, tiles, "mte2"),
        (10, tiles, "vector"),
        (11, tiles, "vector"),
    ]
    assert (ln.cycles, adds.cycles) == pytest.approx((tiles * (22 + 2 * 64), tiles * (22 + 1)))
    # Nothing overlaps, so each pipe waits for all of the other's work.
    assert ln.stalled["mte2"] == pytest.approx(ln.cycles, 0.05 if tiles > 3 else 1e-9) and copy.stalled[
        "vector"
    ] == pytest.approx(copy.cycles, 0.02)
    for pipe, use in result.pipes.items():
        assert sum(line.busy[pipe] for line in lines) == pytest.approx(use.busy_cycles, rel=0.02)
    assert not any(line.stall_cycles for line in flags)


def test_the_scalar_round_trip_is_the_worst_line_of_a_quantiser_that_has_one():
    (scalar,), (vector,) = (npusim.run_script(EXAMPLE, [way]) for way in ("scalar", "vector"))
    worst = npusim.by_line(scalar)[0]
    assert "get_value" in linecache.getline(worst.where.file, worst.where.line) and worst.count == 1024
    assert worst.stalled["scalar"] == pytest.approx(scalar.timing.stalls["scalar"]["vector"], rel=0.01)
    lines = npusim.by_line(vector)
    assert by_source(lines)["asc.brcb"].count == 64 and not any(line.stalled["scalar"] for line in lines)
    assert vector.cycles < 0.6 * scalar.cycles


def test_the_command_and_the_page(cli, trace):
    path = trace(TRACE.format(tiles=3).replace("scalar=1", "scalar=1  # <b>"))
    assert "ln b, a, count=4096" in cli("run", path, "--by-line", "--html", "page.html").stdout
    page = Path("page.html").read_text(encoding="utf-8")
    assert "Time by line" in page and "scalar=1  # &lt;b&gt;" in page
    first = json.loads(cli("run", path, "--by-line", "--json").stdout)["lines"][0]
    assert (first["file"], first["line"], first["count"]) == (str(path), 7, 3) and first["cycles"] > 0
    assert npusim.by_line(npusim.estimate("float32", "float16", 4096)) == []
