"""What npusim raises, and what it finds in programs."""

import difflib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import Any

ERROR_KINDS = (
    "unsupported",
    "race",
    "deadlock",
    "out-of-bounds",
    "misaligned",
    "overlap",
    "ub-overflow",
    "repeat-limit",
    "queue-misuse",
    "scale-unset",
)
WARNING_KINDS = (
    "uninitialised-read",
    "dropped-tail",
    "unpaired-flag",
    "redundant-write",
    "reinterpret-remainder",
    "inexact-range",
    "portability",
)


@dataclass(frozen=True, slots=True)
class Location:
    """A line of the user's script or trace."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Finding:
    """A fault in a program. `count` is how often it occurred, over all iterations and cores."""

    kind: str
    severity: str
    message: str
    locations: tuple[Location, ...] = ()
    count: int = 1
    core: int | None = None

    @classmethod
    def of(cls, kind: str, message: str, *locations: Location | None, core: int | None = None) -> "Finding":
        """A finding with its kind's usual severity."""
        severity = "error" if kind in ERROR_KINDS else "warning"
        return cls(kind, severity, message, tuple(filter(None, locations)), core=core)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"locations": [asdict(location) for location in self.locations]}

    @property
    def description(self) -> str:
        """The message, with the core and the count."""
        notes = [f"core {self.core}"] if self.core is not None else []
        if self.count > 1:
            notes.append(f"{self.count:,} times in all")
        return f"{self.message} ({'; '.join(notes)})" if notes else self.message

    def __str__(self) -> str:
        place = f"{self.locations[0]}: " if self.locations else ""
        return f"{place}{self.severity}[{self.kind}]: {self.description}"


class NpusimError(Exception):
    """The base of every error that npusim raises."""


class UsageError(NpusimError, ValueError):
    """An argument, name or setting that makes no sense."""


class FileError(NpusimError):
    """A file that cannot be read or written."""


class ProgramError(NpusimError):
    """A launch with at least one error-level finding."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


def refusal(kind: str, message: str, *locations: Location | None) -> ProgramError:
    """The error for one finding that stops a launch."""
    return ProgramError([Finding.of(kind, message, *locations)])


def name_in(enumeration: type[IntEnum], value: object) -> str:
    """What to call a value in a message, whether or not it is one of the members."""
    return next((member.name for member in enumeration if member == value), repr(value))


def unknown_name(what: str, name: object, choices: Iterable[str], advice: str = "") -> UsageError:
    """The error for a misspelt name: it offers the nearest valid one, then `advice` or, if it helps, all of them."""
    known = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).lower(), known, n=1, cutoff=0.4)
    message = f"Unknown {what} {str(name)!r}."
    if nearest:
        message += f" Did you mean {known[nearest[0]]!r}?"
    if advice:
        message += f" {advice}"
    elif not nearest or len(known) <= 10:
        message += f" Choose from: {', '.join(known.values())}."
    return UsageError(message)
