"""A replayed profile, in the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from npusim.files.profiles import ProfiledLaunch
from npusim.reports.text import counted, labelled, microseconds, printable, table
from npusim.runtime import Result
from npusim.studies.profiled import Case
from npusim.studies.replay import SLOW_RATIO, Replay, Replayed

_MOST_ROWS = 15  # of each table; --json has them all


def replay_report(replay: Replay) -> Group:
    if not replay.cases:
        return Group("The profile has no Cast launch.")
    totals = f"{microseconds(replay.measured_us)} measured, {microseconds(replay.time_us)} predicted"
    launches = counted(replay.launches, "Cast launch", "Cast launches")
    error = replay.median_error
    doubt = f", but the profile is not of {printable(replay.chip.name)}: see the note" if replay.notes else ""
    facts = [
        ("Error", "" if error is None else f"the median launch is {error:.1%} from its prediction"),
        ("What if", _what_if_text(replay)),
        ("Trust", _trust_text([(each.result, len(each.launches)) for each in replay.cases])),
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


def _trust_text(results: Sequence[tuple[Result, int]]) -> str:
    launches: Counter[str] = Counter()
    for result, count in results:
        trust = result.trust
        launches[f"{trust.basis} ({'rough' if result.rough else f'typical error {trust.typical_error:.1%}'})"] += count
    return ", ".join(f"{count:,} resting on {basis}" for basis, count in launches.most_common())


def _what_if_text(replay: Replay) -> str:
    if replay.what_if_chip is None:
        return ""
    name, missing = replay.what_if_chip.name, replay.what_if_unsupported
    if replay.what_if_us is None:
        return f"{name} can run none of these casts"
    able = [(each.what_if, len(each.launches)) for each in replay.cases if each.what_if]
    here = sum(each.result.time_us * len(each.launches) for each in replay.cases if each.what_if)
    text = (
        f"{microseconds(replay.what_if_us)} on {name} against {microseconds(here)} predicted here; {_trust_text(able)}"
    )
    if missing:
        pairs = ", ".join(dict.fromkeys(_pair(each.case) for each in missing))
        text += f"; both leave out {sum(len(each.launches) for each in missing):,} that it cannot run ({pairs})"
    return text


def _pair(case: Case) -> str:
    return f"{case.src} to {case.dst}"


def _us(time_us: float) -> str:
    return microseconds(time_us).removesuffix(" us")


def _cases_table(replay: Replay) -> Table:
    def row(each: Replayed) -> list[str]:
        result = each.result
        counts = [f"{each.case.elements:,}", "CPU" if result.rough else str(result.cores), f"{len(each.launches):,}"]
        times = [_us(each.measured_us), _us(result.time_us), f"{result.time_us / each.measured_us - 1:+.0%}"]
        extremes = "rough" if result.rough else f"{_us(result.trust.warm_us)} to {_us(result.trust.dirty_us)}"
        elsewhere = [_us(each.what_if.time_us) if each.what_if else "-"] if replay.what_if_chip else []
        return [_pair(each.case), *counts, *times, extremes, *elsewhere]

    headers = ["Cast", ">Elements", ">Cores", ">Launches", ">Measured", ">Predicted", ">Error", ">Warm to dirty"]
    if replay.what_if_chip:
        headers.append(">What if")
    return table(headers, map(row, replay.cases[:_MOST_ROWS]))


def _slow_table(replay: Replay) -> Table:
    def row(launch: ProfiledLaunch, each: Replayed) -> list[str]:
        times = _us(launch.duration_us), _us(each.result.time_us)
        return [str(launch.line), launch.name[:60], _pair(each.case), f"{launch.elements:,}", *times]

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
        (_pair(each.case), f"{each.case.elements:,}", f"{len(each.launches):,}", _us(each.measured_us), advice(each))
        for each in fallbacks[:_MOST_ROWS]
    ]
    return table(["Cast", ">Elements", ">Launches", ">Measured", "To avoid it"], rows)
