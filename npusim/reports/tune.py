"""The best tiling beside the stock one, and the hardware that would help."""

from rich.console import Group, RenderableType
from rich.text import Text

from npusim.chips import PARAMETERS
from npusim.reports.text import byte_size, counted, microseconds, printable, table
from npusim.reports.widths import FirstThatFits
from npusim.runtime import Result
from npusim.studies.sweep.values import shape_label
from npusim.studies.tune import Lever, Tuning
from npusim.studies.tune.levers import BETTER_BY

_MOST_LEVERS = 5
_LEAST_GAIN = 0.002  # the fast paths move a time by about this much


def tune_report(tuning: Tuning) -> Group:
    best = tuning.best
    x, y, *_ = best.program.tensors
    to = best.scaling.scheme if best.scaling else y.dtype
    answer, *judgement = _verdict(tuning)
    title = Text(printable(f"{x.dtype} to {to}, {shape_label(x.shape)}, on {best.chip.name}"))
    parts: list[RenderableType] = [Text(answer, "bold"), *map(Text, judgement), "", title]
    if best.tiling:
        headers = ["", ">cores", ">tile", ">buffers", ">UB", ">time", "bottleneck"]
        parts.append(table(headers, [_row("stock", tuning.baseline), _row("best", best)]))
    return Group(*parts, *_levers(tuning.levers))


def _row(name: str, result: Result) -> list[str]:
    tiling = result.tiling
    assert tiling
    counts = (f"{count:,}" for count in (tiling.cores, tiling.tile, tiling.buffers))
    return [name, *counts, byte_size(tiling.ub_bytes), microseconds(result.time_us), result.bottleneck]


def _verdict(tuning: Tuning) -> list[str]:
    """The answer, and then what it is worth."""
    best, tiling = tuning.best, tuning.best.tiling
    if not best.cycles:
        return ["There is nothing to tune: the tensor is empty."]
    if tiling is None:
        return [
            f"There is nothing to tune: it runs on the AI CPU, in roughly {microseconds(best.time_us)}.",
            "`npusim check --api vector` says whether the cores could do it instead.",
        ]
    tried, gain = counted(tuning.tried, "tiling"), tuning.speedup - 1
    if best is tuning.baseline:
        return [f"The stock operator is at least as fast as the best of {tried}."]
    options = f"--cores {tiling.cores} --tile {tiling.tile} --buffers {tiling.buffers}"
    answer = f"The best of {tried} is {options}, at {tuning.speedup:.2f}x."
    if gain <= 0:
        return [answer, "With the settings that you fixed, nothing beats the stock operator."]
    kind = "typical" if best.trust.error_is_measured else "assumed"
    error = f"the model's {kind} error of {tuning.typical_error:.1%}"
    judged = f"larger than {error}" if tuning.significant else f"smaller than {error}, so it may not show on a card"
    return [answer, f"That gain of {gain:.1%} is {judged}."]


def _levers(levers: list[Lever]) -> list[RenderableType]:
    better = f"{BETTER_BY:.0%} better"
    helpful = [lever for lever in levers if lever.speedup - 1 >= _LEAST_GAIN][:_MOST_LEVERS]
    if not helpful:
        return ["", Text(f"No single hardware parameter would help if it were {better}.")] if levers else []
    headers = [f"If {better}, or one more", ">from", ">to", ">time", ">speed-up", ""]
    rows = list(map(_lever_row, helpful))
    grid = FirstThatFits([table(headers, rows), table(headers[:-1], (row[:-1] for row in rows))])
    name, *_, meaning = rows[0]
    return ["", Text.assemble("The hardware that would help most is ", (name, "bold"), f" ({meaning})."), grid]


def _lever_row(lever: Lever) -> list[str]:
    figures = (f"{round(value, 4):,.12g}" for value in (lever.value, lever.better_value))
    meaning = PARAMETERS[lever.parameter].meaning
    return [lever.parameter, *figures, microseconds(lever.time_us), f"{lever.speedup:.3f}x", meaning]
