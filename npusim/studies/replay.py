"""`replay`: each cast and quantiser of a profile, simulated in its context beside what was measured."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

from npusim.chips import DEFAULT_CHIP, Chip, ChipSpec, load_chip
from npusim.files.disk import PathLike
from npusim.files.profiles import Profile, ProfiledLaunch, read_profile
from npusim.runtime import Device, Result
from npusim.runtime.trust import Trust, likely_range
from npusim.studies.context import INFERRED_DOUBT, Context, contexts
from npusim.studies.off_aicpu import way_round
from npusim.studies.predicting import Prediction, Predictor, Track
from npusim.studies.profiled import Case, by_case, chip_notes, durations, nothing_usable, refusal_reason

# A launch is slow if it took this many times, and this much more than, the slowest state of L2 explains.
SLOW_RATIO, SLOW_MARGIN_US = 1.5, 1.0


@dataclass(frozen=True)
class Replayed:
    """The launches of one case."""

    case: Case
    launches: list[ProfiledLaunch]
    prediction: Prediction
    predictor: Predictor
    doubt: float  # about the state of L2, from 0 to 1

    @property
    def time_us(self) -> float:
        return self.prediction.time_us

    @property
    def trust(self) -> Trust:
        return self.prediction.nearest.trust

    @property
    def is_on_aicpu(self) -> bool:
        return self.prediction.nearest.engine == "aicpu"

    @cached_property
    def result(self) -> Result:
        """The simulation of this very case."""
        return self.case.simulate(self.predictor.chip) if self.prediction.is_interpolated else self.prediction.nearest

    @property
    def measured_us(self) -> float | None:
        times = durations(self.launches)
        return median(times) if times else None

    @property
    def total_us(self) -> float:
        """As measured, or else as predicted."""
        return sum(durations(self.launches)) or self.time_us * len(self.launches)

    def time_with(self, cache: str) -> float:
        prediction = self.predictor.predict(self.case._replace(cache=cache))
        return prediction.time_us if prediction else self.time_us

    @property
    def range_us(self) -> tuple[float, float]:
        return likely_range(
            self.time_us, self.trust.margin, self.time_with("warm"), self.time_with("dirty"), self.doubt
        )

    def slower_than(self, time_us: float) -> list[ProfiledLaunch]:
        limit = max(SLOW_RATIO * time_us, time_us + SLOW_MARGIN_US)
        return [launch for launch in self.launches if (launch.duration_us or 0) > limit]

    @cached_property
    def slow(self) -> list[ProfiledLaunch]:
        """The launches that neither the prediction nor cold caches explain."""
        if self.is_on_aicpu or not self.case.elements or not self.slower_than(self.time_us):
            return []
        worst = self.predictor.predict(self.case.at_worst())
        return self.slower_than(max(self.time_us, worst.time_us if worst else 0.0))

    @cached_property
    def way_round(self) -> Case | None:
        """For a cast on the AI CPU, the nearest pair that stays off it."""
        return way_round(self.case, self.predictor.chip) if self.is_on_aicpu else None

    @property
    def way_round_us(self) -> float | None:
        way = self.way_round
        return way and (0.0 if way.src is way.dst else way.simulate(self.predictor.chip).time_us)

    def rows(self) -> list[dict[str, Any]]:
        case, nearest, slow = self.case, self.prediction.nearest, {launch.line for launch in self.slow}
        common = {"src": case.src.name, "dst": case.dst.name, "elements": case.elements}
        common |= {"scale": case.quantiser and case.quantiser.scale}
        common |= {"cores": nearest.cores, "engine": nearest.engine, "time_us": self.time_us}
        common |= dict(zip(("low_us", "high_us"), self.range_us, strict=True))
        common |= {"warm_us": self.time_with("warm"), "dirty_us": self.time_with("dirty"), "basis": self.trust.basis}
        common |= {"cache": case.cache, "icache": case.icache, "interpolated": self.prediction.is_interpolated}
        return [
            {"line": launch.line, "name": launch.name, "shape": list(launch.shape), **common}
            | {"measured_us": launch.duration_us, "slow": launch.line in slow}
            for launch in self.launches
        ]

    def fallback(self) -> dict[str, Any]:
        way = self.way_round and {"src": self.way_round.src.name, "dst": self.way_round.dst.name}
        pair = {"src": self.case.src.name, "dst": self.case.dst.name, "elements": self.case.elements}
        times = {"launches": len(self.launches), "measured_us": self.measured_us}
        return pair | times | {"instead": way and way | {"time_us": self.way_round_us}}


def prepare_ranges(cases: Sequence[Replayed], track: Track = iter) -> None:
    """Each case's range takes its times with a warm and with a dirty L2, which are quicker to predict together."""
    if cases:
        extremes = (each.case._replace(cache=state) for each in cases for state in ("warm", "dirty"))
        cases[0].predictor.prepare(extremes, track)


class WhatIf(NamedTuple):
    """The same launches on another chip, by line. Those that it cannot run are left out."""

    chip: Chip
    predictions: dict[int, Prediction]

    @property
    def time_us(self) -> float | None:
        return sum(each.time_us for each in self.predictions.values()) if self.predictions else None

    def time_of(self, line: int) -> float | None:
        return self.predictions[line].time_us if line in self.predictions else None


