"""Ties findings to the user's own call."""

import sys
import warnings
from collections.abc import Iterable

from npusim.errors import Location
from npusim.runtime import Result, active_device


def caller() -> Location:
    """The line that called the function which asks."""
    frame = sys._getframe(2)
    return Location(frame.f_code.co_filename, frame.f_lineno)


def warn_unless_recorded(results: Iterable[Result], where: Location) -> None:
    """Outside a `with npusim.device`, nobody would see the findings, so they become Python warnings."""
    if active_device() is None:
        for finding in (finding for result in results for finding in result.findings):
            warnings.warn_explicit(f"[{finding.kind}] {finding.description}", UserWarning, where.file, where.line)
