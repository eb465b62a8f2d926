"""Launches as Chrome trace JSON: a process for each core, a thread for each pipe, and an arrow for each flag."""

import json
import linecache
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import PurePath
from typing import Any, NamedTuple

from npusim.files import write_text
from npusim.files.disk import PathLike
from npusim.isa import PIPES, Copy, Instruction, SetFlag, WaitFlag
from npusim.reports.schedule import DRAWING_ORDER, Bar, Lane, Schedule, schedule_of
from npusim.reports.text import counted
from npusim.runtime import Result

MOST_INSTRUCTIONS = 20_000  # of one launch; no further launch is drawn in detail once the file has as many

Event = dict[str, Any]
Track = tuple[int, int]  # process and thread
_LAUNCHES = (1, 2)
_LEFT_OUT = "left out, to keep the file small"


class _Blank(NamedTuple):
    """A stretch without bars in which a pipe was not idle."""

    start: float
    stop: float
    name: str
    category: str


def write_timeline(results: Result | Sequence[Result], path: PathLike, names: Sequence[str] | None = None) -> None:
    """Write launches, one after another, as Chrome trace JSON for Perfetto. `names` replaces their programs' names."""
    results = [results] if isinstance(results, Result) else results
    names = names or [result.program.name for result in results]
    trace = _Trace()
    origins = [0.0, *accumulate(result.time_us for result in results)]
    detailed = _detailed(results)
    for index, (result, name) in enumerate(zip(results, names, strict=True)):
        facts = {"chip": result.chip.name, "cores": result.cores, "engine": result.engine}
        facts |= {"cycles": result.cycles, "bottleneck": result.bottleneck}
        if index not in detailed:
            facts["instructions"] = _LEFT_OUT
        trace.slice(_LAUNCHES, name, "launch", origins[index], origins[index + 1], facts)
        if index in detailed:
            trace.launch(schedule_of(result), origins[index])
    lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in [*trace.names(), *trace.events])
    write_text(path, f'{{"displayTimeUnit":"ns","traceEvents":[\n{lines}\n]}}\n')


def _detailed(results: Sequence[Result]) -> set[int]:
    """The longest launches, as many as there is room for."""
    chosen, room = set(), MOST_INSTRUCTIONS
    for index in sorted(range(len(results)), key=lambda index: -results[index].time_us):
        if room > 0:
            chosen.add(index)
            room -= len(_starts(schedule_of(results[index])))
    return chosen


def _starts(schedule: Schedule) -> list[float]:
    return [bar.start for lane in schedule.lanes for bars in lane.bars.values() for bar in bars]


def _with_blanks(bars: list[Bar], blanks: list[_Blank]) -> Iterator[Bar | _Blank]:
    """Each blank goes between the bars on either side of its middle, cut to the room that they leave."""
    waiting, reached = deque(blanks), 0.0
    for bar in bars:
        while waiting and waiting[0].start + waiting[0].stop < 2 * bar.start:
            blank = waiting.popleft()
            if (start := max(blank.start, reached)) < (stop := min(blank.stop, bar.start)):
                yield blank._replace(start=start, stop=stop)
                reached = stop
        yield bar
        reached = bar.stop
    if bars:
        yield from (blank._replace(start=max(blank.start, reached)) for blank in waiting if blank.stop > reached)


