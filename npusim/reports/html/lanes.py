"""The page's pipeline chart: one core at full height, then every simulated core in brief."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePath
from xml.etree.ElementTree import Element

from npusim.isa import WaitFlag
from npusim.reports.html.markup import box, label, legend, line, note, panel, svg, tag
from npusim.reports.schedule import DRAWING_ORDER, Bar, Kind, Lane, Schedule, nothing_to_draw, schedule_of
from npusim.reports.text import counted, microseconds
from npusim.runtime import Result

_WIDTH, _LEFT, _PLOT = 1080, 84, 990
_ROW, _THIN_ROW = 22, 4
_LAUNCH_LABEL = 115  # the room that it needs
_MOST_LANES = 14
_MOST_BARS, _MOST_THIN_BARS = 200, 60  # in a row; beyond that it is shaded by how busy the pipe was


def pipeline_panel(result: Result) -> Element:
    schedule = schedule_of(result)
    if not schedule.lanes or schedule.length <= 0:
        return panel("Pipeline", note(nothing_to_draw(result)), wide=True)
    last, shown = schedule.last_lane, _evenly(schedule.lanes) if len(schedule.lanes) > 1 else []
    parts = [*_full_lane(schedule, last), *_launch_label(schedule, last)]
    y = len(DRAWING_ORDER) * _ROW + 10
    for lane in shown:
        parts += _thin_lane(schedule, lane, y)
        y += 3 * _THIN_ROW + 5
    notes = [f"The top lanes are of the last to finish, {last.name}." if shown else f"This is {last.name}."]
    if shown:
        which = "every" if len(shown) == len(schedule.lanes) else f"{len(shown)} of"
        cores = "simulated core" if which == "every" else f"the {counted(len(schedule.lanes), 'simulated core')}"
        notes.append(f"Below it: {which} {cores}.")
    if any(lane.group_size > 1 for lane in shown):
        notes.append("A range of cores was simulated as one.")
    if schedule.gaps:
        notes.append(f"The dashed line cuts out {schedule.extrapolated}.")
    chart = svg(_WIDTH, y + 22, "When each pipe was busy", *_axis(schedule, y), *parts, *_cuts(schedule, y))
    meanings = "scalar", "mte2: GM to UB", "vector", "mte3: UB to GM"
    key = legend([*zip(DRAWING_ORDER, meanings, strict=True), ("waiting", "waiting for a flag or barrier")])
    return panel("Pipeline", tag("div.scrolls", chart), key, note(" ".join(notes)), wide=True)


def _evenly(lanes: list[Lane]) -> list[Lane]:
    if len(lanes) <= _MOST_LANES:
        return lanes
    return [lanes[index * (len(lanes) - 1) // (_MOST_LANES - 1)] for index in range(_MOST_LANES)]


def _full_lane(schedule: Schedule, lane: Lane) -> Iterator[Element]:
    for row, pipe in enumerate(DRAWING_ORDER):
        y = row * _ROW
        yield label(pipe, _LEFT - 8, y + 14, "end", "strong")
        yield from _row(schedule, lane.bars[pipe], "wait", "waiting", y + 7, _ROW - 18, _MOST_BARS)
        yield from _row(schedule, lane.bars[pipe], "work", pipe, y, _ROW - 4, _MOST_BARS)


def _launch_label(schedule: Schedule, lane: Lane) -> Iterator[Element]:
    """Names the blank before a core's first bar, which is most of a small launch."""
    width = _PLOT * min((bars[0].start for bars in lane.bars.values() if bars), default=0.0) / schedule.length
    if width > _LAUNCH_LABEL:
        yield label("launch and set-up", _LEFT + width / 2, 2 * _ROW + 3, "middle")


def _thin_lane(schedule: Schedule, lane: Lane, y: int) -> Iterator[Element]:
    name = f"cores {lane.core}-{lane.core + lane.group_size - 1}" if lane.group_size > 1 else f"core {lane.core}"
    yield label(name, _LEFT - 8, y + 10, "end")
    for row, pipe in enumerate(DRAWING_ORDER[1:]):
        yield from _row(schedule, lane.bars[pipe], "work", pipe, y + row * _THIN_ROW, _THIN_ROW, _MOST_THIN_BARS)


def _row(
    schedule: Schedule, bars: list[Bar], kind: Kind, colour: str, y: int, height: int, most: int
) -> Iterator[Element]:
    scale, folded = _PLOT / schedule.length, list(schedule.folded(bars, kind))
    if len(folded) <= most:
        for start, stop, bar in folded:
            width = (stop - start) * scale
            seam = 0.8 if width > 3 else 0.0  # so that two instructions in a row do not look like one
            tip = _tip(bar) if most == _MOST_BARS else ""
            yield box(colour, _LEFT + start * scale, y, max(0.6, width - seam), height, tip)
        return
    x, step = float(_LEFT), _PLOT / most
    levels = (max(1, round(8 * share)) if share > 1e-6 else 0 for share in schedule.shares(bars, kind, most))
    for level, run in groupby(levels):
        width = step * len(list(run))
        if level:
            yield box(colour, x, y, width, height, opacity=level / 8)
        x += width


def _tip(bar: Bar) -> str:
    instruction, name, place = bar.instruction, "Issuing instructions", ""
    if instruction:
        name = f"{instruction.name} {instruction.flag}" if isinstance(instruction, WaitFlag) else instruction.name
        place = f", {PurePath(instruction.where.file).name}:{instruction.where.line}" if instruction.where else ""
    return f"{name}: {bar.stop - bar.start:,.3f} us from {bar.start:,.2f} us{place}"


def _axis(schedule: Schedule, y: int) -> Iterator[Element]:
    for tick in range(7):
        x, anchor = _LEFT + _PLOT * tick / 6, {0: "start", 6: "end"}.get(tick, "middle")
        yield line("grid", x, 0, x, y + 3)
        yield label(microseconds(schedule.unfolded(schedule.length * tick / 6)) if tick else "0", x, y + 17, anchor)


def _cuts(schedule: Schedule, y: int) -> Iterator[Element]:
    for cut in schedule.cuts:
        x = _LEFT + _PLOT * cut / schedule.length
        yield box("paper", x - 4, 0, 8, y)
        yield line("cut", x, 0, x, y + 3)
