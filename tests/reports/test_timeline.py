import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim.isa import PIPES, WaitFlag
from npusim.program import unrolled
from npusim.reports import timeline
from npusim.reports.timeline import write_timeline

TRACE = Path(__file__).parents[2] / "traces" / "double_buffer.trace"


class Loaded:
    """A timeline as a viewer reads it: slices on named tracks, in whole nanoseconds."""

    def __init__(self, path):
        self.size = path.stat().st_size
        self.events = json.loads(path.read_text())["traceEvents"]
        processes = {e["pid"]: e["args"]["name"] for e in self.events if e["name"] == "process_name"}
        threads = {(e["pid"], e["tid"]): e["args"]["name"] for e in self.events if e["name"] == "thread_name"}
        self.tracks, self.slices = defaultdict(list), []
        for event in self.events:
            if event["ph"] == "X":
                event["start"] = round(event["ts"] * 1000)
                event["stop"] = event["start"] + round(event["dur"] * 1000)
                self.tracks[processes[event["pid"]], threads[event["pid"], event["tid"]]].append(event)
                self.slices.append(event)

    def arrows(self):
        at = {(each["tid"], each["ts"]): each for each in self.slices}
        ends = {phase: {e["id"]: at[e["tid"], e["ts"]] for e in self.events if e["ph"] == phase} for phase in "sf"}
        assert ends["s"].keys() == ends["f"].keys()
        return [(ends["s"][key], ends["f"][key]) for key in ends["s"]]

    def check(self):
        for slices in self.tracks.values():
            assert all(a["start"] < a["stop"] <= b["start"] for a, b in pairwise(slices))
        for raised, awaited in self.arrows():
            assert raised["name"].replace("SetFlag", "WaitFlag") == awaited["name"] != raised["name"]
            assert raised["pid"] == awaited["pid"] and raised["start"] <= awaited["start"]


@pytest.fixture
def load(tmp_path):
    def write_and_load(results, **options):
        write_timeline(results, tmp_path / "timeline.json", **options)
        return Loaded(tmp_path / "timeline.json")

    return write_and_load


def test_slices_never_overlap_and_arrows_run_from_a_set_to_its_wait(load, any_launch):
    loaded = load([any_launch])
    loaded.check()
    assert max(each["stop"] for each in loaded.slices) == pytest.approx(1000 * any_launch.time_us, abs=10)


def test_every_wait_has_an_arrow_and_every_instruction_its_source_line(load, launches):
    result, lines = launches["kernel"], TRACE.read_text().splitlines()
    loaded = load([result])
    issued = [instruction for _, body in result.program.bodies() for instruction, _ in unrolled(body)]
    assert len(loaded.arrows()) == sum(isinstance(instruction, WaitFlag) for instruction in issued)
    drawn = [each for each in loaded.slices if each["cat"] in ("work", "flag")]
    assert sorted(each["args"]["source"] for each in drawn) == sorted(f"{TRACE.name}:{i.where.line}" for i in issued)
    for each in drawn:
        assert each["args"]["code"] == lines[int(each["args"]["source"].partition(":")[2]) - 1].strip()


@pytest.mark.parametrize("kind", ["data", "queued"])
def test_each_core_and_pipe_has_a_track_that_is_busy_for_as_long_as_the_result_says(load, launches, kind):
    result = launches[kind]
    tracks = load([result]).tracks
    assert tracks.keys() - {("npusim", "launches")} == {(f"core 0{n} (simulated)", p) for n in (0, 1) for p in PIPES}
    for pipe in PIPES:
        slices = [each for (_, name), track in tracks.items() if name == pipe for each in track]
        busy = sum(each["dur"] for each in slices if each["cat"] in ("work", "issue")) / 2
        assert busy == pytest.approx(result.pipes[pipe].busy_us, abs=0.001 * len(slices))


def test_a_billion_elements_stay_small_and_the_fast_paths_are_shown(load, launches):
    result = launches["billion"]
    loaded = load([result])
    assert loaded.size < 3e6
    group_sizes = [name for name, pipe in loaded.tracks if pipe == "mte2"]
    spans = [name.rstrip(")").rpartition(" ")[2].split("-") if "stands" in name else [0, 0] for name in group_sizes]
    assert sum(int(last) - int(first) + 1 for first, last in spans) == result.cores > len(group_sizes)
    for name in group_sizes:
        skipped = sum(each["dur"] for each in loaded.tracks[name, "mte2"] if each["cat"] == "extrapolated")
        assert skipped > 0.9 * result.time_us


def test_a_long_launch_keeps_its_start_and_its_end(load, monkeypatch):
    monkeypatch.setattr(timeline, "MOST_INSTRUCTIONS", 200)
    result = npusim.estimate("fp32", "fp16", "64K", cores=2, tile=256, shortcuts=False)
    loaded = load([result])
    loaded.check()
    loads = loaded.tracks["core 01 (simulated)", "mte2"]
    (hole,) = (each for each in loads if each["cat"] == "omitted")
    assert loads[0]["ts"] < hole["ts"] < loads[-1]["ts"] and loads[-1]["ts"] > 0.9 * result.time_us
    assert sum(each["cat"] in ("work", "flag") for each in loaded.slices) <= 200


def test_launches_follow_each_other_and_the_longest_are_drawn(load, launches, monkeypatch):
    monkeypatch.setattr(timeline, "MOST_INSTRUCTIONS", 1)
    results = [launches["copy"], launches["billion"], launches["aicpu"]]
    loaded = load(results, names=['a "quoted"\nname', "b", "c"])
    loaded.check()
    track = loaded.tracks["npusim", "launches"]
    assert [each["name"] for each in track] == ['a "quoted"\nname', "b", "c"]
    assert track[2]["ts"] == pytest.approx(results[0].time_us + results[1].time_us, abs=0.001)
    assert ["instructions" in each["args"] for each in track] == [True, False, True]


def test_a_checkpoints_launches_have_their_tensors_names(cli):
    np.savez("model.npz", weight=np.ones(8, np.float32), bias=np.ones(2, np.float32))
    cli("cast", "model.npz", "--to", "fp16", "--timeline", "model.json")
    with open("model.json") as file:
        events = json.load(file)["traceEvents"]
    assert {event["name"] for event in events if event.get("cat") == "launch"} == {"weight", "bias"}
