"""A checkpoint in the terminal: the totals, then a row for each tensor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group
from rich.text import Text

from npusim.numerics.statistics import Statistics
from npusim.reports.launches import bottleneck_shares, time_text, total_headline, total_trust
from npusim.reports.summary import pipes_text, statistics_text, tiling_text
from npusim.reports.text import byte_size, counted, labelled, microseconds, printable, shape_text
from npusim.studies.checkpoint import FileCast

_COUNTS = {"overflow": "overflowed", "zero": "became_zero", "NaN": "became_nan"}  # a column, and its field


def checkpoint_report(outcome: FileCast) -> Group:
    results = list(outcome.results.values())
    if not results:
        cause = "" if outcome.entries else " The file holds no tensors."
        return Group(f"Nothing was cast.{cause}", labelled([("Left alone", _left_alone_text(outcome))]))
    cast = [entry for entry in outcome.entries if entry.name in outcome.results]
    before = byte_size(sum(entry.nbytes for entry in cast))
    after = byte_size(sum(replace(entry, dtype=outcome.to).nbytes for entry in cast))
    facts = [("Cast", f"{counted(len(cast), 'tensor')} to {outcome.to}, from {before} to {after}")]
    facts.append(dequantised_row(outcome))
    for dtype, result in {entry.dtype: outcome.results[entry.name] for entry in cast}.items():
        engine = ", on the AI CPU, whose time is rough" if result.rough else ""
        facts += [("Chain", f"{dtype}: {' '.join(result.chain)}{engine}"), ("Overflow", result.overflow)]
    tiling = outcome.results[max(cast, key=lambda entry: entry.size).name].tiling
    on_cores = any(result.tiling for result in results)
    facts += [
        ("Tiling", f"for the largest, {tiling_text(tiling)}" if tiling else ""),
        ("Pipes", pipes_text(*results) if on_cores else ""),
        ("Bottleneck", bottleneck_shares(results) if on_cores else ""),
        ("Numbers", statistics_text(outcome.statistics)),
        ("Worst", _worst_text(outcome) if len(results) > 1 else ""),
        ("Left alone", _left_alone_text(outcome)),
        ("Trust", total_trust(results) if any(result.cycles for result in results) else ""),
    ]
    return Group(total_headline(results), labelled(facts), "", _TensorTable(_rows(outcome)))


def _left_alone_text(outcome: FileCast) -> str:
    if not (left := outcome.left_alone):
        return ""
    parts = []
    if whole := [entry for entry in left if not (entry.foreign or entry.dtype.is_scale)]:
        way_out = f"--from {whole[0].dtype} casts the {whole[0].dtype} ones too"
        parts.append(f"{counted(len(whole), 'integer or bool tensor')}, since the target is a float type; {way_out}")
    if others := [entry.foreign[0] if entry.foreign else entry.dtype.name for entry in left if entry not in whole]:
        types = ", ".join(dict.fromkeys(others))
        parts.append(f"{counted(len(others), 'tensor')} copied unchanged, since no Cast takes {types}")
    return "; ".join(parts)


def dequantised_row(outcome: FileCast) -> tuple[str, str]:
    text = f"{counted(len(outcome.dequantised), 'weight')} dequantised to float32 first, on the host and not timed"
    return "Scales", text if outcome.dequantised else ""


def _worst_text(outcome: FileCast) -> str:
    """The tensor with the most overflows, or else with the lowest signal-to-noise ratio."""
    each = {name: result.statistics for name, result in outcome.results.items() if result.statistics}
    if outcome.statistics.overflowed:
        name = max(each, key=lambda name: each[name].overflowed)
        return f"{name}, where {each[name].overflowed:,} of {each[name].elements:,} overflowed"
    ratios = {name: statistics.snr_db for name, statistics in each.items() if statistics.snr_db is not None}
    if not ratios:
        return ""
    name = min(ratios, key=ratios.__getitem__)
    return f"{name}, with an SNR of {ratios[name]:.1f} dB"


def _rows(outcome: FileCast) -> list[list[str]]:
    """The header, the tensors and the total. A count that is 0 throughout gets no column."""
    columns = {header: field for header, field in _COUNTS.items() if getattr(outcome.statistics, field)}

    def damage(statistics: Statistics) -> list[str]:
        counts = [f"{getattr(statistics, field):,}" for field in columns.values()]
        ratio = "-" if statistics.snr_db is None else f"{statistics.snr_db:.1f}"
        return [*counts, f"{statistics.max_error:.3g}", ratio]

    rows = [["tensor", "shape", "time", *columns, "max error", "SNR dB"]]
    for entry in outcome.entries:
        result = outcome.results.get(entry.name)
        cells = [time_text(result), *damage(result.statistics)] if result and result.statistics else ["left alone"]
        rows.append([printable(entry.name), shape_text(entry.foreign[1] if entry.foreign else entry.shape), *cells])
    total = microseconds(sum(result.time_us for result in outcome.results.values()))
    return [*rows, ["total", "", total, *damage(outcome.statistics)]]


@dataclass(frozen=True)
class _TensorTable:
    """Where whole names do not fit, tensors go under a line with the part of the name that they share."""

    rows: Sequence[Sequence[str]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        count = len(self.rows[0])
        longest, *widths = (max(cell_len(row[i]) for row in self.rows if i < len(row)) for i in range(count))
        room = max(len("tensor"), min(longest, options.max_width - sum(width + 2 for width in widths)))
        heading = ""
        for number, (name, *cells) in enumerate(self.rows):
            prefix = ".".join(name.split(".")[:-2]) if longest > room else ""
            if prefix and prefix != heading:
                yield Text(prefix, overflow="fold")
            heading, label = prefix, f"  {name.removeprefix(prefix)}" if prefix else name
            if cell_len(label) > room:
                yield Text(label, overflow="fold")
                label = ""
            figures = "".join(cell.rjust(width + 2) for cell, width in zip(cells, widths, strict=False))
            yield Text(label + " " * (room - cell_len(label)) + figures, "" if number else "bold")
