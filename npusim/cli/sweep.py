import signal
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from npusim.chips import DEFAULT_CHIP
from npusim.cli.artefacts import check_outputs, tell_written
from npusim.cli.options import (
    cast_options,
    chip_options,
    finding_options,
    json_option,
    pair_and_shape_options,
    pairs_option,
    scale_option,
    tuning_options,
)
from npusim.cli.output import INTERRUPTED, handling, progress_bar, show, show_json, tell
from npusim.cli.run_cpp import ProgramCommand, compiler_options, sources_and_arguments
from npusim.cpp import is_cpp
from npusim.errors import UsageError
from npusim.reports.plots import check_plot, write_plot
from npusim.reports.sweep import sweep_report, write_csv
from npusim.studies.sweep import Command, SweepFailed, SweepInterrupted, dask_executor, sweep
from npusim.studies.sweep.values import listed


def _axes(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    axes: dict[str, str] = {}
    for pair in pairs:
        name, equals, values = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            raise UsageError(f"--vary takes KEY=VALUES, such as tile=4K,8K,16K or cores=8..48:8, not {pair!r}.")
        if name in axes:
            raise UsageError(f"{name} is varied twice. Give all its values in one --vary, with commas between them.")
        axes[name] = values
    return axes


@click.command(cls=ProgramCommand, short_help="Time a cast or a program over ranges of settings.")
@click.argument("program", required=False)
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
@click.option(
    "--vary",
    multiple=True,
    callback=_axes,
    metavar="KEY=VALUES",
    help="A setting and the values to try. May be repeated.",
)
@pair_and_shape_options(required=False)
@pairs_option("--param", "parameters", metavar="NAME=VALUE", help="Set a trace's parameter, or a program's {NAME}.")
@compiler_options
@pairs_option("--input", "inputs", metavar="NAME=FILE", help="An operator project's input.")
@pairs_option("--attr", "attributes", metavar="NAME=VALUE", help="An operator project's attribute.")
@chip_options(default=None, without=f"the program's own, or {DEFAULT_CHIP}")
@cast_options
@scale_option
@tuning_options
@finding_options
@click.option("--csv", metavar="FILE", help="Write every row as CSV.")
@click.option("--plot", metavar="FILE", help="Draw the times, as .png, .svg or .pdf.")
@click.option(
    "--jobs",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Local processes.  [default: chosen by the amount of work]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@json_option
def command(csv: str | None, plot: str | None, scheduler: str | None, as_json: bool, **options: Any) -> None:
    """Time the cast operator, or a PROGRAM (a trace, a script or C++), at every combination of the axes.

    KEY is chip, shape, from, to, scale, round, api, saturate, cores, tile, buffers, cache, icache, a chip's
    parameter or a trace's. VALUES is a list, in which any item may be a range:

    \b
      --vary tile=stock,1K..16K:x2     the default, then 1K, 2K, 4K, 8K and 16K
      --vary cores=8..48:8             8, 16, 24 and so on
      --vary chip=atlas-a2,ascend-950  or chip=all
      --vary memory_gbs=1x,2x          multiples of the chip's own figure
      --vary tile=2K,8K -- {tile}      a program's own arguments, or -D TILE={tile}
    """
    for_cpp = {name: options.pop(name) for name in ("include", "define", "inputs", "attributes")}
    options |= _subject(options.pop("program"), options.pop("arguments"), for_cpp)
    _check_outputs(options, csv, plot)
    if scheduler and options["jobs"]:
        raise UsageError("--jobs counts local processes, and --scheduler runs elsewhere. Drop one.")
    stop = None
    # `timeout` and batch schedulers end a job with SIGTERM, which should keep the rows as Ctrl-C does.
    term_as_interrupt = handling([signal.SIGTERM], signal.default_int_handler)
    try:
        with term_as_interrupt, dask_executor(scheduler) if scheduler else nullcontext() as executor:  # noqa: SIM117
            with progress_bar() as bar:
                task = bar.add_task("Sweeping", total=None)
                options["progress"] = lambda done, total: bar.update(task, completed=done, total=total)
                found = sweep(executor=executor, **options)
    except (SweepInterrupted, SweepFailed) as error:
        found, stop = error.sweep, error
    if not found.rows:  # an earlier sweep's files are worth more than empty ones
        csv = plot = None
    if csv:
        write_csv(found, csv)
    if plot:
        write_plot(found, plot)
    if as_json:
        show_json(found.to_dict())
    else:
        show(sweep_report(found))
    tell_written(csv, plot)
    if stop:
        tell(f"{stop} The finished rows were kept.")
        raise click.exceptions.Exit(INTERRUPTED if isinstance(stop, SweepInterrupted) else 2)
    if not found.timed:
        raise click.exceptions.Exit(1)


def _subject(path: str | None, arguments: tuple[str, ...], for_cpp: dict[str, Any]) -> dict[str, Any]:
    """What is swept, as the arguments of `sweep`."""
    if path and Path(path).suffix.lower() == ".py":
        return {"trace": None, "program": Command((path,), arguments, **for_cpp)}
    if path and is_cpp(path):
        sources, own = sources_and_arguments(path, arguments)
        return {"trace": None, "program": Command(tuple(sources), tuple(own), **for_cpp)}
    if any(for_cpp.values()):
        raise UsageError("-I, -D, --input and --attr are for C++. Name a source file or an operator project.")
    if arguments:
        raise UsageError(f"A trace takes no arguments such as {arguments[0]!r}. Use --param NAME=VALUE.")
    return {"trace": path, "program": None}


def _check_outputs(options: dict[str, Any], csv: str | None, plot: str | None) -> None:
    varied = (each for name, text in options["vary"].items() if name.lower() == "chip" for each in listed(name, text))
    program = options["program"]
    inputs = [*program.sources, *program.inputs.values()] if program else [options["trace"]]
    check_outputs([csv or None, plot or None], inputs, [options["chip"], *varied])
    if plot:
        check_plot(plot)
