"""A sweep as a plot: lines along an axis of numbers, bars for names, and a heat map for many of both."""

import math
from collections import defaultdict
from pathlib import Path
from textwrap import fill, shorten
from typing import TYPE_CHECKING, Any

from npusim.chips.multiples import as_multiple
from npusim.errors import UsageError
from npusim.files import parse_shape, replacing
from npusim.files.disk import PathLike
from npusim.reports.sweep import compares_sizes, full_scale, limit_text, point_text, taking_time, time_text, value_text
from npusim.reports.text import microseconds, printable
from npusim.studies.sweep import Sweep
from npusim.studies.sweep.points import Row
from npusim.studies.sweep.values import size_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMATS = (".png", ".svg", ".pdf")
_MOST_LINES, _MOST_BARS, _MOST_TICKS = 10, 40, 13
_TITLE_WIDTH = 64  # characters
_STYLE = {
    "text.parse_math": False,  # a $ in a name is a $
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "grid.color": "#e1e5eb",
}


def check_plot(path: PathLike) -> None:
    """Refuse before the sweep what would fail after it."""
    if Path(path).suffix.lower() not in FORMATS:
        raise UsageError(f"Cannot tell the image format of {path}. End its name in {', '.join(FORMATS)}.")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise UsageError('A plot needs matplotlib. Install it in the npusim folder: pip install ".[plot]"') from None


def write_plot(sweep: Sweep, path: PathLike) -> None:
    check_plot(path)
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE), replacing(path) as temporary:  # type: ignore[arg-type]
        figure = Figure(figsize=(8, 4.2), layout="constrained")
        draw(sweep, figure.add_subplot())
        figure.savefig(temporary, format=Path(path).suffix.lower()[1:], dpi=130)


def draw(sweep: Sweep, axes: "Axes") -> None:
    varied = [name for name, values in sweep.axes.items() if len(values) > 1] or list(sweep.axes)[:1]
    places = {name: found for name in varied if (found := _places(name, sweep.axes[name])) and len(found) > 2}
    varied.sort(key=lambda name: (name not in places, -len(sweep.axes[name])))
    across, others, named = varied[0], varied[1:], [name for name in sweep.axes if name in varied]
    series = math.prod(len(sweep.axes[name]) for name in others)
    timed, best = taking_time(sweep), _marked(sweep)
    notes = [printable(f"Fastest: {point_text(named, best)}, in {time_text(best)}")] if best else []
    if not timed:
        axes.set_axis_off()
        notes.append("No point has a time")
    elif across in places and series <= _MOST_LINES and len({row[across] for row in timed}) > 1:
        _lines(sweep, axes, across, places[across], others)
    elif others and len(sweep.rows) > _MOST_BARS:
        _heat_map(sweep, axes, across, others[0])
        if len(others) > 1:
            notes.append(f"each cell is the fastest over {', '.join(others[1:])}")
    else:
        _bars(sweep, axes, named)
        if len(sweep.rows) > _MOST_BARS:
            notes.append(f"the {_MOST_BARS} fastest")
    if failed := len(sweep.rows) - len(sweep.timed):
        notes.append(f"{failed:,} of {sweep.points:,} points could not run")
    if not sweep.complete:
        notes.append(f"interrupted after {len(sweep.rows):,} of {sweep.points:,} points")
    axes.set_title("\n".join(fill(line, _TITLE_WIDTH) for line in (printable(sweep.title), *notes)), fontsize=10)


def _marked(sweep: Sweep) -> Row | None:
    """The point that stands out."""
    best = sweep.best
    return best if best and best["time_us"] and not compares_sizes(sweep) else None


def _places(name: str, values: list[Any]) -> dict[Any, float] | None:
    """Where each value lies on a number line, if they all have a place of their own."""
    if all(type(value) in (int, float) for value in values):
        places = {value: float(value) for value in values}
    elif name == "shape":
        places = {value: float(math.prod(parse_shape(value))) for value in values}
    elif all(as_multiple(value) for value in values):
        places = {value: as_multiple(value) or 0.0 for value in values}
    else:
        return None
    return places if len(set(places.values())) == len(values) else None


def _tick(value: Any) -> str:
    return size_label(value) if type(value) is int and value >= 1024 else printable(value_text(value))


