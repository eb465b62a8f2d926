"""The page's smaller charts: stalls, demands, UB, the roofline and the errors."""

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from npusim.program import Buffer, Pipe, Program, written_out
from npusim.reports.histogram import ErrorHistogram
from npusim.reports.html.markup import box, label, legend, line, note, panel, svg, tag
from npusim.reports.schedule import DRAWING_ORDER
from npusim.reports.text import byte_size, counted, microseconds
from npusim.runtime import Result
from npusim.studies.sweep.points import copied_bytes

_WIDTH, _LEFT, _ROW = 520, 60, 24
_MOST_BUFFERS = 12
_MOST_BINS = 26


def stalls_panel(result: Result) -> Element:
    plot, parts = _WIDTH - _LEFT, []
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
    chart = svg(_WIDTH, len(DRAWING_ORDER) * _ROW, "How each pipe spent the launch", *parts)
    key = legend((colour, meaning) for meaning, colour in colours.items() if meaning in used)
    return panel("Where the stalls went", chart, key, note("Shares of the whole launch, as means over the cores."))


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
    scale, parts = (_WIDTH - _LEFT - 80) / max(demands[0][1], 1), []
    for row, (name, cycles) in enumerate(demands):
        y, width = row * 19, max(0.6, cycles * scale)
        parts += [
            label(name, _LEFT - 8, y + 12, "end", "strong"),
            box("working" if name == "launch" else name, _LEFT, y, width, 15),
            label(microseconds(cycles / result.chip.clock_mhz), _LEFT + width + 6, y + 12),
        ]
    chart = svg(_WIDTH, len(demands) * 19, "The time that each part needs by itself", *parts)
    return panel("The bottleneck", chart, note("The time that each part would need if nothing else held it up."))


def ub_panel(result: Result) -> Element:
    buffers, capacity = _buffers(result.program), result.chip.ub_bytes
    if not buffers:
        return panel("UB map", note("This launch does not use UB."))
    shown = buffers[:_MOST_BUFFERS]
    left, parts = 96, []
    scale = (_WIDTH - left - 70) / max(capacity, *(buffer.address + buffer.nbytes for buffer in buffers))
    for row, (name, address, nbytes) in enumerate((each.name, each.address, each.nbytes) for each in shown):
        y, tip = row * 19, f"{name}: {nbytes:,} bytes from address {address:,}"
        parts += [
            label(
                name if len(name) <= 14 else f"{name[:13]}\N{HORIZONTAL ELLIPSIS}", left - 8, y + 12, "end", "strong"
            ),
            box("idle", left, y, capacity * scale, 15),
            box("working", left + address * scale, y, max(1.0, nbytes * scale), 15, tip),
            label(byte_size(nbytes), _WIDTH, y + 12, "end"),
        ]
    y = len(shown) * 19 + 12
    parts += [label("0", left, y), label(byte_size(capacity), left + capacity * scale, y, "end")]
    used = _bytes_covered(buffers)
    text = (
        f"The instructions touch {counted(len(buffers), 'buffer')}: {byte_size(used)}, or {used / capacity:.0%} of UB."
    )
    text += f" The first {len(shown)} are drawn." * (len(shown) < len(buffers))
    return panel("UB map", svg(_WIDTH, y + 4, "Where each buffer lies in UB", *parts), note(text))


def _buffers(program: Program) -> list[Buffer]:
    # Blocks of a kernel all lay out UB alike, so the first and the last, which may have a tail, show it.
    memories = {
        access.operand.memory
        for group in program.groups[:1] + program.groups[1:][-1:]
        for instruction, _ in written_out(group.body)
        for access in instruction.accesses()
    }
    buffers = (memory for memory in memories if isinstance(memory, Buffer))
    return sorted(buffers, key=lambda buffer: (buffer.address, buffer.name, buffer.nbytes))


def _bytes_covered(buffers: list[Buffer]) -> int:
    covered = reached = 0
    for buffer in buffers:
        stop = max(reached, buffer.address + buffer.nbytes)
        covered, reached = covered + stop - max(reached, buffer.address), stop
    return covered


