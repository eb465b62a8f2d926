import math
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest

import npusim
from npusim.errors import Finding, Location
from npusim.reports.html import write_html
from npusim.reports.html.page import MOST_DRAWN, MOST_LISTED

HOSTILE = '<script>alert("x")</script><img src=x>&amp;'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.source, self._tree = text, TreeBuilder()
        self.feed(text)
        self.root = self._tree.close()
        self.text = " ".join(self.root.find("body").itertext())

    def handle_starttag(self, tag, attributes):
        self._tree.start(tag, dict(attributes))
        if tag == "meta":
            self._tree.end(tag)

    def handle_endtag(self, tag):
        self._tree.end(tag)

    def handle_data(self, data):
        self._tree.data(data)

    def panel(self, title):
        return next(section for section in self.root.iter("section") if section[0].text == title)

    def tips(self, title):
        return {each[0].text: each for each in self.panel(title).iterfind(".//*[title]")}


@pytest.fixture
def page(tmp_path):
    def write(results, **options):
        write_html(results, tmp_path / "page.html", **options)
        return Page((tmp_path / "page.html").read_text(encoding="utf-8"))

    return write


def test_it_is_small_and_fetches_nothing(page, any_launch):
    written = page([any_launch])
    assert len(written.source) < 300_000
    assert not re.search(r"<script|<link|src=|href=|url\(|@import|https?:", written.source)
    for chart in written.root.iter("svg"):
        *_, width, height = map(float, chart.get("viewbox").split())
        for box in chart.iter("rect"):
            x, y, w, h = (float(box.get(name)) for name in ("x", "y", "width", "height"))
            assert 0 <= x <= x + w <= width + 1 and 0 <= y <= y + h <= height


def test_it_has_every_part(page, launches):
    result = launches["data"]
    written = page([result])
    titles = {
        "Pipeline",
        "Causes of stalls",
        "The bottleneck",
        "Roofline",
        "UB map",
        "Error histogram",
        "Findings",
    }
    assert {each.text for each in written.root.iter("h3")} == titles
    assert f"{result.cycles:,} cycles" in written.text and result.trust.summary in written.text
    assert written.root.find(".//h1").text == "float32 to float16 on atlas-a2" and "of 9,000: 0 over" in written.text


def test_several_casts_add_up_their_numbers(page, launches):
    assert "of 18,000: 0 overflowed" in page([launches["data"]] * 2).text


def test_a_failed_run_says_so_first(page):
    assert page([], findings=[Finding.of("race", "A race.")]).root.find(".//h1").text == "The run failed: race"


def test_the_ub_map_has_the_kernels_buffers(page, launches):
    tips = page([launches["kernel"]]).tips("UB map")
    assert list(tips) == ["xs: 8,192 bytes from address 0", "ys: 4,096 bytes from address 8,192"]


def test_each_pipes_stalls_fill_the_launch(page, launches):
    result = launches["kernel"]
    shares = dict(tip.split(": ") for tip in page([result]).tips("Causes of stalls"))
    for pipe in result.pipes:
        total = sum(float(share[:-1]) for name, share in shares.items() if name.startswith(pipe))
        assert total == pytest.approx(100, abs=0.5)
    assert shares["vector, waiting for mte2"] == f"{result.timing.stalls['vector']['mte2'] / result.cycles:.1%}"


def test_a_cast_that_memory_binds_sits_just_under_that_roof(page, launches):
    result = launches["billion"]
    panel = page([result]).panel("Roofline")
    roof, point = panel.find(".//line[@class='roof memory']"), panel.find(".//circle")
    x1, y1, x2, y2 = (float(roof.get(name)) for name in ("x1", "y1", "x2", "y2"))
    below = float(point.get("cy")) - np.interp(float(point.get("cx")), (x1, x2), (y1, y2))
    rules = [
        float(line.get("y1")) for line in panel.iterfind(".//line[@class='grid']") if line.get("y1") == line.get("y2")
    ]
    achieved_gbs = 6 * 2**30 / result.time_us / 1000
    assert below / abs(rules[1] - rules[0]) == pytest.approx(
        math.log10(result.chip.memory_gbs / achieved_gbs), abs=0.005
    )


def test_the_histogram_accounts_for_every_element(page):
    x = np.concatenate([np.geomspace(1e-9, 1e6, 5000), [1.0, 1 + 2.0**-23]]).astype(np.float32)
    tips = page([npusim.cast(x, "fp16")]).tips("Error histogram")
    counts = {tip.rpartition(": ")[0]: int(tip.split()[-2].replace(",", "")) for tip in tips}
    assert sum(counts.values()) == x.size
    assert counts["changed to or from inf or NaN"] == np.count_nonzero(x >= 65520)


def test_the_short_cuts_are_shown(page, launches):
    text = page([launches["billion"]]).text
    assert "extrapolated and not drawn" in text and re.search(r"cores \d+-\d+", text)


def test_a_long_launch_is_shaded(page):
    written = page([npusim.estimate("fp32", "fp16", "128K", cores=1, tile=256, shortcuts=False)])
    assert written.panel("Pipeline").find(".//rect[@opacity]") is not None and len(written.source) < 100_000


def test_many_launches_stay_small(page, launches):
    results = [launches["copy"]] * 1000 + [launches["aicpu"]]
    written = page(results, names=[f"t{index}" for index in range(1001)])
    assert len(written.source) < 300_000 and "1,001 launches" in written.text
    assert len(written.root.findall(".//tr")) == MOST_LISTED + 1
    drawn = [each.text for each in written.root.iter("summary")]
    assert len(drawn) == MOST_DRAWN and "t1000" in drawn[0]


@pytest.mark.parametrize("count", [0, 1, 2])
def test_names_and_source_lines_stay_text(page, launches, tmp_path, count):
    source = Path(tmp_path, "<b>.py")
    source.write_text(f"copy()  # {HOSTILE}\n")
    findings = [Finding.of("race", f"On {HOSTILE}\x1b", Location(str(source), 1))]
    written = page([launches["copy"]] * count, names=[HOSTILE] * count, findings=findings)
    assert not {"script", "img"} & {each.tag for each in written.root.iter()}
    assert f"On {HOSTILE}\\x1b" in written.text and f"copy()  # {HOSTILE}" in written.text
    assert written.text.count(HOSTILE) >= 2 + count


def test_the_ub_map_puts_the_last_of_many_buffers_in_one_row(page):
    written = page([npusim.estimate("fp32", "fp16", "8K", cores=1, tile=1024, buffers=8)])
    assert len(written.tips("UB map")) == 16 and "5 others" in written.text
    assert "16 buffers: 48 KiB, 25% of UB" in written.text
