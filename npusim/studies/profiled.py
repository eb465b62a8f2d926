"""What `replay` and `calibrate` both take from a profile: its distinct cases, and the chip that it shows."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import median
from typing import NamedTuple

from npusim.chips import Chip, load_chip, products, socs
from npusim.errors import FileError, NpusimError, ProgramError, UsageError
from npusim.files.profiles import Profile, ProfiledLaunch
from npusim.numerics import DType
from npusim.operators.launch import plan_cast, run_plan
from npusim.runtime import Device, Result

_CLOCK_TOLERANCE = 0.01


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


def by_case(launches: Iterable[ProfiledLaunch]) -> dict[Case, list[ProfiledLaunch]]:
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
    seen = f"{cores} cores" if uses_all else f"up to {cores} cores"
    if clock:
        seen += f" at {clock:g} MHz"
    notes = [f"The profile shows {seen}, but {chip.name} has {chip.cores} at {chip.clock_mhz:g} MHz."]
    if likely := [soc for product in products() for soc in socs(product) if matches(load_chip(soc))]:
        notes[0] += f" Name its chip with --chip; these match: {', '.join(likely[:5])}."
    if cores > chip.cores:
        notes.append(f"Launches on more cores were simulated on {chip.cores}.")
    return notes
