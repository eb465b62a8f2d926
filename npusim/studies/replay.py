"""`replay`: each Cast launch of a profile, simulated beside what was measured."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

from npusim.chips import DEFAULT_CHIP, Chip, ChipSpec, load_chip
from npusim.errors import NpusimError
from npusim.files.disk import PathLike
from npusim.files.profiles import ProfiledLaunch, read_profile
from npusim.numerics import TYPES, DType
from npusim.runtime import Device, Result
from npusim.studies.profiled import Case, by_case, chip_notes, nothing_usable, refusal_reason

# A launch is slow if it took this many times, and this much more than, the slowest state of L2 explains.
SLOW_RATIO, SLOW_MARGIN_US = 1.5, 1.0

Track = Callable[[Sequence[Any]], Iterable[Any]]  # wraps a list to show progress through it


@dataclass(frozen=True)
class Replayed:
    """The launches of one case."""

    case: Case
    launches: list[ProfiledLaunch]
    result: Result
    what_if: Result | None = None  # on the other chip, if it has the pair
    way_round: Case | None = None  # for a cast on the AI CPU, the nearest pair that stays off it
    way_round_us: float | None = None

    @property
    def measured_us(self) -> float:
        return median(launch.duration_us for launch in self.launches)

    @property
    def total_us(self) -> float:
        return sum(launch.duration_us for launch in self.launches)

    @cached_property
    def slow(self) -> list[ProfiledLaunch]:
        """The launches that neither the prediction nor a dirty L2 explains."""

        def beyond(time_us: float, launches: list[ProfiledLaunch]) -> list[ProfiledLaunch]:
            limit = max(SLOW_RATIO * time_us, time_us + SLOW_MARGIN_US)
            return [launch for launch in launches if launch.duration_us > limit]

        if self.result.rough or not self.case.elements:
            return []
        suspects = beyond(self.result.time_us, self.launches)
        return suspects and beyond(self.result.trust.dirty_us, suspects)

    def rows(self) -> list[dict[str, Any]]:
        result, slow = self.result, {launch.line for launch in self.slow}
        common = {"src": self.case.src.name, "dst": self.case.dst.name, "elements": self.case.elements}
        common |= {"cores": result.cores, "engine": result.engine, "time_us": result.time_us}
        common |= {name: getattr(result.trust, name) for name in ("warm_us", "dirty_us", "basis")}
        common |= {"what_if_us": self.what_if and self.what_if.time_us}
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


@dataclass(frozen=True)
class Replay:
    chip: Chip
    cases: list[Replayed]  # those that took longest in all come first
    skipped: Counter[str]  # Cast rows that could not be used, by reason
    notes: list[str]
    what_if_chip: Chip | None = None

    @property
    def launches(self) -> int:
        return sum(len(each.launches) for each in self.cases)

    @property
    def measured_us(self) -> float:
        return sum(each.total_us for each in self.cases)

    @property
    def time_us(self) -> float:
        return sum(each.result.time_us * len(each.launches) for each in self.cases)

    @property
    def what_if_us(self) -> float | None:
        """Without the launches that the other chip cannot run."""
        times = [each.what_if.time_us * len(each.launches) for each in self.cases if each.what_if]
        return sum(times) if times else None

    @property
    def what_if_unsupported(self) -> list[Replayed]:
        return [each for each in self.cases if self.what_if_chip and not each.what_if]

    @cached_property
    def median_error(self) -> float | None:
        """Over the launches on the vector cores, as a fraction."""
        timed = [(each.result.time_us, each.launches) for each in self.cases if not each.result.rough]
        errors = [abs(time_us / launch.duration_us - 1) for time_us, launches in timed for launch in launches]
        return median(errors) if errors else None

    @cached_property
    def slow(self) -> list[tuple[ProfiledLaunch, Replayed]]:
        """By the time that they lost."""
        found = [(launch, each) for each in self.cases for launch in each.slow]
        return sorted(found, key=lambda pair: pair[1].result.time_us - pair[0].duration_us)

    @property
    def fallbacks(self) -> list[Replayed]:
        return [each for each in self.cases if each.result.engine == "aicpu"]

    def to_dict(self, track: Track = iter) -> dict[str, Any]:
        """Each case's range over L2's states takes two more simulations."""
        rows = [row for each in track(self.cases) for row in each.rows()]
        what_if = self.what_if_chip and {
            "chip": self.what_if_chip.name,
            "time_us": self.what_if_us,
            "unsupported": sum(len(each.launches) for each in self.what_if_unsupported),
        }
        return {
            "chip": self.chip.name,
            **{name: getattr(self, name) for name in ("launches", "measured_us", "time_us", "median_error", "notes")},
            "what_if": what_if,
            "skipped": dict(self.skipped),
            "aicpu": [each.fallback() for each in self.fallbacks],
            "rows": sorted(rows, key=lambda row: row["line"]),
        }


def replay(
    path: PathLike,
    *,
    chip: ChipSpec = DEFAULT_CHIP,
    what_if: ChipSpec | None = None,
    cache: str = "auto",
    track: Track = iter,
) -> Replay:
    """Simulate the profile's casts at their recorded core counts, and on `what_if` as its operator would run them."""
    chip, other = Device(chip, cache=cache).chip, None if what_if is None else load_chip(what_if)
    profile = read_profile(path)
    cases, skipped = [], profile.skipped.copy()
    for case, launches in track(list(by_case(profile.launches).items())):
        try:
            result = case.simulate(chip, cache)
        except NpusimError as error:
            skipped[refusal_reason(error, case, chip)] += len(launches)
            continue
        way = way_round(case, chip) if result.engine == "aicpu" else None
        way_us = way and (0.0 if way.src is way.dst else way.simulate(chip, cache).time_us)
        elsewhere = _elsewhere(case, other, cache) if other else None
        cases.append(Replayed(case, launches, result, elsewhere, way, way_us))
    if skipped and not cases:
        raise nothing_usable(profile, skipped)
    return Replay(chip, sorted(cases, key=lambda each: -each.total_us), skipped, chip_notes(profile, chip), other)


def _elsewhere(case: Case, chip: Chip, cache: str) -> Result | None:
    try:
        return Case(case.src, case.dst, case.elements).simulate(chip, cache)
    except NpusimError:
        return None


def way_round(case: Case, chip: Chip) -> Case | None:
    """The pair on the vector cores that is nearest: one type changes, if possible the one with fewer kernels."""
    on_cores = [pair for pair in chip.aclnn.chains if pair[0] is not pair[1]]
    kernels = Counter(dtype for pair in on_cores for dtype in pair)
    src, dst = case.src, case.dst
    changes = [(dst, new, (src, new)) for new in TYPES.values()] + [(src, new, (new, dst)) for new in TYPES.values()]

    def distance(old: DType, new: DType) -> tuple[int, ...]:
        related = old.is_integer == new.is_integer and "bool" not in (old.kind, new.kind)
        leaves_complex = old.kind == "complex" and new.kind != "complex"
        return not related, kernels[old], leaves_complex, not _holds(new, old), abs(new.bits - old.bits)

    ways = [
        (distance(old, new), pair)
        for old, new, pair in changes
        if new is not old and (pair in on_cores or pair[0] is pair[1])
    ]
    return Case(*min(ways, key=lambda way: way[0])[1], case.elements) if ways and (src, dst) not in on_cores else None


def _holds(new: DType, old: DType) -> bool:
    if old.is_integer and new.is_integer:
        return new.limits[0] <= old.limits[0] and old.limits[1] <= new.limits[1]
    return new.bits >= old.bits