def _lines(sweep: Sweep, axes: "Axes", across: str, places: dict[Any, float], others: list[str]) -> None:
    from matplotlib.ticker import FuncFormatter, LogLocator

    series = defaultdict(list)
    for row in sorted(sweep.rows, key=lambda row: places[row[across]]):
        series[point_text(others, row)].append((places[row[across]], row["time_us"] or math.nan))
    marker = "o" if len(places) <= 64 else ""
    handles = [axes.plot(*zip(*each, strict=True), marker=marker, ms=3.5)[0] for each in series.values()]
    if others:
        drawn = {point_text(others, row) for row in taking_time(sweep)}
        names = [printable(name) if name in drawn else f"{printable(name)} (no time)" for name in series]
        axes.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1))
    if best := _marked(sweep):
        _ring(axes, places[best[across]], best["time_us"])

    ordered = sorted(places, key=places.__getitem__)
    low, middle, high = (places[ordered[index]] for index in (0, len(ordered) // 2, -1))
    grows_by_factors = low > 0 and abs(middle - math.sqrt(low * high)) < abs(middle - (low + high) / 2)
    if grows_by_factors:
        axes.set_xscale("log", base=2)
    ticks = _spaced(ordered, [math.log(places[each]) if grows_by_factors else places[each] for each in ordered])
    axes.set_xticks([places[value] for value in ticks], map(_tick, ticks))

    times = [row["time_us"] for row in taking_time(sweep)]
    if max(times) > 20 * min(times):
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(times) < 1000 * min(times) else (1,)))
    else:
        axes.set_ylim(0, 1.06 * max(times))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda time, _: f"{time:,.10g}"))
    axes.minorticks_off()
    axes.set(xlabel=printable(across), ylabel="time (us)")
    axes.grid()


def _ring(axes: "Axes", x: float, y: float) -> None:
    axes.plot(x, y, "o", color="black", fillstyle="none", ms=9)


def _spaced(values: list[Any], positions: list[float]) -> list[Any]:
    """As many of the values as have room for a label."""
    most = min(_MOST_TICKS, 70 // (2 + max(len(_tick(value)) for value in values)))
    room, kept = (positions[-1] - positions[0]) / max(1, most), [0]
    for index, position in enumerate(positions):
        if position - positions[kept[-1]] >= room > 0:
            kept.append(index)
    return [values[index] for index in kept]


def _bars(sweep: Sweep, axes: "Axes", names: list[str]) -> None:
    rows = sweep.rows
    if len(rows) > _MOST_BARS:
        rows = sorted(sweep.timed, key=lambda row: row["time_us"])[:_MOST_BARS]
    longest, best = full_scale(rows), _marked(sweep)
    times = [row["time_us"] or 0.0 for row in rows]
    widths = [time if time <= longest else 0.0 for time in times]
    bars = axes.barh(range(len(rows)), widths, color=["#1a9e77" if row is best else "#2f7ed8" for row in rows])
    labels = [
        shorten(printable(row["reason"]), 70, placeholder=" ...")
        if row["reason"]
        else f"{time_text(row)}, {limit_text(row)}" + (": off the scale" if row["time_us"] > longest else "")
        for row in rows
    ]
    axes.bar_label(bars, labels, padding=4)
    axes.set_yticks(range(len(rows)), [printable(point_text(names, row)) for row in rows])
    axes.set(xlabel="time (us)", xlim=(0, 1.35 * longest), ylim=(len(rows) - 0.4, -0.6))
    axes.figure.set_size_inches(8, 1.5 + 0.26 * len(rows))  # type: ignore[union-attr]


def _heat_map(sweep: Sweep, axes: "Axes", across: str, down: str) -> None:
    from matplotlib.colors import LogNorm
    from matplotlib.ticker import FuncFormatter

    columns, lines = ({value: index for index, value in enumerate(sweep.axes[name])} for name in (across, down))
    cells = [[math.nan] * len(columns) for _ in lines]
    timed = sorted(taking_time(sweep), key=lambda row: -row["time_us"])
    for row in timed:
        cells[lines[row[down]]][columns[row[across]]] = row["time_us"]
    image = axes.imshow(cells, aspect="auto", origin="lower", norm=LogNorm(), cmap="viridis_r", interpolation="nearest")
    if best := _marked(sweep):
        _ring(axes, columns[best[across]], lines[best[down]])
    low, high = image.get_clim()
    ticks = sorted({low * (high / low) ** (step / 5) for step in range(6)})
    scale = axes.figure.colorbar(image, ticks=ticks, format=FuncFormatter(lambda time, _: microseconds(time)))
    scale.minorticks_off()
    scale.set_label("time")
    shown = _spaced(list(columns), list(columns.values()))
    axes.set_xticks([columns[value] for value in shown], map(_tick, shown))
    shown = list(lines)[:: math.ceil(len(lines) / 20)]
    axes.set_yticks([lines[value] for value in shown], map(_tick, shown))
    axes.set(xlabel=printable(across), ylabel=printable(down))
