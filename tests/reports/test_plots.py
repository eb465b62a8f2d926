import math
from pathlib import Path

import pytest

from npusim.reports.plots import draw
from npusim.studies.sweep import sweep

Figure = pytest.importorskip("matplotlib.figure").Figure


def drawn(**vary):
    found, axes = sweep("fp32", "fp16", 2048, vary=vary, jobs=1), Figure().add_subplot()
    draw(found, axes)
    return found, axes


def test_numbers_get_a_line_for_each_other_value():
    found, axes = drawn(buffers="1,2", tile="256..64K:x4")
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["buffers=1", "buffers=2"]
    assert list(axes.lines[1].get_xdata()) == [256, 1024, 4096, 16384, 65536] and axes.get_xscale() == "log"
    times = [row["time_us"] or math.nan for row in found.rows[5:]]
    assert list(axes.lines[1].get_ydata()) == pytest.approx(times, nan_ok=True)
    assert "2 of 10 points could not run" in axes.get_title()


def test_shapes_lie_where_their_sizes_do():
    _, axes = drawn(shape="4x4,1K,2x16")
    assert list(axes.lines[0].get_xdata()) == [16, 32, 1024]


def test_names_get_bars_and_a_failure_its_reason():
    found, axes = drawn(chip="atlas-a2,atlas-200i-a2")
    assert [bar.get_width() for bar in axes.patches] == [found.rows[0]["time_us"], 0]
    assert axes.texts[1].get_text().startswith("unsupported")


def test_the_fastest_point_is_named_and_ringed_unless_sizes_differ():
    found, axes = drawn(clock_mhz="1000,2000,1500")
    assert "Fastest: clock_mhz=2000" in axes.get_title()
    assert axes.lines[-1].get_xydata().tolist() == [[2000, found.rows[1]["time_us"]]]
    assert "Fastest" not in drawn(shape="1K,2K,4K")[1].get_title()


def test_the_ai_cpu_does_not_flatten_the_other_bars():
    found, axes = drawn(to="fp16,complex128")
    assert axes.get_xlim()[1] < 2 * found.rows[0]["time_us"] and "off the scale" in axes.texts[1].get_text()


def test_many_of_two_axes_get_a_heat_map():
    found, axes = drawn(clock_mhz="1000..1010", launch_ns="100..111")
    assert axes.images[0].get_array().flatten().tolist() == [row["time_us"] for row in found.rows]
    assert axes.lines[0].get_xydata().tolist() == [[0, 10]]


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")])
def test_the_suffix_chooses_the_format_even_with_nothing_to_draw(cli, name, start):
    cli("sweep", "--from", "fp32", "--to", "fp16", "--vary", "shape=0", "--plot", name)
    assert Path(name).read_bytes().startswith(start)
