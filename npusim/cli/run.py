import gc
import shlex
import sys
from contextlib import ExitStack, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import click

from npusim.chips import DEFAULT_CHIP
from npusim.cli.artefacts import Artefacts, artefact_options, show_findings, tell_written
from npusim.cli.options import caches_options, chip_options, finding_options, json_option, pairs_option
from npusim.cli.output import show, show_json, tell
from npusim.cli.run_cpp import FOR_CPP, ProgramCommand, compiler_options, files_named, project_options, run_cpp_program
from npusim.cli.scripts import failure_status
from npusim.cpp import is_cpp
from npusim.errors import NpusimError, ProgramError, UsageError, unknown_name
from npusim.files import Entry, write_tensors
from npusim.reports.by_line import lines_report
from npusim.reports.launches import kernels_report, launches_dict, merged_findings
from npusim.runtime import Result
from npusim.studies.by_line import by_line as time_by_line

_FOR_TRACES = {
    "inputs": "--input",
    "outputs": "--output",
    "parameters": "--param",
    "seed": "--seed",
    "timing_only": "--timing-only",
}


@click.command(cls=ProgramCommand, short_help="Run kernels, and report their faults and cycles.")
@click.argument("program")
@click.argument("arguments", nargs=-1, metavar="[MORE.cpp]... [-- ARGS]")
@pairs_option("--input", "inputs", metavar="NAME=FILE", help="The data of a trace's or an operator's tensor.")
@pairs_option("--output", "outputs", metavar="NAME=FILE", help="Save such a tensor after the run.")
@pairs_option("--param", "parameters", metavar="NAME=VALUE", help="Set a trace's parameter.")
@click.option("--seed", type=int, default=0, metavar="N", help="Seeds the random data of inputs that are not given.")
@click.option("--timing-only", is_flag=True, help="Time a trace without moving data or checking bounds.")
@click.option("--by-line", is_flag=True, help="Show each source line's count, cycles and stalls, worst first.")
@compiler_options
@project_options
@chip_options(default=None, without=f"the program's own, or {DEFAULT_CHIP}")
@caches_options
@finding_options
@artefact_options
@json_option
def command(program: str, arguments: tuple[str, ...], as_json: bool, by_line: bool, **options: Any) -> None:
    """Run a trace, a Python or C++ program or an operator project, and report its faults and cycles.

    In a script, `import asc` and `import asc2` give npusim's own. C++ is built with $CXX, clang++ or g++. ARGS go to
    the program. An operator project is a folder with op_host and op_kernel: give it --input and --output, or name
    its test program beside it.
    """
    artefacts = Artefacts.take(options, *files_named(program, arguments, options))
    _collect_garbage_less_often()
    status = 0
    try:
        if is_cpp(program):
            with redirect_stdout(sys.stderr) if as_json else nullcontext():
                results, status = run_cpp_program(program, arguments, options)
        elif flag := next((flag for name, flag in FOR_CPP.items() if options.pop(name)), None):
            raise UsageError(f"{flag} is for C++ programs and operator projects, but {program} is neither.")
        elif Path(program).suffix.lower() == ".py":
            with redirect_stdout(sys.stderr) if as_json else nullcontext():
                results, status = _run_script(program, arguments, options)
        elif arguments:
            raise UsageError(f"A trace takes no arguments such as {arguments[0]!r}. Use --param NAME=VALUE.")
        else:
            results = _run_trace(program, **options)
    except ProgramError as error:
        Artefacts(None, None, artefacts.html).write([], findings=error.findings)  # only the page can show a failure
        raise
    if results:
        artefacts.write(results)
    elif not status:
        tell(f"{program} launched no kernel, so there is nothing to report.")
        if Path(program).suffix.lower() == ".py" and sys.modules.get("torch"):
            tell(f"To see the casts that its PyTorch code would launch, run: npusim audit {shlex.quote(program)}")
    lines = time_by_line(results) if by_line else []
    if as_json:
        listing = {"lines": [line.to_dict() for line in lines]} if by_line else {}
        failure = {"error": f"{program} failed, with status {status}."} if status else {}
        show_json(launches_dict(results, options["chip"] or DEFAULT_CHIP) | listing | failure)
    elif results:
        show(kernels_report(results))
        if by_line:
            show("", lines_report(lines))
        show_findings(results)
    click.get_current_context().exit(status)


def _collect_garbage_less_often() -> None:
    """A kernel makes millions of small objects that live to the end, and searching them for cycles finds none."""
    if not gc.get_freeze_count():
        gc.freeze()
        gc.set_threshold(50_000)


def _run_trace(path: str, outputs: dict[str, str], timing_only: bool, **options: Any) -> list[Result]:
    from npusim.frontends.trace import run_trace

    if timing_only and (outputs or options["inputs"]):
        raise UsageError("--timing-only moves no data. Drop it, or drop --input and --output.")
    run = run_trace(path, values=not timing_only, **options)
    with ExitStack() as files:  # each appears only once all are written
        for name, file in outputs.items():
            if name not in run.tensors:
                raise unknown_name("tensor", name, run.tensors)
            tensor = run.tensors[name]
            files.enter_context(write_tensors(file, [Entry(name, tensor.dtype, tensor.shape)]))(name, tensor)
    tell_written(*outputs.values())
    return run.results


def _run_script(path: str, arguments: tuple[str, ...], options: dict[str, Any]) -> tuple[list[Result], int]:
    """Its launches and its exit status. If it fails, their warnings may well say why."""
    from npusim.frontends.scripts import run_script
    from npusim.runtime.host import listening

    for name, flag in _FOR_TRACES.items():
        if options[name]:
            raise UsageError(f"{flag} is for traces. A script makes its own data; pass it arguments after --.")
    settings = {name: options[name] for name in ("chip", "overrides", "allow", "strict")}
    settings |= {name: options[name] for name in ("cache", "icache") if options[name]}
    finished: list[Result] = []
    try:
        with listening(finished.append):
            return run_script(path, list(arguments), **settings), 0
    except ProgramError as error:
        raise ProgramError([*error.findings, *merged_findings(finished)]) from None
    except NpusimError:
        raise
    except (Exception, SystemExit) as error:
        return finished, failure_status(error)
