"""Collects a launch's findings: one for each fault, however often it recurs."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from npusim.errors import ERROR_KINDS, WARNING_KINDS, Finding, ProgramError, unknown_name

_STEPS_PAST_AN_ERROR = 200_000  # a kernel that branches on a spoilt value might never end


class Ledger:
    """`allow` turns errors of these kinds into warnings; `strict` turns all other warnings into errors."""

    def __init__(self, allow: Iterable[str] = (), strict: bool = False) -> None:
        self.allow = frozenset([allow] if isinstance(allow, str) else allow)
        for kind in self.allow.difference(ERROR_KINDS, WARNING_KINDS):
            raise unknown_name("kind of finding", kind, ERROR_KINDS + WARNING_KINDS)
        self.strict = strict
        self.advise: Callable[[Finding], Finding] = lambda finding: finding  # adds what only a higher layer knows
        self.failed = False  # by an error in its own right, not by a warning under `strict`
        self._steps_left = _STEPS_PAST_AN_ERROR
        self._first: dict[object, Finding] = {}
        self._counts: dict[object, int] = {}

    def note(self, finding: Finding, *, fatal: bool = False) -> bool:
        """Record a finding, and say whether it is an error. `allow` does not reach a fatal one."""
        allowed = finding.kind in self.allow and not fatal
        is_error = not allowed and (finding.severity == "error" or self.strict)
        self.failed |= is_error and finding.severity == "error"
        key = finding.identity
        if key not in self._first:
            self._first[key] = replace(self.advise(finding), severity="error" if is_error else "warning")
        self._counts[key] = self._counts.get(key, 0) + finding.count
        return is_error

    def report(self, finding: Finding, *, fatal: bool = False) -> None:
        """Record a finding, and stop the launch here if it is an error."""
        if self.note(finding, fatal=fatal) and finding.severity == "error":
            raise ProgramError(self.findings)

    def go_on(self) -> None:
        """Called before each instruction. Stops a failed launch that has gone on for long enough."""
        if self.failed:
            self._steps_left -= 1
        if self._steps_left < 0:
            self.raise_errors()

    def raise_errors(self) -> None:
        if any(finding.severity == "error" for finding in self._first.values()):
            raise ProgramError(self.findings)

    @property
    def findings(self) -> list[Finding]:
        """Errors first."""
        counted = [finding.counted(self._counts[key]) for key, finding in self._first.items()]
        return sorted(counted, key=lambda finding: finding.severity != "error")
