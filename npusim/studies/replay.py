"""`replay`: each Cast launch of a profile, simulated beside what was measured."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

from npusim.chips import DEFAULT_CHIP, Chip, ChipSpec, load_chip, products, socs
from npusim.errors import FileError, NpusimError, ProgramError, UsageError
from npusim.files.disk import PathLike
from npusim.files.profiles import Launch, Profile, read_profile
from npusim.frontends.operator.launch import plan_cast, run_plan
from npusim.numerics import TYPES, DType
from npusim.runtime import Device, Result

# A launch is slow if it took this many times, and this much more than, the slowest state of L2 explains.
SLOW_RATIO, SLOW_MARGIN_US = 1.5, 1.0
_CLOCK_TOLERANCE = 0.01

Track = Callable[[Sequence[Any]], Iterable[Any]]  # wraps a list to show progress through it


class Case(NamedTuple):
    """All that a launch's time depends on, so that equal launches are simulated once."""

    src: DType
    dst: DType
    elements: int
    cores: int | None = None
    on_aicpu: bool | None = None

    def simulate(self, chip: Chip, cache: str = "auto") -> Result:
        """On the engine that the profile names, even where its release of the vendor's software routes otherwise."""
        plan = plan_cast(chip, self.src, self.dst)
        if self.on_aicpu:
            plan = plan._replace(engine="aicpu")
        elif self.on_aicpu is False and plan.engine == "aicpu":
            plan = plan_cast(chip, self.src, self.dst, api="vector")
        return run_plan(
            Device(chip, cache=cache), plan, (self.elements,), cores=self.cores and min(self.cores, chip.cores)
        )


@dataclass(frozen=True)
class Replayed:
    """The launches of one case."""

    case: Case
    launches: list[Launch]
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

    def is_slow(self, launch: Launch) -> bool:
        def exceeds(time_us: float) -> bool:
            return launch.duration_us > max(SLOW_RATIO * time_us, time_us + SLOW_MARGIN_US)

        return not self.result.rough and exceeds(self.result.time_us) and exceeds(self.result.trust.dirty_us)

    def rows(self) -> list[dict[str, Any]]:
        result = self.result
        common = {"src": self.case.src.name, "dst": self.case.dst.name, "elements": self.case.elements}
        common |= {"cores": result.cores, "engine": result.engine, "time_us": result.time_us}
        common |= {"basis": result.trust.basis, "what_if_us": self.what_if and self.what_if.time_us}
        return [
            {"line": launch.line, "name": launch.name, "shape": list(launch.shape), **common}
            | {"measured_us": launch.duration_us, "slow": self.is_slow(launch)}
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
    def slow(self) -> list[tuple[Launch, Replayed]]:
        """By the time that they lost."""
        found = [(launch, each) for each in self.cases for launch in each.launches if each.is_slow(launch)]
        return sorted(found, key=lambda pair: pair[1].result.time_us - pair[0].duration_us)

    @property
    def fallbacks(self) -> list[Replayed]:
        return [each for each in self.cases if each.result.engine == "aicpu"]

    def to_dict(self) -> dict[str, Any]:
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
            "rows": sorted((row for each in self.cases for row in each.rows()), key=lambda row: row["line"]),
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


def by_case(launches: Iterable[Launch]) -> dict[Case, list[Launch]]:
    cases = defaultdict(list)
    for launch in launches:
        cases[Case(launch.src, launch.dst, launch.elements, launch.cores, launch.on_aicpu)].append(launch)
    return cases


def refusal_reason(error: NpusimError, case: Case, chip: Chip) -> str:
    if isinstance(error, ProgramError):
        return f"{chip.name} cannot cast {case.src} to {case.dst}"
    return f"its tensors do not fit the memory of {chip.name}" if isinstance(error, UsageError) else str(error)


def nothing_usable(profile: Profile, skipped: Counter[str]) -> FileError:
    reasons = "; ".join(f"{count:,} because {reason}" for reason, count in skipped.most_common(3))
    return FileError(f"None of the {skipped.total():,} Cast rows of {profile.path} can be used: {reasons}.")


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
        related = old.kind == new.kind or (old.is_integer and new.is_integer)
        return not related, kernels[old], new.bits < old.bits, abs(new.bits - old.bits), old.kind != new.kind

    ways = [
        (distance(old, new), pair)
        for old, new, pair in changes
        if new is not old and (pair in on_cores or pair[0] is pair[1])
    ]
    return Case(*min(ways, key=lambda way: way[0])[1], case.elements) if ways and (src, dst) not in on_cores else None


def measured_clock(profile: Profile) -> float | None:
    clocks = [launch.clock_mhz for launch in profile.launches if launch.clock_mhz]
    return round(median(clocks)) if clocks else None


def most_cores(profile: Profile) -> int:
    return max((launch.cores or 0 for launch in profile.launches if not launch.on_aicpu), default=0)


def uses_every_core(profile: Profile) -> bool:
    """The operator does, on any chip, once a tensor has a million elements."""
    return any(launch.cores and not launch.on_aicpu and launch.elements >= 2**20 for launch in profile.launches)


def chip_notes(profile: Profile, chip: Chip) -> list[str]:
    """Signs that the profile was taken on another chip."""
    clock, cores = measured_clock(profile), most_cores(profile)
    uses_all = uses_every_core(profile)

    def matches(other: Chip) -> bool:
        same_clock = clock is None or abs(other.clock_mhz / clock - 1) <= _CLOCK_TOLERANCE
        return same_clock and (other.cores == cores if uses_all else other.cores >= cores)

    if matches(chip):
        return []
    seen = f"{'up to ' * (not uses_all)}{cores} cores" + (f" at {clock:g} MHz" if clock else "")
    notes = [f"The profile shows {seen}, but {chip.name} has {chip.cores} at {chip.clock_mhz:g} MHz."]
    if likely := [soc for product in products() for soc in socs(product) if matches(load_chip(soc))]:
        notes[0] += f" Name its chip with --chip; these match: {', '.join(likely[:5])}."
    if cores > chip.cores:
        notes.append(f"Launches on more cores were simulated on {chip.cores}.")
    return notes
