"""What npusim raises, and what it finds in programs."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

from npusim.wording import Language, worded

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
    "type-mismatch",
    "non-finite-cast",
)
_DIGITS = re.compile(r"(?<!int)(?<!float)(?<!\d)\d[\d,]*")  # but not those of a type's name


@dataclass(frozen=True, slots=True)
class Location:
    """A line of the user's script or trace, and the language that it is written in."""

    file: str
    line: int
    language: Language = field(default="python", compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def _language_of(locations: tuple[Location, ...]) -> Language:
    return locations[0].language if locations else "python"


class Rule(NamedTuple):
    """The check that found a fault, as the templates of what is wrong and of what to do about it."""

    problem: str
    advice: str


_NO_RULE = Rule("", "")


@dataclass(frozen=True)
class Finding:
    """A fault in a program."""

    kind: str
    """Such as `race` or `out-of-bounds`: the name that `allow` takes."""
    severity: str
    """`error` or `warning`."""
    message: str
    """What is wrong, and what to do about it."""
    locations: tuple[Location, ...] = ()
    """The lines of the program that it is about."""
    count: int = 1
    """How often it occurred, over all iterations and cores."""
    core: int | None = None
    """A core on which it occurred, if it names one."""
    facts: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The names and numbers that `message` states."""
    advice: str = field(default="", compare=False)
    """The fix that `message` ends with, in the language of the first location. It may be empty."""
    rule: Rule = field(default=_NO_RULE, compare=False, repr=False)

    @classmethod
    def of(
        cls,
        kind: str,
        problem: str,
        /,
        *locations: Location | None,
        advice: str = "",
        core: int | None = None,
        **facts: Any,
    ) -> "Finding":
        """A finding with its kind's usual severity.

        With advice or facts, both texts are templates for `wording.worded`. Without, the problem is plain text.
        """
        places = tuple(filter(None, locations))
        language = _language_of(places)
        message = worded(problem, facts, language) if advice or facts else problem
        if fix := worded(advice, facts, language):
            message = f"{message} {fix}"
        severity = "error" if kind in ERROR_KINDS else "warning"
        return cls(kind, severity, message, places, 1, core, facts, fix, Rule(problem, advice))

    def at(self, *locations: Location | None, core: int | None = None) -> "Finding":
        """The same fault at these lines, worded for their language."""
        return Finding.of(self.kind, self.rule.problem, *locations, advice=self.rule.advice, core=core, **self.facts)

    def counted(self, count: int) -> "Finding":
        """The same fault, so many times in all. A message that has the fact `total` states that."""
        if "total" not in self.facts:
            return replace(self, count=count)
        reworded = replace(self, facts={**self.facts, "total": count}).at(*self.locations, core=self.core)
        return replace(reworded, severity=self.severity, count=count)

    @property
    def problem(self) -> str:
        """The message without its advice."""
        if not self.advice:
            return self.message
        return worded(self.rule.problem, self.facts, _language_of(self.locations))

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for recurrences of one fault: these differ only in numbers, such as that of a queue's buffer."""
        names = tuple(_DIGITS.sub("", str(fact)) for fact in self.facts.values() if not isinstance(fact, Integral))
        return self.kind, self.locations, self.rule, names

    def to_dict(self) -> dict[str, Any]:
        facts = {name: int(fact) if isinstance(fact, Integral) else str(fact) for name, fact in self.facts.items()}
        return {
            "kind": self.kind,
            "severity": self.severity,
            "message": self.message,
            "locations": [{"file": location.file, "line": location.line} for location in self.locations],
            "count": self.count,
            "core": self.core,
            "facts": facts,
            "advice": self.advice,
        }

    @property
    def description(self) -> str:
        """The message, with the core and the count."""
        notes = [f"core {self.core}"] if self.core is not None else []
        if self.count > 1 and "total" not in self.facts:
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
    """A launch that failed. Its `findings` hold at least one error."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


def refusal(kind: str, problem: str, /, *locations: Location | None, **details: Any) -> ProgramError:
    """The error for one finding that stops a launch. The arguments are those of `Finding.of`."""
    return ProgramError([Finding.of(kind, problem, *locations, **details)])


def in_tensor(name: str, finding: Finding) -> Finding:
    """The finding of one tensor among many."""
    return replace(finding, message=f"In {name!r}: {finding.message}")


def name_in(enumeration: type[IntEnum], value: object) -> str:
    """What to call a value in a message, whether or not it is one of the members."""
    return next((member.name for member in enumeration if member == value), repr(value))


def _edits(typed: str, meant: str) -> int:
    """How many letters were added, dropped, changed or swapped with a neighbour."""
    costs = {(i, -1): i + 1 for i in range(-1, len(typed))} | {(-1, j): j + 1 for j in range(len(meant))}
    for i, j in product(range(len(typed)), range(len(meant))):
        costs[i, j] = min(costs[i - 1, j] + 1, costs[i, j - 1] + 1, costs[i - 1, j - 1] + (typed[i] != meant[j]))
        if i and j and typed[i - 1 : i + 1] == meant[j - 1 : j + 1][::-1]:
            costs[i, j] = min(costs[i, j], costs[i - 2, j - 2] + 1)
    return costs[len(typed) - 1, len(meant) - 1]


def _is_slip(typed: str, meant: str) -> bool:
    """Other digits or a further suffix soon name something else, as int128 and float8_e4m3fnuz do."""
    has_other_digits = bool(Counter(filter(str.isdigit, typed)) - Counter(meant))
    most = 1 if len(typed) < 6 or has_other_digits or typed.startswith(meant) else 2
    return abs(len(typed) - len(meant)) <= most and _edits(typed, meant) <= most


def likely_meant(name: object, choices: Iterable[str]) -> str | None:
    """The choice of which this is a likely typing mistake, or the only one that it is the first or last words of."""
    typed = re.sub(r"[\s-]", "_", str(name).lower())
    known = {choice.lower().replace("-", "_"): choice for choice in choices}
    if slips := [each for each in known if _is_slip(typed, each)]:
        return known[min(slips, key=lambda each: _edits(typed, each))]
    longer = [each for each in known if each.startswith(f"{typed}_") or each.endswith(f"_{typed}")]
    return known[longer[0]] if len(longer) == 1 else None


def unknown_name(what: str, name: object, choices: Iterable[str], advice: str = "") -> UsageError:
    """The error for a misspelt name: it offers the one likely meant, then `advice` or, if it helps, all of them."""
    known = list(dict.fromkeys(choices))
    nearest = likely_meant(name, known)
    message = f"Unknown {what} {str(name)!r}."
    if nearest:
        message += f" Did you mean {nearest!r}?"
    if advice:
        message += f" {advice}"
    elif not nearest or len(known) <= 10:
        message += f" Choose from: {', '.join(known)}."
    return UsageError(message)
