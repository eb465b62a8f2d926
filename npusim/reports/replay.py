"""A replayed profile, in the terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from npusim.files.profiles import ProfiledLaunch
from npusim.reports.text import counted, labelled, microseconds, printable, table
from npusim.studies.predicting import Prediction
from npusim.studies.replay import SLOW_RATIO, Replay, Replayed, WhatIf, prepare_ranges

_MOST_ROWS = 15  # of each table; --json has them all


def replay_report(replay: Replay) -> Group:
    if not replay.cases:
        return Group("The profile has no Cast launch.")
    quantisers = sum(len(each.launches) for each in replay.cases if each.case.quantiser)
    launches = counted(replay.launches - quantisers, "Cast launch", "Cast launches")
    if quantisers:
        launches += f" and {counted(quantisers, 'quantiser launch', 'quantiser launches')}"
    totals = f"{microseconds(replay.time_us)} predicted"
    if replay.measured_us is not None:
        totals = f"{microseconds(replay.measured_us)} measured, {totals}"
    error = replay.median_error
    interpolated = sum(each.prediction.is_interpolated for each in replay.cases)
    doubt = f", but the profile is not of {printable(replay.chip.name)}: see the note" if replay.notes else ""
    facts = [
        ("Error", "" if error is None else f"the median launch is {error:.1%} from its prediction"),
        *_context_facts(replay),
        *(("What if", _what_if_text(replay, each)) for each in replay.what_ifs),
        ("Trust", _trust_text([(each.prediction, len(each.launches)) for each in replay.cases])),
        ("Fast path", f"{interpolated:,} cases lie between sizes that were simulated" if interpolated else ""),
        *caveats(replay.skipped, replay.notes),
    ]
    return Group(
        Text.assemble((totals, "bold"), f" for {launches} on {printable(replay.chip.name)}"),
        labelled(facts),
        *section("Cases, by their total time; times in us", _cases_table(replay), len(replay.cases)),
        *section(
            f"Over {SLOW_RATIO:g} times slower than even a dirty L2 explains{doubt}",
            _slow_table(replay),
            len(replay.slow),
        ),
        *section("On the AI CPU", _fallbacks_table(replay.fallbacks), len(replay.fallbacks)),
    )


def section(title: str, grid: Table, rows: int) -> Iterator[RenderableType]:
    if rows:
        yield from ("", Text(title, "bold"), grid)
    if rows > _MOST_ROWS:
        yield f"and {rows - _MOST_ROWS:,} more; --json lists every launch"


def caveats(skipped: Counter[str], notes: Sequence[str]) -> list[tuple[str, str]]:
    unused = [("Not used", f"{counted(count, 'row')}: {reason}") for reason, count in skipped.most_common(_MOST_ROWS)]
    return [*unused, *(("Note", note) for note in notes)]


def _context_facts(replay: Replay) -> Iterator[tuple[str, str]]:
    found = [replay.contexts[launch.line] for each in replay.cases for launch in each.launches]
    for (state, cause), count in Counter((each.cache, each.cause) for each in found).most_common():
        yield "L2", f"{count:,} {state}, as {cause}"
    is_inferred = any(each.doubt and each.case.cache != "auto" for each in replay.cases)
    if is_inferred and replay.chip.assumes("reuse_window"):
        yield "L2", f"these states follow a rule that was not tested on {replay.chip.name}; --cache overrides it"
    if warm := sum(context.icache == "warm" for context in found):
        yield "Code", f"{warm:,} found their instructions cached, as the same kernel had just run (marked *)"


def _trust_text(predictions: Iterable[tuple[Prediction, int]]) -> str:
    launches: Counter[str] = Counter()
    for prediction, count in predictions:
        trust = prediction.nearest.trust
        is_quoted = trust.basis == "silicon" and trust.error_is_measured
        error = f" (typical error {trust.typical_error:.0%})" if is_quoted else ""
        launches[trust.basis + error] += count
    return ", ".join(f"{count:,} resting on {basis}" for basis, count in launches.most_common())


def _what_if_text(replay: Replay, what_if: WhatIf) -> str:
    if what_if.time_us is None:
        return f"{what_if.chip.name} can run none of these casts"
    missing = [each for each in replay.cases if each.launches[0].line not in what_if.predictions]
    here = replay.time_us - sum(each.time_us * len(each.launches) for each in missing)
    trust = _trust_text((each, 1) for each in what_if.predictions.values())
    text = (
        f"{microseconds(what_if.time_us)} on {what_if.chip.name} against {microseconds(here)} predicted here; {trust}"
    )
    if missing:
        pairs = ", ".join(dict.fromkeys(each.case.title for each in missing))
        text += f"; both leave out {sum(len(each.launches) for each in missing):,} that it cannot run ({pairs})"
    return text


def _us(time_us: float | None) -> str:
    return "-" if time_us is None else microseconds(time_us).removesuffix(" us")


def _cases_table(replay: Replay) -> Table:
    def row(each: Replayed) -> list[str]:
        cores = "CPU" if each.is_on_aicpu else str(each.prediction.nearest.cores)
        counts = [f"{each.case.elements:,}", cores, f"{len(each.launches):,}"]
        error = f"{each.time_us / each.measured_us - 1:+.0%}" if each.measured_us else "-"
        times = [_us(each.measured_us), _us(each.time_us), error]
        likely = "rough" if each.is_on_aicpu else " to ".join(map(_us, each.range_us))
        elsewhere = [_us(what_if.time_of(each.launches[0].line)) for what_if in replay.what_ifs]
        caches = f"{each.case.cache}*" if each.case.icache == "warm" else each.case.cache
        return [each.case.title, *counts, caches, *times, likely, *elsewhere]

    headers = ["Cast", ">Elements", ">Cores", ">Runs", "<L2", ">Measured", ">Predicted", ">Error", ">Range"]
    headers += [f">{printable(what_if.chip.name)}" for what_if in replay.what_ifs]
    shown = replay.cases[:_MOST_ROWS]
    prepare_ranges([each for each in shown if not each.is_on_aicpu])
    return table(headers, map(row, shown))


def _slow_table(replay: Replay) -> Table:
    def row(launch: ProfiledLaunch, each: Replayed) -> list[str]:
        times = _us(launch.duration_us), _us(each.time_us)
        return [str(launch.line), launch.name[:60], each.case.title, f"{launch.elements:,}", *times]

    rows = [row(*pair) for pair in replay.slow[:_MOST_ROWS]]
    return table([">Line", "Name", "Cast", ">Elements", ">Measured", ">Predicted"], rows)


def _fallbacks_table(fallbacks: Sequence[Replayed]) -> Table:
    def advice(each: Replayed) -> str:
        way, case = each.way_round, each.case
        if way is None:
            return "this pair has a vector kernel in current releases of CANN"
        old, new = (case.dst, way.dst) if way.src is case.src else (case.src, way.src)
        outcome = "no cast is needed" if way.src is way.dst else f"about {microseconds(each.way_round_us or 0)}"
        return f"use {new} for {old}, if it holds your values: {outcome}"

    rows = [
        (each.case.title, f"{each.case.elements:,}", f"{len(each.launches):,}", _us(each.measured_us), advice(each))
        for each in fallbacks[:_MOST_ROWS]
    ]
    return table(["Cast", ">Elements", ">Launches", ">Measured", "To avoid it"], rows)
