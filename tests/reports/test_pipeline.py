import io

import pytest
from rich.console import Console

import npusim
from npusim.reports.pipeline import pipeline_chart

SHADES = {"·": 0, "░": 0.25, "▒": 0.5, "▓": 0.75, "█": 1}


def chart(result, width=80, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    Console(file=file, width=width).print(pipeline_chart(result))
    file.seek(0)
    return file.read().splitlines()


def rows(result):
    return {line.split()[0]: [SHADES[glyph] for glyph in line.split()[1]] for line in chart(result)[:4]}


def test_it_is_compact(any_launch):
    assert 1 <= len(chart(any_launch)) <= 8


def test_it_fits_a_narrow_or_an_ascii_terminal(launches):
    assert [len(line) for line in chart(launches["billion"], 40, "ascii")[:5]] == [40] * 5


@pytest.mark.parametrize(
    ("overrides", "busiest"), [({"read_bytes_per_cycle": 1}, "mte2"), ({"issue_cycles": 3000}, "scalar")]
)
def test_the_ink_follows_the_busy_time(overrides, busiest):
    result = npusim.estimate("fp32", "fp16", "16K", chip=npusim.load_chip("atlas-a2", overrides), cores=1, tile=4096)
    shades = rows(result)
    assert max(shades, key=lambda pipe: sum(shades[pipe])) == busiest
    for pipe, row in shades.items():
        assert sum(row) / len(row) == pytest.approx(result.pipes[pipe].busy_cycles / result.cycles, abs=0.04)


def test_one_tile_is_loaded_then_cast_then_stored():
    shades = rows(npusim.estimate("fp32", "fp16", "16K", cores=1))
    starts = [next(column for column, shade in enumerate(shades[pipe]) if shade) for pipe in ("mte2", "vector", "mte3")]
    assert starts[0] < starts[1] < starts[2]


def test_extrapolated_turns_are_cut_out_and_counted(launches):
    result = launches["billion"]
    lines = chart(result)
    assert all("≈" in line for line in lines[:4]) and lines[1].count("█") > 30
    assert f"{sum(skip.iterations for skip in result.timing.skips):,} loop iterations" in " ".join(lines)


def test_a_launch_without_pipes_says_why(launches):
    assert "AI CPU" in chart(launches["aicpu"])[0] and "no instructions" in chart(launches["empty"])[0]
