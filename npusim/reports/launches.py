"""Several launches taken together: their findings, their totals, and a script's kernels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from rich.console import Group
from rich.text import Text

from npusim.errors import Finding, in_tensor
from npusim.machine import Ledger
from npusim.reports.summary import headline, launch_report, pipes_text
from npusim.reports.text import counted, labelled, microseconds, table
from npusim.runtime import Result

_MOST_ROWS = 40


def merged_findings(results: Sequence[Result], names: Sequence[str] = ()) -> list[Finding]:
    """A fault that recurs from launch to launch is one finding. With `names`, it says which launch it describes."""
    ledger = Ledger()
    for result in results:
        for finding in result.findings:
            ledger.note(finding)
    if not names:
        return ledger.findings
    first: dict[object, str] = {}
    for name, result in zip(names, results, strict=True):
        for finding in result.findings:
            first.setdefault(finding.identity, name)
    return [in_tensor(first[finding.identity], finding) for finding in ledger.findings]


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
        "findings": [finding.to_dict() for finding in merged_findings(results, names)],
        "launches": launches,
    }


def total_headline(results: Sequence[Result]) -> Text:
    cycles, time_us = sum(result.cycles for result in results), sum(result.time_us for result in results)
    return headline(cycles, time_us, results[0].chip, any(result.rough for result in results))


def total_trust(results: Sequence[Result]) -> str:
    """The range of the total, with the evidence for the longest launch."""
    longest = max(results, key=lambda result: result.time_us).trust
    return longest.sentence(sum(each.trust.low_us for each in results), sum(each.trust.high_us for each in results))


def bottleneck_shares(results: Sequence[Result]) -> str:
    """The share of the time that goes to the launches with each bottleneck."""
    times: Counter[str] = Counter()
    for result in results:
        times[result.bottleneck] += result.cycles
    if len(times) == 1:  # "100%" would seem to leave nothing for the busy pipes
        return f"{results[0].bottleneck} is the largest single cost of every kernel"
    return (
        ", ".join(f"{name} for {time / max(1, times.total()):.0%}" for name, time in times.most_common())
        + " of the time"
    )


def kernels_report(results: Sequence[Result]) -> Group:
    if len(results) == 1:
        return launch_report(results[0], _kernel_text(results[0]))
    rows = [
        (str(number), _kernel_text(result), f"{result.cycles:,}", time_text(result), result.bottleneck)
        for number, result in enumerate(results[:_MOST_ROWS], 1)
    ]
    more = [f"and {len(results) - _MOST_ROWS:,} more; --json lists them all"] if len(results) > _MOST_ROWS else []
    facts = [
        ("Pipes", pipes_text(*results)),
        ("Bottleneck", bottleneck_shares(results)),
        ("Trust", total_trust(results)),
    ]
    return Group(
        total_headline(results),
        labelled(facts),
        "",
        table((">launch", "kernel", ">cycles", ">time", "bottleneck"), rows),
        *more,
    )


def _kernel_text(result: Result) -> str:
    blocks = result.program.blocks
    queued = f"{blocks:,} blocks on " if blocks > result.cores else ""
    return f"{result.program.name}, {queued}{counted(result.cores, 'core')}"


def time_text(result: Result) -> str:
    time = microseconds(result.time_us)
    return f"~{time}" if result.rough else time
