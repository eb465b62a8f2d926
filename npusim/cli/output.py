"""Where commands print: answers on standard output, progress and messages on standard error."""

import json
import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any, TextIO

import click
import msgspec
from rich.console import Console, RenderableType

from npusim.errors import FileError, Finding, NpusimError, ProgramError
from npusim.reports.findings import findings_report
from npusim.reports.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

SCHEMA = 1
INTERRUPTED = 130  # the exit status after Ctrl-C, as in a shell
WANTS_JSON = "npusim.json"  # a key of the click context's `meta`


def _console(stderr: bool = False) -> Console:
    # No markup or emoji codes, so that users' names stay text.
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 2000  # unwrapped, so that a log can be searched
    return console


def show(*parts: RenderableType, stderr: bool = False) -> None:
    console = _console(stderr)
    with _printing(sys.stderr if stderr else sys.stdout):
        with console.capture() as capture:
            for part in parts:
                console.print(part)
        text = capture.get().encode(console.encoding, "backslashreplace").decode(console.encoding)
        for line in text.splitlines():
            click.echo(line.rstrip(), err=stderr)


@contextmanager
def _printing(stream: TextIO) -> Iterator[None]:
    """A reader that has seen enough, such as `head`, changes no exit status. A full disk is an error."""
    try:
        yield
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())  # or the flush at exit would fail again
        if not isinstance(error, BrokenPipeError):
            raise FileError(f"Cannot print the answer: {error.strerror or error}.") from None


def tell(message: str) -> None:
    """A message that is no part of the answer."""
    with _printing(sys.stderr):
        click.echo("\n".join(map(printable, message.split("\n"))), err=True)


def show_json(answer: Mapping[str, Any]) -> None:
    document = {"schema": SCHEMA, **answer}
    try:  # several times as fast, which counts for a profile's 100,000 rows
        text = msgspec.json.format(json.dumps(document, allow_nan=False), indent=2)
    except (ValueError, TypeError, msgspec.DecodeError):
        text = json.dumps(_finite(document), indent=2)
    with _printing(sys.stdout):
        click.echo(text)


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


@contextmanager
def handling(signals: Iterable[int], handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Does nothing outside the main thread, which alone gets signals."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in signals if in_main_thread}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def cleaning_up_if_killed() -> AbstractContextManager[None]:
    """`kill` or a closed terminal unwinds as Ctrl-C does, so that no half-written file or hidden cursor is left."""
    known = (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))
    fatal = [number for number in known if signal.getsignal(number) is signal.SIG_DFL]
    return handling(fatal, lambda number, frame: sys.exit(128 + number))


def report_error(error: NpusimError) -> None:
    findings = error.findings if isinstance(error, ProgramError) else []
    if findings:
        show(findings_report(findings), stderr=True)
    else:
        tell(f"Error: {error}")
    show_json_error(str(error), findings)


def show_json_error(message: str, findings: Iterable[Finding] = ()) -> None:
    """With --json, a command that fails still prints one object."""
    if click.get_current_context().meta.get(WANTS_JSON):
        show_json({"error": message, "findings": [finding.to_dict() for finding in findings]})