class _Trace:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self._free_ns: dict[Track, int] = {}
        self._group_sizes: dict[int, set[int]] = defaultdict(set)
        self._arrows = 0

    def slice(self, track: Track, name: str, category: str, start: float, stop: float, args: Event) -> Event:
        """Viewers drop slices that overlap and bind no arrow to an empty one, so each gets a nanosecond of its own."""
        start_ns = max(round(start * 1000), self._free_ns.get(track, 0))
        self._free_ns[track] = stop_ns = max(round(stop * 1000), start_ns + 1)
        place = {"pid": track[0], "tid": track[1], "ts": start_ns / 1000}
        duration = (stop_ns - start_ns) / 1000
        self.events.append({"name": name, "cat": category, "ph": "X", **place, "dur": duration, "args": args})
        return place

    def launch(self, schedule: Schedule, origin: float) -> None:
        blanks = [
            _Blank(gap.start, gap.stop, f"{counted(gap.iterations, 'loop iteration')}, extrapolated", "extrapolated")
            for gap in schedule.gaps
        ]
        starts, kept = sorted(_starts(schedule)), MOST_INSTRUCTIONS // 2
        first, last = (starts[kept], starts[-kept - 1]) if len(starts) > 2 * kept else (math.inf, math.inf)
        if first < math.inf:
            blanks = sorted([*blanks, _Blank(first, last, _LEFT_OUT, "omitted")])
        ends: dict[tuple[int, int], dict[str, Event]] = defaultdict(dict)
        for lane in schedule.lanes:
            self._group_sizes[lane.core].add(lane.group_size)
            for thread, pipe in enumerate(DRAWING_ORDER):
                track = _track(lane.core, thread)
                for item in _with_blanks([bar for bar in lane.bars[pipe] if not first <= bar.start <= last], blanks):
                    if isinstance(item, _Blank):
                        self.slice(track, item.name, item.category, origin + item.start, origin + item.stop, {})
                        continue
                    place = self._bar(track, lane, item, origin)
                    if item.arrow is not None:
                        ends[item.block, item.arrow][item.kind] = place
        for pair in ends.values():
            if len(pair) == 2:
                self._arrows += 1
                arrow = {"name": "flag", "cat": "flag", "id": self._arrows}
                self.events += [arrow | {"ph": "s"} | pair["set"], arrow | {"ph": "f", "bp": "e"} | pair["wait"]]

    def _bar(self, track: Track, lane: Lane, bar: Bar, origin: float) -> Event:
        instruction, start, stop = bar.instruction, origin + bar.start, origin + bar.stop
        if instruction is None:
            return self.slice(track, "issuing", "issue", start, stop, {})
        args = _details(instruction) | ({"block": bar.block} if bar.block != lane.core else {})
        if not isinstance(instruction, SetFlag | WaitFlag):
            args |= {"cores": lane.group_size} if lane.group_size > 1 else {}
            return self.slice(track, instruction.name, "work" if bar.kind == "work" else "stall", start, stop, args)
        if stop - start > 0.001:
            # The stall is a slice of its own, so that the arrow ends where the wait does.
            self.slice(track, f"waiting for {instruction.flag.source}", "stall", start, stop, args)
        return self.slice(track, f"{instruction.name} {instruction.flag}", "flag", stop, stop, args)

    def names(self) -> Iterator[Event]:
        yield from _named((_LAUNCHES[0], 0), "process", "npusim")
        yield from _named(_LAUNCHES, "thread", "launches")
        for core, group_sizes in sorted(self._group_sizes.items()):
            # Perfetto puts the process's id after its name, so the name must not end in a number.
            others = (
                f"stands for {core}-{core + max(group_sizes) - 1}"
                if len(group_sizes) == 1
                else "also represents other cores at times"
            )
            name = f"core {core:02} ({'simulated' if group_sizes == {1} else others})"
            yield from _named((_track(core, 0)[0], 0), "process", name)
            for thread, pipe in enumerate(DRAWING_ORDER):
                yield from _named(_track(core, thread), "thread", pipe)


def _track(core: int, thread: int) -> Track:
    """Some viewers take a thread's id to be unique among all processes."""
    process = (core + 1) * (len(PIPES) + 1)
    return process, process + 1 + thread


def _named(track: Track, what: str, name: str) -> Iterator[Event]:
    place = {"ph": "M", "pid": track[0], "tid": track[1]}
    yield {"name": f"{what}_name", **place, "args": {"name": name}}
    yield {"name": f"{what}_sort_index", **place, "args": {"sort_index": max(track)}}


def _details(instruction: Instruction) -> Event:
    details: Event = {}
    if isinstance(instruction, Copy):
        details["bytes"] = instruction.burst_bytes * instruction.issued_bursts
    if where := instruction.where:
        details["source"] = f"{PurePath(where.file).name}:{where.line}"
        details["code"] = linecache.getline(where.file, where.line).strip()[:120]
    return details
