"""Where commands print: answers on standard output, progress and messages on standard error."""

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click
from rich.console import Console, RenderableType

from npusim.errors import NpusimError, ProgramError
from npusim.reports.findings import findings_report

if TYPE_CHECKING:
    from rich.progress import Progress

SCHEMA = 1
WANTS_JSON = "npusim.json"  # a key of the click context's `meta`


def _console(stderr: bool = False) -> Console:
    # No markup or emoji codes, so that users' names stay text.
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 2000  # unwrapped, so that a log can be searched
    return console


def show(*parts: RenderableType, stderr: bool = False) -> None:
    console = _console(stderr)
    with console.capture() as capture:
        for part in parts:
            console.print(part)
    for line in capture.get().splitlines():
        click.echo(line.rstrip(), err=stderr)


def tell(message: str) -> None:
    """A message that is no part of the answer."""
    click.echo(message, err=True)


def show_json(answer: Mapping[str, Any]) -> None:
    click.echo(json.dumps(_finite({"schema": SCHEMA, **answer}), indent=2))


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN, so they go as text."""
    if isinstance(value, Mapping):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def progress_bar() -> "Progress":
    """A context manager. It draws only on a terminal, and leaves nothing behind."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = _console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)


def report_error(error: NpusimError) -> None:
    findings = error.findings if isinstance(error, ProgramError) else []
    if findings:
        show(findings_report(findings), stderr=True)
    else:
        tell(f"Error: {error}")
    if click.get_current_context().meta.get(WANTS_JSON):
        show_json({"error": str(error), "findings": [finding.to_dict() for finding in findings]})