@dataclass(frozen=True)
class Replay:
    chip: Chip
    profile: Profile
    cases: list[Replayed]  # those that took longest in all come first
    contexts: dict[int, Context]  # by line
    skipped: Counter[str]  # rows that could not be used, by reason
    notes: list[str]
    what_ifs: list[WhatIf]

    @property
    def launches(self) -> int:
        return sum(len(each.launches) for each in self.cases)

    @property
    def measured_us(self) -> float | None:
        """None for a list of casts without durations."""
        if self.cases and self.cases[0].measured_us is None:
            return None
        return sum(each.total_us for each in self.cases)

    @property
    def time_us(self) -> float:
        return sum(each.time_us * len(each.launches) for each in self.cases)

    @property
    def what_if_us(self) -> float | None:
        """On the last of the other chips, without the launches that it cannot run."""
        return self.what_ifs[-1].time_us if self.what_ifs else None

    @cached_property
    def median_error(self) -> float | None:
        """Over the launches on the vector cores, as a fraction."""
        timed = (each for each in self.cases if not each.is_on_aicpu)
        errors = [abs(each.time_us / measured - 1) for each in timed for measured in durations(each.launches)]
        return median(errors) if errors else None

    @cached_property
    def slow(self) -> list[tuple[ProfiledLaunch, Replayed]]:
        """By the time that they lost."""
        if suspects := [each for each in self.cases if each.slower_than(each.time_us)]:
            suspects[0].predictor.prepare(each.case.at_worst() for each in suspects)
        found = [(launch, each) for each in suspects for launch in each.slow]
        return sorted(found, key=lambda pair: pair[1].time_us - (pair[0].duration_us or 0))

    @property
    def fallbacks(self) -> list[Replayed]:
        return [each for each in self.cases if each.is_on_aicpu]

    def to_dict(self, track: Track = iter) -> dict[str, Any]:
        prepare_ranges(self.cases, track)
        rows = sorted((row for each in self.cases for row in each.rows()), key=lambda row: row["line"])
        for row in rows:
            line = row["line"]
            row |= {"operator": self.profile.kernels[line].operator, "cache_reason": self.contexts[line].reason}
            row["what_ifs_us"] = [each.time_of(line) for each in self.what_ifs]
            row["what_if_us"] = row["what_ifs_us"][-1] if self.what_ifs else None
        what_ifs = [
            {"chip": each.chip.name, "time_us": each.time_us, "unsupported": self.launches - len(each.predictions)}
            for each in self.what_ifs
        ]
        return {
            "chip": self.chip.name,
            **{name: getattr(self, name) for name in ("launches", "measured_us", "time_us", "median_error", "notes")},
            **{name: sum(row[name] for row in rows) for name in ("low_us", "high_us")},
            "what_if": what_ifs[-1] if what_ifs else None,
            "what_ifs": what_ifs,
            "skipped": dict(self.skipped),
            "aicpu": [each.fallback() for each in self.fallbacks],
            "rows": rows,
        }


def replay(
    path: PathLike,
    *,
    chip: ChipSpec = DEFAULT_CHIP,
    what_if: ChipSpec | Sequence[ChipSpec] | None = None,
    cache: str = "auto",
    track: Track = iter,
) -> Replay:
    """Simulate a profile's casts and quantisers at their recorded core counts, beside their measured times.

    `path` is the profiler's folder, a CSV table of launches, or its database. The state of each launch's caches is
    inferred from the kernels before it, unless `cache` names that of L2. `what_if` is one chip or several on which to
    run them too, as their own operators would.
    """
    device = Device(chip, cache=cache)
    chip, cache = device.chip, device.l2.state
    others = [what_if] if isinstance(what_if, str) or not isinstance(what_if, Sequence) else what_if
    other_chips = [load_chip(each) for each in others if each is not None]
    profile = read_profile(path)
    found, predictor = contexts(profile, chip, cache), Predictor(chip)
    grouped = by_case(profile, found)
    predictor.prepare(grouped, track)
    cases, skipped = [], profile.skipped.copy()
    for case, launches in grouped.items():
        if prediction := predictor.predict(case):
            cases.append(Replayed(case, launches, prediction, predictor, _doubt(chip, case, cache)))
        else:
            skipped[refusal_reason(predictor.refusals[case], case, chip)] += len(launches)
    if skipped and not cases:
        raise nothing_usable(profile, skipped)
    cases.sort(key=lambda each: -each.total_us)
    what_ifs = [_what_if(other, cases, contexts(profile, other, cache), track) for other in other_chips]
    return Replay(chip, profile, cases, found, skipped, chip_notes(profile, chip), what_ifs)


def _doubt(chip: Chip, case: Case, asked_for: str) -> float:
    """About the state of L2: none if the user named it, some if a rule tested on this chip gave it, or else all."""
    if asked_for != "auto":
        return 0.0
    return 1.0 if case.cache == "auto" or chip.assumes("reuse_window") else INFERRED_DOUBT


def _what_if(chip: Chip, cases: list[Replayed], found: dict[int, Context], track: Track) -> WhatIf:
    there = {
        launch.line: each.case._replace(cores=None, on_aicpu=None, cache=found[launch.line].cache)
        for each in cases
        for launch in each.launches
    }
    predictor = Predictor(chip)
    predictor.prepare(there.values(), track)
    return WhatIf(chip, {line: prediction for line, case in there.items() if (prediction := predictor.predict(case))})
