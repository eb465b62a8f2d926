"""A quantised model in the terminal: its totals and worst tensors, or a ranking of schemes."""

import math
from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from npusim.files import Entry
from npusim.reports.launches import bottleneck_shares, merged_findings, total_headline, total_trust
from npusim.reports.summary import scaling_rows, statistics_text
from npusim.reports.text import byte_size, counted, labelled, microseconds, printable, shape_text, table
from npusim.runtime import Result
from npusim.studies.models.quantize import QuantisedModel
from npusim.studies.models.shards import LOST_VALUES

_WORST = 5


def snr_of(result: Result) -> float:
    """Infinite where there is no error, and the least of all where values were lost to NaN."""
    if any(finding.kind == LOST_VALUES for finding in result.findings):
        return -math.inf
    snr = result.statistics.snr_db if result.statistics else None
    return math.inf if snr is None else snr


def decibels(snr: float | None) -> str:
    if snr == -math.inf:
        return "NaN"
    return "exact" if snr in (None, math.inf) else f"{snr:.1f}"


def _size(entries: Sequence[Entry]) -> str:
    return byte_size(sum(entry.nbytes for entry in entries))


def bits_per_weight(outcome: QuantisedModel) -> float:
    return 8 * (outcome.nbytes or 0) / sum(entry.size for entry in outcome.chosen)


def scope_text(outcome: QuantisedModel) -> str:
    turned = f", {outcome.transposed:,} of them stored transposed" if outcome.transposed else ""
    return f"{counted(len(outcome.chosen), 'tensor')} of {_size(outcome.chosen)}{turned}"


def left_alone_text(outcome: QuantisedModel) -> str:
    if not (left := outcome.left_alone):
        return ""
    largest = max(left, key=lambda entry: entry.nbytes)
    return f"{counted(len(left), 'tensor')} of {_size(left)}, the largest {largest.name}; --include adds some"


def model_report(outcome: QuantisedModel, every_tensor: bool) -> Group:
    results = list(outcome.results.values())
    largest = outcome.results[max(outcome.chosen, key=lambda entry: entry.size).name]
    size = f"{byte_size(outcome.nbytes or 0)} with the scales, or {bits_per_weight(outcome):.2f} bits a weight"
    unloaded = "ascend, which follows the vendor's description; no loader has been tried on it"
    facts = [
        ("Quantised", f"{scope_text(outcome)}, to {outcome.scheme}: {size}"),
        ("Left alone", left_alone_text(outcome)),
        *scaling_rows(largest.scaling),
        ("Bottleneck", bottleneck_shares(results)),
        ("Numbers", statistics_text(outcome.statistics, scaled=True)),
        ("Format", unloaded if outcome.format == "ascend" else ""),
        ("Trust", total_trust(results)),
    ]
    entries = outcome.chosen
    if not every_tensor:
        entries = sorted(entries, key=lambda entry: snr_of(outcome.results[entry.name]))[:_WORST]
    rows = []
    for entry in entries:
        result = outcome.results[entry.name]
        assert result.statistics
        errors = f"{result.statistics.max_error:.3g}", decibels(snr_of(result))
        rows.append((entry.name, shape_text(entry.shape), microseconds(result.time_us), *errors))
    heading = "tensor" if len(rows) == len(results) else "worst tensors (--all lists every one)"
    tensors = table((heading, ">shape", ">time", ">max error", ">SNR dB"), rows)
    return Group(total_headline(results), labelled(facts), "", tensors)


RANKING_HEADERS = ("scheme", ">SNR dB", ">worst tensor", ">size", ">bits a weight", ">time")


def ranking_row(outcome: QuantisedModel) -> tuple[str, ...]:
    if not outcome.results:
        return str(outcome.scheme), "-", "-", "-", "-", "-"
    return (
        str(outcome.scheme),
        decibels(outcome.statistics.snr_db),
        decibels(min(map(snr_of, outcome.results.values()))),
        byte_size(outcome.nbytes or 0),
        f"{bits_per_weight(outcome):.2f}",
        "unsupported" if outcome.time_us is None else microseconds(outcome.time_us),
    )


def ranking_notes(outcomes: Sequence[QuantisedModel]) -> list[str]:
    notes = [f"{each.scheme}: {each.reason}" for each in outcomes if each.reason]
    if any(each.reason and each.results for each in outcomes):
        notes.append("An unsupported scheme's SNR follows the arithmetic of a chip that has its operator.")
    for outcome in outcomes:
        for finding in merged_findings(list(outcome.results.values()), list(outcome.results)):
            is_of_another_chip = outcome.reason and finding.kind == "portability"
            if not is_of_another_chip and finding.message not in notes:
                notes.append(finding.message)
    scalings = {str(each.scheme): next(iter(each.results.values())).scaling for each in outcomes if each.results}
    if dividing := [name for name, scaling in scalings.items() if scaling and scaling.divides]:
        notes.append(f"These divide, and the vendor does not specify a quotient's last bit: {', '.join(dividing)}.")
    return notes


def comparison_report(outcomes: Sequence[QuantisedModel]) -> Group:
    first = outcomes[0]
    title = f"{counted(len(outcomes), 'scheme')} on {first.chip.name}, for {scope_text(first)}"
    parts: list[RenderableType] = [Text(printable(title), "bold"), table(RANKING_HEADERS, map(ranking_row, outcomes))]
    if notes := ranking_notes(outcomes):
        parts += ["", *map(printable, notes)]
    return Group(*parts)
