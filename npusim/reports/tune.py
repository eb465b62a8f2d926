"""The best tiling beside the stock one, and the hardware that would help."""

from rich.console import Group, RenderableType
from rich.text import Text

from npusim.chips import PARAMETERS
from npusim.reports.text import byte_size, counted, microseconds, printable, shape_text, table
from npusim.runtime import Result
from npusim.studies.tune import Lever, Tuning
from npusim.studies.tune.levers import BETTER_BY

_MOST_LEVERS = 5
_LEAST_GAIN = 0.002  # the short cuts move a time by about this much


def tune_report(tuning: Tuning) -> Group:
    best = tuning.best
    x, y = best.program.tensors
    title = Text(printable(f"{x.dtype} to {y.dtype}, {shape_text(x.shape)}, on {best.chip.name}"), "bold")
    parts: list[RenderableType] = [title]
    if best.tiling:
        headers = ["", ">cores", ">tile", ">buffers", ">UB", ">time", "bottleneck"]
        parts.append(table(headers, [_row("stock", tuning.baseline), _row("best", best)]))
    parts.append(Text(_verdict(tuning)))
    if helpful := [lever for lever in tuning.levers if lever.speedup - 1 >= _LEAST_GAIN][:_MOST_LEVERS]:
        headers = [f"If {BETTER_BY:.0%} better", ">from", ">to", ">time", ">speed-up", ""]
        parts += ["", table(headers, map(_lever_row, helpful))]
    elif tuning.levers:
        parts.append(Text(f"No one hardware parameter would help if it were {BETTER_BY:.0%} better."))
    return Group(*parts)


def _row(name: str, result: Result) -> list[str]:
    tiling = result.tiling
    assert tiling
    counts = (f"{count:,}" for count in (tiling.cores, tiling.tile, tiling.buffers))
    return [name, *counts, byte_size(tiling.ub_bytes), microseconds(result.time_us), result.bottleneck]


def _verdict(tuning: Tuning) -> str:
    best, tiling = tuning.best, tuning.best.tiling
    if tiling is None:
        on_cpu = (
            f"it runs on the AI CPU, in roughly {microseconds(best.time_us)}. --api vector may keep it on the cores"
        )
        return f"There is nothing to tune: {on_cpu if best.cycles else 'the tensor is empty'}."
    tried, gain = counted(tuning.tried, "tiling"), tuning.speedup - 1
    if gain <= 0:
        return f"The stock operator is at least as fast as the best of {tried}."
    options = f"--cores {tiling.cores} --tile {tiling.tile} --buffers {tiling.buffers}"
    error = f"the model's typical error of {tuning.typical_error:.0%}"
    judged = f"larger than {error}" if tuning.significant else f"smaller than {error}, so it may not show on a card"
    return f"The best of {tried} is {options}, at {tuning.speedup:.2f}x.\nThat gain of {gain:.1%} is {judged}."


def _lever_row(lever: Lever) -> list[str]:
    figures = (f"{round(value, 2):,.12g}" for value in (lever.value, lever.better_value))
    meaning = PARAMETERS[lever.parameter].meaning
    return [lever.parameter, *figures, microseconds(lever.time_us), f"{lever.speedup:.3f}x", meaning]
