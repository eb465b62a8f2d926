"""One launch in the terminal: the number first, then why."""

from rich.console import Group, RenderableType
from rich.text import Text

from npusim.chips import Chip
from npusim.isa import PIPES
from npusim.numerics.statistics import Statistics
from npusim.reports.pipeline import pipeline_chart
from npusim.reports.text import byte_size, counted, labelled, microseconds, printable, shape_text
from npusim.runtime import Result, Scaling, Tiling
from npusim.studies.overflow import OtherWay

_BOTTLENECKS = {
    "launch": "launch: starting the cores takes longer than any one pipe's work",
    "memory": "memory: the cores share the bandwidth of {limit}",
    "scalar": "scalar: issuing the instructions",
    "vector": "vector: the arithmetic",
    "mte2": "mte2: each core's loads",
    "mte3": "mte3: each core's stores",
}


def headline(cycles: int, time_us: float, chip: Chip, rough: bool = False) -> Text:
    figure = f"{cycles:,} cycles, {microseconds(time_us)}"
    if rough:
        figure = f"roughly {figure}"
    name = chip.name if chip.name == chip.soc else f"{chip.name} ({chip.soc})"
    return Text.assemble((figure, "bold"), f" on {printable(name)} at {chip.clock_mhz:g} MHz")


def cast_report(result: Result, other: OtherWay | None = None) -> Group:
    x, y, *_ = result.program.tensors
    to = result.scaling.scheme if result.scaling else y.dtype
    return launch_report(result, f"{x.dtype} to {to}, {shape_text(x.shape)}", other)


def scaling_rows(scaling: Scaling | None) -> list[tuple[str, str]]:
    if not scaling:
        return []
    reads = ", which reads its input twice" if scaling.reads > 1 else ""
    division = "the vendor does not specify its last bit, so a few codes on a card may differ by one"
    return [
        ("Operator", f"{scaling.operator}, {scaling.kernel} kernel{reads}"),
        ("Division", division if scaling.divides else ""),
    ]


def launch_report(result: Result, subject: str, other: OtherWay | None = None) -> Group:
    """`subject` says what ran, such as the pair and the shape."""
    on_cores = result.engine == "aicore" and result.cores > 0
    rows = [
        ("Cast" if result.chain else "Kernel", subject),
        ("Engine", "AI CPU, not the vector unit; the time is an order of magnitude only" if result.rough else ""),
        ("Chain", " ".join(result.chain)),
        *scaling_rows(result.scaling),
        ("Overflow", result.overflow),
        ("Tiling", tiling_text(result.tiling) if result.tiling else ""),
        ("Pipes", pipes_text(result) if on_cores else ""),
        ("Bottleneck", bottleneck_text(result) if on_cores else ""),
        ("Numbers", statistics_text(result.statistics, bool(result.scaling)) if result.statistics else ""),
        ("Other way", _other_way_text(other) if other else ""),
        ("Trust", result.trust.summary if result.cores else ""),
    ]
    parts: list[RenderableType] = [headline(result.cycles, result.time_us, result.chip, result.rough), labelled(rows)]
    return Group(*parts, *(["", pipeline_chart(result)] if on_cores else []))


def _other_way_text(other: OtherWay) -> str:
    flags = f"--api {other.api}" + (f" --round {other.mode}" if other.mode else "")
    return (
        f"{flags} gives {other.example_other_output} for {other.example_input}, not {other.example_output}, and "
        f"differs in {counted(other.differing, 'element')}; it takes {other.cycles:,} cycles in "
        f"{counted(len(other.chain), 'step')}"
    )


def tiling_text(tiling: Tiling) -> str:
    tiles = f"{counted(tiling.tiles, 'tile')} of up to {counted(min(tiling.tile, tiling.core_elements), 'element')}"
    buffers = counted(tiling.buffers, "buffer")
    if tiling.tile > tiling.core_elements:  # it is the buffers that take UB, however little they are given
        buffers += f" sized for {tiling.tile:,}"
    return f"{counted(tiling.cores, 'core')} x {tiles}, {buffers}, {byte_size(tiling.ub_bytes)} of UB"


def pipes_text(*results: Result) -> str:
    cycles = max(1, sum(result.cycles for result in results))
    busy = {pipe: sum(result.timing.busy[pipe] for result in results) for pipe in PIPES}
    return ", ".join(f"{pipe} {busy[pipe] / cycles:.0%}" for pipe in PIPES) + " busy"


def bottleneck_text(result: Result) -> str:
    timing = result.timing
    cause = _BOTTLENECKS.get(result.bottleneck, result.bottleneck).format(limit=timing.memory_limit)
    code = "; instruction cache: warm" if timing.icache == "warm" else ""
    return f"{cause} (L2 state: {timing.cache}{code})"


def statistics_text(statistics: Statistics, scaled: bool = False) -> str:
    counts = (
        f"of {statistics.elements:,}: {statistics.overflowed:,} overflowed, {statistics.wrapped:,} wrapped, "
        f"{statistics.became_zero:,} became zero, {statistics.became_nan:,} became NaN"
    )
    ratio = "" if statistics.snr_db is None else f", SNR {statistics.snr_db:.1f} dB"
    mostly_lost = 2 * statistics.became_zero > statistics.elements
    advice = ". A cast applies no scale, so scale the values first, as `npusim quantize` does"
    if scaled or not mostly_lost:
        advice = ""
    return f"{counts}; largest error {statistics.max_error:.3g}{ratio}{advice}"