def roofline_panel(result: Result) -> Element:
    chip, copied = result.chip, copied_bytes(result.program)
    work = result.timing.busy["vector"] * result.cores
    rate = copied / result.time_us / 1000
    text = f"The launch copies {byte_size(copied)} at {rate:,.0f} GB/s; memory peaks at {chip.memory_gbs:,.0f} GB/s."
    if not (work and copied):
        return panel("Roofline", note(f"A roofline needs both vector work and copies. {text}"))
    intensity, achieved = 1024 * work / copied, work / (chip.cores * result.cycles)
    # The intensity at which each bandwidth can just keep every vector unit busy.
    bandwidths = ("L2", "mte2", chip.l2_gbs), ("memory", "memory", chip.memory_gbs)
    ridges = [(name, colour, gbs, 1.024 * chip.cores * chip.clock_mhz / gbs) for name, colour, gbs in bandwidths]
    xs = [math.log10(each) for each in (intensity, *(ridge for *_, ridge in ridges))]
    x_range = range(math.floor(min(xs) - 0.4), math.ceil(max(xs) + 0.2) + 1)
    y_range = range(min(-2, math.floor(math.log10(achieved) - 0.1)), 1)
    top, bottom, right = 18, 150, _WIDTH - 16

    def place(x: float, y: float) -> tuple[float, float]:
        across, down = (math.log10(x) - x_range[0]) / (len(x_range) - 1), math.log10(y) / y_range[0]
        return _LEFT + (right - _LEFT) * across, top + (bottom - top) * down

    parts = [label("vector cycles for each KiB copied", (_LEFT + right) / 2, bottom + 32, "middle")]
    parts.append(label("share of the chip's vector peak", _LEFT, 10))
    for power in x_range:
        x = place(10.0**power, 1)[0]
        parts += [line("grid", x, top, x, bottom), label(f"{10.0**power:g}", x, bottom + 15, "middle")]
    for power in y_range:
        y = place(1, 10.0**power)[1]
        parts += [line("grid", _LEFT, y, right, y), label(f"{10.0 ** (power + 2):g}%", _LEFT - 8, y + 4, "end")]
    for _, colour, _, ridge in ridges:
        lowest = max(10.0 ** x_range[0], ridge * 10.0 ** y_range[0])
        parts.append(line(f"roof.{colour}", *place(lowest, lowest / ridge), *place(ridge, 1)))
    parts.append(line("roof.vector", *place(min(ridge for *_, ridge in ridges), 1), right, top))
    x, y = place(intensity, achieved)
    parts.append(tag("circle.point", tag("title", f"{intensity:,.1f} cycles/KiB, {achieved:.1%}"), cx=x, cy=y, r=5))
    key = [(colour, f"{name}, {gbs:,.0f} GB/s") for name, colour, gbs in bandwidths]
    key += [("vector", counted(chip.cores, "vector unit")), ("point", "this launch")]
    return panel("Roofline", svg(_WIDTH, bottom + 38, "The launch under its roofs", *parts), legend(key), note(text))


def errors_panel(histogram: ErrorHistogram) -> Element:
    total, columns = histogram.elements, list(_error_columns(histogram))
    if histogram.exact == total:
        return panel("Error histogram", note(f"No errors: every one of {counted(total, 'element')} kept its value."))
    top, bottom, step = 16, 130, min(60.0, (_WIDTH - 20) / (len(columns) + 2))
    tallest, parts = max(count for *_, count in columns), [line("grid", 0, bottom, _WIDTH, bottom)]
    for index, (name, meaning, colour, count) in enumerate(columns):
        # The first and last columns are of another kind, and stand apart.
        x = (_WIDTH - step * (len(columns) + 2)) / 2 + step * (index + (index > 0) + (index == len(columns) - 1))
        height = max(1.5, (bottom - top) * count / tallest) if count else 0.0
        tip = f"{meaning}: {counted(count, 'element')}"
        parts.append(box(colour, x + 1, bottom - height, step - 2, height, tip))
        if count == tallest or (count and (colour != "mte2" or step > 34)):
            parts.append(label(_percent(count / total), x + step / 2, bottom - height - 4, "middle"))
        if colour != "mte2" or (len(columns) - 2 - index) % math.ceil(44 / step) == 0:
            parts.append(label(name, x + step / 2, bottom + 15, "middle"))
    text = f"Relative error of {counted(total, 'element')}. Each bar spans a factor of two, up from its label."
    return panel("Error histogram", svg(_WIDTH, bottom + 20, "Elements by relative error", *parts), note(text))


def _error_columns(histogram: ErrorHistogram) -> Iterator[tuple[str, str, str, int]]:
    bins = histogram.bins
    highest = max(bins, default=0)
    lowest = max(min(bins, default=0), highest - _MOST_BINS + 1)
    yield "exact", "exact", "vector", histogram.exact
    for power in range(lowest, highest + 1):
        name, meaning, count = _error_text(power), f"{_error_text(power)} to {_error_text(power + 1)}", bins[power]
        if power == 0:
            name, meaning = f"\N{GREATER-THAN OR EQUAL TO}{name}", "100% or more, as when a value becomes zero"
        elif power == lowest and min(bins) < lowest:
            name, meaning = "less", f"under {_error_text(power + 1)}"
            count = sum(each for smaller, each in bins.items() if smaller <= lowest)
        yield name, meaning, "mte2", count
    yield "inf, NaN", "changed to or from infinity or NaN", "memory", histogram.not_finite


def _error_text(power: int) -> str:
    return f"{2.0**power:.0e}".replace("e-0", "e-") if power < -10 else f"{float(f'{100 * 2.0**power:.2g}'):g}%"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "<1%"
