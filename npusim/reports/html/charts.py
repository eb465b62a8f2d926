"""The page's bar charts: where the stalls went, what each part needs, and the map of UB."""

from xml.etree.ElementTree import Element

from npusim.isa import Buffer, Pipe
from npusim.program import Program, written_out
from npusim.reports.html.markup import PANEL_WIDTH, box, label, legend, note, panel, svg
from npusim.reports.schedule import DRAWING_ORDER
from npusim.reports.text import byte_size, counted, microseconds
from npusim.runtime import Result

_LEFT, _ROW = 60, 24
_MOST_BUFFER_ROWS = 12


def stalls_panel(result: Result) -> Element:
    plot, parts = PANEL_WIDTH - _LEFT, []
    colours = {"working": "working", "held up by L2 or memory": "memory"}
    colours |= {f"waiting for {pipe}": pipe for pipe in DRAWING_ORDER} | {"launch, or nothing to do": "idle"}
    used = set()
    for row, pipe in enumerate(DRAWING_ORDER):
        x, y, shares = float(_LEFT), row * _ROW, _time_shares(result, pipe)
        parts.append(label(pipe, _LEFT - 8, y + 14, "end", "strong"))
        for meaning, share in shares.items():
            if share >= 0.001:
                used.add(meaning)
                parts.append(box(colours[meaning], x, y, share * plot, _ROW - 4, f"{pipe}, {meaning}: {share:.1%}"))
                if share >= 0.08:
                    style = "" if colours[meaning] == "idle" else "inside"
                    parts.append(label(f"{share:.0%}", x + share * plot / 2, y + 14, "middle", style))
            x += share * plot
    chart = svg(PANEL_WIDTH, len(DRAWING_ORDER) * _ROW, "How each pipe spent the launch", *parts)
    key = legend((colour, meaning) for meaning, colour in colours.items() if meaning in used)
    return panel("Causes of stalls", chart, key, note("Shares of the whole launch, as means over the cores."))


def _time_shares(result: Result, pipe: Pipe) -> dict[str, float]:
    timing = result.timing
    stalls = timing.stalls.get(pipe, {})
    held_up = min(stalls.get("memory", 0.0), timing.busy[pipe])
    cycles = {"working": timing.busy[pipe] - held_up, "held up by L2 or memory": held_up}
    cycles |= {f"waiting for {other}": stalls.get(other, 0.0) for other in DRAWING_ORDER}
    whole = max(timing.cycles, sum(cycles.values()))
    cycles["launch, or nothing to do"] = whole - sum(cycles.values())
    return {meaning: each / whole for meaning, each in cycles.items()}


def demands_panel(result: Result) -> Element:
    demands = sorted(result.timing.demands.items(), key=lambda demand: -demand[1])
    scale, parts = (PANEL_WIDTH - _LEFT - 80) / max(demands[0][1], 1), []
    for row, (name, cycles) in enumerate(demands):
        y, width = row * 19, max(0.6, cycles * scale)
        parts += [
            label(name, _LEFT - 8, y + 12, "end", "strong"),
            box("working" if name == "launch" else name, _LEFT, y, width, 15),
            label(microseconds(cycles / result.chip.clock_mhz), _LEFT + width + 6, y + 12),
        ]
    chart = svg(PANEL_WIDTH, len(demands) * 19, "The time that each part needs by itself", *parts)
    return panel("The bottleneck", chart, note("The time that each part would need if nothing else held it up."))


def ub_panel(result: Result) -> Element:
    buffers, capacity = _buffers(result.program), result.chip.ub_bytes
    if not buffers:
        return panel("UB map", note("This launch does not use UB."))
    rows = [(buffer.name, [buffer]) for buffer in buffers]
    if len(rows) > _MOST_BUFFER_ROWS:
        others = buffers[_MOST_BUFFER_ROWS - 1 :]
        rows[-len(others) :] = [(f"{len(others):,} others", others)]
    left, parts = 128, []
    scale = (PANEL_WIDTH - left - 70) / max(capacity, *(buffer.address + buffer.nbytes for buffer in buffers))
    for row, (name, members) in enumerate(rows):
        y, short = row * 19, name if len(name) <= 16 else f"{name[:9]}\N{HORIZONTAL ELLIPSIS}{name[-6:]}"
        parts += [label(short, left - 8, y + 12, "end", "strong"), box("idle", left, y, capacity * scale, 15)]
        # Buffers that fall on the same pixels are drawn once.
        for each in {(int(each.address * scale), int(each.nbytes * scale)): each for each in members}.values():
            tip = f"{each.name}: {each.nbytes:,} bytes from address {each.address:,}"
            parts.append(box("working", left + each.address * scale, y, max(1.0, each.nbytes * scale), 15, tip))
        parts.append(label(byte_size(_bytes_covered(members)), PANEL_WIDTH, y + 12, "end"))
    y, used = len(rows) * 19 + 12, _bytes_covered(buffers)
    parts += [label("0", left, y), label(byte_size(capacity), left + capacity * scale, y, "end")]
    text = f"The instructions touch {counted(len(buffers), 'buffer')}: {byte_size(used)}, {used / capacity:.0%} of UB."
    return panel("UB map", svg(PANEL_WIDTH, y + 4, "Where each buffer lies in UB", *parts), note(text))


def _buffers(program: Program) -> list[Buffer]:
    instructions = (instruction for group in program.groups for instruction, _ in written_out(group.body))
    memories = {access.operand.memory for instruction in instructions for access in instruction.accesses()}
    buffers = (memory for memory in memories if isinstance(memory, Buffer))
    return sorted(buffers, key=lambda buffer: (buffer.address, buffer.name, buffer.nbytes))


def _bytes_covered(buffers: list[Buffer]) -> int:
    covered = reached = 0
    for buffer in buffers:
        stop = max(reached, buffer.address + buffer.nbytes)
        covered, reached = covered + stop - max(reached, buffer.address), stop
    return covered
