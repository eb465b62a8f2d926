"""The part of `npusim run` that is for C++ programs and operator projects."""

import math
import os
from contextlib import ExitStack
from typing import Any

import click

from npusim.cli.artefacts import tell_written
from npusim.cli.options import pairs_option, together
from npusim.cpp import is_cpp, run_cpp
from npusim.errors import ProgramError, UsageError
from npusim.files import Entry, parse_shape, read_tensor, write_tensors
from npusim.files.entries import TYPE_OPTION
from npusim.numerics import TypedArray
from npusim.reports.launches import merged_findings
from npusim.runtime import Result
from npusim.runtime.host import listening

FOR_PROJECTS = {"attributes": "--attr", "types": "--type", "shapes": "--shape", "operator": "--operator"}
FOR_CPP = {"include": "-I", "define": "-D", **FOR_PROJECTS}
_AFTER_DASHES = "npusim.after_dashes"


class ProgramCommand(click.Command):
    """Remembers how many words follow `--`, since those before it are more source files."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_AFTER_DASHES] = len(args) - args.index("--") - 1 if "--" in args else 0
        return super().parse_args(ctx, args)


def sources_and_arguments(program: str, words: tuple[str, ...]) -> tuple[list[str], list[str]]:
    split = max(len(words) - click.get_current_context().meta[_AFTER_DASHES], 0)
    return [program, *words[:split]], list(words[split:])


def _macros(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    return {name: value if equals else "1" for name, equals, value in (pair.partition("=") for pair in pairs)}


compiler_options = together(
    click.option("-I", "include", multiple=True, metavar="DIR", help="Look for C++ headers here. May be repeated."),
    click.option(
        "-D", "define", multiple=True, metavar="NAME=VALUE", callback=_macros, help="Define a macro. May be repeated."
    ),
)
project_options = together(
    pairs_option("--attr", "attributes", metavar="NAME=VALUE", help="An operator's attribute; a list is 1,2,3."),
    pairs_option("--type", "types", metavar="NAME=TYPE", help="The type of an operator's output, or of a raw input."),
    pairs_option("--shape", "shapes", metavar="NAME=SHAPE", help="The shape of such a tensor, such as 4x8."),
    click.option("--operator", metavar="NAME", help="Which operator, in a project that has several."),
)


def files_named(program: str, words: tuple[str, ...], options: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Those that a run reads, and those that it writes."""
    inputs, outputs = list(options["inputs"].values()), list(options["outputs"].values())
    if not is_cpp(program):
        return [program, *inputs], outputs
    read, written = ([file for text in side for file in _listed(text)] for side in (inputs, outputs))
    return [*sources_and_arguments(program, words)[0], *read], written


def run_cpp_program(program: str, words: tuple[str, ...], options: dict[str, Any]) -> tuple[list[Result], int]:
    """Its launches and its exit status."""
    sources, arguments = sources_and_arguments(program, words)
    for name, flag in {"parameters": "--param", "seed": "--seed", "timing_only": "--timing-only"}.items():
        if options[name]:
            raise UsageError(f"{flag} is for traces, not for C++.")
    for source in sources:
        if not is_cpp(source):
            raise UsageError(f"{source} is no C++ source file or folder. Put the program's own arguments after --.")
    settings = {name: options[name] for name in ("include", "define", "chip", "overrides", "allow", "strict")}
    settings |= {name: options[name] for name in ("cache", "icache") if options[name]}
    if all(map(os.path.isdir, sources)):
        if arguments or len(sources) > 1:
            raise UsageError("An operator project runs by itself, and takes --input, --output and --attr.")
        return _run_project(sources[0], options, settings), 0
    for name, flag in {"inputs": "--input", "outputs": "--output", **FOR_PROJECTS}.items():
        if options[name]:
            raise UsageError(f"{flag} is not for a program with its own main. Pass it arguments after --.")
    finished: list[Result] = []
    try:
        with listening(finished.append):
            return run_cpp(sources, arguments, **settings)
    except ProgramError as error:
        raise ProgramError([*error.findings, *merged_findings(finished)]) from None


def _listed(text: str) -> list[str]:
    """A list of tensors has commas between its files."""
    return [text] if os.path.exists(text) else text.split(",")


def _read(name: str, file: str, dtype: str | None, shape: str | None) -> TypedArray:
    token = TYPE_OPTION.set("--type")
    try:
        tensor = read_tensor(file, dtype)
    except UsageError as error:
        raise UsageError(f"{error} For this input, the option is written --type {name}=TYPE.") from None
    finally:
        TYPE_OPTION.reset(token)
    if shape is None:
        return tensor
    sizes = parse_shape(shape)
    if math.prod(sizes) != math.prod(tensor.shape):
        raise UsageError(f"{file} has {math.prod(tensor.shape):,} elements, which do not make the shape {shape}.")
    return TypedArray.from_codes(tensor.flat_codes(), tensor.dtype, sizes)


def _run_project(folder: str, options: dict[str, Any], settings: dict[str, Any]) -> list[Result]:
    from npusim.cpp.project.running import run_project

    types, shapes = dict(options["types"]), dict(options["shapes"])
    outputs = {name: _listed(text) for name, text in options["outputs"].items()}
    inputs = {}
    for name, text in options["inputs"].items():
        stated = types.pop(name, None), shapes.pop(name, None)
        inputs[name] = [_read(name, path, *stated) for path in _listed(text)]
    chosen = {"types": types, "shapes": shapes, "wanted": outputs, "operator": options["operator"]}
    chosen["lengths"] = {name: len(paths) for name, paths in outputs.items()}
    run = run_project(folder, inputs, options["attributes"], **chosen, **settings)
    with ExitStack() as files:  # each appears only once all are written
        for name, paths in outputs.items():
            if len(paths) != len(run.outputs[name]):
                raise UsageError(f"The output {name} has {len(run.outputs[name])} tensors. Name a file for each.")
            for path, tensor in zip(paths, run.outputs[name], strict=True):
                files.enter_context(write_tensors(path, [Entry(name, tensor.dtype, tensor.shape)]))(name, tensor)
    tell_written(*(path for paths in outputs.values() for path in paths))
    return run.results
