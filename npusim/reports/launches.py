"""Several launches: a checkpoint's tensors, or a script's kernels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from npusim.errors import Finding
from npusim.machine import Ledger
from npusim.numerics.statistics import Statistics
from npusim.reports.summary import headline, launch_report, pipes_text, statistics_text, tiling_text
from npusim.reports.text import byte_size, counted, labelled, microseconds, shape_text, table
from npusim.runtime import Result
from npusim.studies.checkpoint import FileCast

_MOST_ROWS = 40


def merged_findings(results: Iterable[Result]) -> list[Finding]:
    """A fault that recurs from launch to launch is one finding."""
    ledger = Ledger()
    for result in results:
        for finding in result.findings:
            ledger.note(finding)
    return ledger.findings


def launches_dict(results: Sequence[Result], chip: str, names: Sequence[str] = ()) -> dict[str, Any]:
    """One launch gives its own fields. Several, or any with `names`, give totals and `launches`."""
    launches = [result.to_dict() for result in results]
    for launch, name in zip(launches, names, strict=False):
        launch["name"] = name
    if len(launches) == 1:
        return launches[0] | ({"launches": launches} if names else {})
    return {
        "chip": results[0].chip.name if results else chip,
        "cycles": sum(result.cycles for result in results),
        "time_us": sum(result.time_us for result in results),
        "rough": any(result.rough for result in results),
        "findings": [finding.to_dict() for finding in merged_findings(results)],
        "launches": launches,
    }


def _total(results: Sequence[Result]) -> Text:
    cycles, time_us = sum(result.cycles for result in results), sum(result.time_us for result in results)
    return headline(cycles, time_us, results[0].chip, any(result.rough for result in results))


def _trust_text(results: Sequence[Result]) -> str:
    longest = max(results, key=lambda result: result.time_us).trust
    warm, dirty = (sum(getattr(result.trust, name) for result in results) for name in ("warm_us", "dirty_us"))
    return (
        f"The longest launch rests on {longest.basis}, with a typical error of {longest.typical_error:.0%}. "
        f"The total is {microseconds(warm)} if each launch finds L2 warm, and {microseconds(dirty)} if dirty."
    )


def _bottleneck_text(results: Sequence[Result]) -> str:
    times: Counter[str] = Counter()
    for result in results:
        times[result.bottleneck] += result.cycles
    return (
        ", ".join(f"{name} for {time / max(1, times.total()):.0%}" for name, time in times.most_common())
        + " of the time"
    )


def kernels_report(results: Sequence[Result]) -> Group:
    if len(results) == 1:
        return launch_report(results[0], _kernel_text(results[0]))
    rows = [
        (str(number), _kernel_text(result), f"{result.cycles:,}", _time(result), result.bottleneck)
        for number, result in enumerate(results[:_MOST_ROWS], 1)
    ]
    more = [f"and {len(results) - _MOST_ROWS:,} more; --json lists them all"] * (len(results) > _MOST_ROWS)
    facts = [
        ("Pipes", pipes_text(*results)),
        ("Bottleneck", _bottleneck_text(results)),
        ("Trust", _trust_text(results)),
    ]
    return Group(
        _total(results),
        labelled(facts),
        "",
        table((">launch", "kernel", ">cycles", ">time", "bottleneck"), rows),
        *more,
    )


def _kernel_text(result: Result) -> str:
    blocks = result.program.blocks
    queued = f"{blocks:,} blocks on " * (blocks > result.cores)
    return f"{result.program.name}, {queued}{counted(result.cores, 'core')}"


def _time(result: Result) -> str:
    return "~" * result.rough + microseconds(result.time_us)


def checkpoint_report(outcome: FileCast) -> Group:
    results, left = list(outcome.results.values()), outcome.left_alone
    note = (
        f"{counted(len(left), 'integer or bool tensor')}, since the target is a float type; "
        f"--from {left[0].dtype} casts those too"
        if left
        else ""
    )
    if not results:
        return Group("Nothing was cast.", labelled([("Left alone", note)]))
    cast = [entry for entry in outcome.entries if entry.name in outcome.results]
    routes = {entry.dtype: outcome.results[entry.name] for entry in cast}
    before, after = (sum(each.nbytes for each in side) for side in (cast, [replace(e, dtype=outcome.to) for e in cast]))
    facts = [
        ("Cast", f"{counted(len(cast), 'tensor')} to {outcome.to}, from {byte_size(before)} to {byte_size(after)}")
    ]
    for dtype, result in routes.items():
        engine = ", on the AI CPU, whose time is rough" * result.rough
        facts += [("Chain", f"{dtype}: {' '.join(result.chain)}{engine}"), ("Overflow", result.overflow)]
    tiling = outcome.results[max(cast, key=lambda entry: entry.size).name].tiling
    facts += [
        ("Tiling", f"for the largest, {tiling_text(tiling)}" if tiling else ""),
        ("Pipes", pipes_text(*results)),
        ("Bottleneck", _bottleneck_text(results)),
        ("Numbers", statistics_text(outcome.statistics)),
        ("Left alone", note),
        ("Trust", _trust_text(results)),
    ]
    return Group(_total(results), labelled(facts), "", _tensor_table(outcome))


def _tensor_table(outcome: FileCast) -> Table:
    def damage(statistics: Statistics) -> list[str]:
        counts = statistics.overflowed, statistics.became_zero, statistics.became_nan
        ratio = "-" if statistics.snr_db is None else f"{statistics.snr_db:.1f}"
        return [*(f"{count:,}" for count in counts), f"{statistics.max_error:.3g}", ratio]

    rows = []
    for entry in outcome.entries:
        result = outcome.results.get(entry.name)
        cells = [_time(result), *damage(result.statistics)] if result and result.statistics else ["left alone"]
        rows.append([entry.name, shape_text(entry.shape), *cells])
    total = microseconds(sum(result.time_us for result in outcome.results.values()))
    rows.append(["total", "", total, *damage(outcome.statistics)])
    return table(("tensor", ">shape", ">time", ">overflow", ">zero", ">NaN", ">max error", ">SNR dB"), rows)
