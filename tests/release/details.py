"""What a program can rely on beyond names, as lines of text: signatures, members, choices and JSON keys."""

import enum
import importlib
import inspect
import json
from pathlib import Path

import numpy as np
from click.testing import CliRunner

import npusim
from npusim.cli import main

ROOT = Path(__file__).parents[2]
PACKAGES = """npusim npusim.files npusim.frontends.aclnn npusim.frontends.asc npusim.frontends.asc2
    npusim.frontends.directml npusim.studies.sweep"""
DEEP_PATHS = """npusim.frontends.scripts.vendor_imports npusim.reports.html.write_html
    npusim.reports.pipeline.pipeline_chart npusim.reports.timeline.write_timeline npusim.studies.explain.explain
    npusim.studies.explain_value.explain_value"""
PROFILE = """Name,Type,Accelerator Core,Duration(us),Block Dim,Input Shapes,Input Data Types,Output Data Types
a,Cast,AI_VECTOR_CORE,1.9,1,"128",FLOAT,FLOAT16
b,Cast,AI_VECTOR_CORE,2.0,1,"1024",FLOAT,FLOAT16
c,Cast,AI_VECTOR_CORE,2.4,4,"4096",FLOAT,FLOAT16
"""
PAIR = "--from float32 --to float16 --shape 4096"
COMMANDS = f"""cast x.npy --to int8
    cast model.npz --to float16
    estimate {PAIR}
    run {{root}}/traces/single_buffer.trace
    run {{root}}/traces/broken/dropped_tail.trace
    run {{root}}/traces/broken/missing_flag.trace
    check float32 int8 --chip a2
    check float32 int8
    chips
    chips a2
    explain x.npy y.npy --chip a2
    explain --value 200.75 --to int8 --chip a2
    sweep {PAIR} --vary cores=1,2
    tune {PAIR}
    replay profile.csv --what-if 950
    calibrate profile.csv --output card.toml"""


def offered():
    for path in PACKAGES.split():
        module = importlib.import_module(path)
        yield from ((f"{path}.{name}", getattr(module, name)) for name in module.__all__)
    for path in DEEP_PATHS.split():
        module, _, name = path.rpartition(".")
        yield path, getattr(importlib.import_module(module), name)


def signature_lines(path, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if "VAR" in each.kind.name:
            continue
        yield f"{path}({each.name})"
        if "POSITIONAL" in each.kind.name:
            yield f"{path}({each.name}) is argument {place}"
        if isinstance(each.default, int | float | str | enum.Enum | None):
            yield f"{path}({each.name}={each.default!r})"


def python_lines():
    for path, value in offered():
        if inspect.isfunction(value):
            yield from signature_lines(path, value)
        elif isinstance(value, enum.EnumType):
            yield from (f"{path}.{name} = {member.value!r}" for name, member in value.__members__.items())
        elif inspect.isclass(value) and ".frontends." in path:
            for name, method in inspect.getmembers(value, inspect.isfunction):
                if name == "__init__" or not name.startswith("_"):
                    yield from signature_lines(f"{path}.{name}", method)
        elif isinstance(value, int):
            yield f"{path} = {value}"


def member_lines():
    """The attributes of what the functions return. It needs the files of `write_inputs`."""
    x, y = np.load("x.npy"), np.load("y.npy")
    result = npusim.cast(x, "int8")
    run = npusim.run_trace(ROOT / "traces/broken/dropped_tail.trace")
    finding = run.results[0].findings[0]
    returned = {
        "Result": result,
        "Result.trust": result.trust,
        "Result.statistics": result.statistics,
        "Chip": result.chip,
        "Finding": finding,
        "Location": finding.locations[0],
        "run_trace()": run,
        "check()": npusim.check("float32", "int8", chip="a2"),
        "explain()": npusim.explain(x, y, chip="a2"),
        "tune()": npusim.tune("float32", "float16", 4096),
        "sweep()": npusim.sweep("float32", "float16", 4096, vary={"cores": [1]}),
        "replay()": npusim.replay("profile.csv"),
    }
    with npusim.device("a2") as returned["device()"]:
        for label, value in returned.items():
            yield from (f"{label}.{name}" for name in dir(value) if not name.startswith("_"))


def option_lines():
    for command in main.list_commands(None):
        for parameter in main.get_command(None, command).params:
            for option in (*parameter.opts, *parameter.secondary_opts):
                if option.startswith("-"):
                    yield f"npusim {command} {option} {'is a flag' if parameter.is_flag else 'takes a value'}"
                    yield from (f"npusim {command} {option} {word}" for word in getattr(parameter.type, "choices", ()))


def key_paths(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from key_paths(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(inner, f"{path}[]")


def json_lines():
    for command in map(str.strip, COMMANDS.splitlines()):
        words = [word.replace("{root}", str(ROOT)) for word in command.split()]
        printed = CliRunner().invoke(main, [*words, "--json"], catch_exceptions=False).stdout
        yield from (f"{command}: {path}" for path in key_paths(json.loads(printed)))


def write_inputs():
    """Into the current folder."""
    x = np.float32([1.5, 200.75, -300, 3])
    np.save("x.npy", x)
    np.save("y.npy", np.int8([1, 127, -128, 3]))
    np.savez("model.npz", weight=x, bias=x[:2])
    Path("profile.csv").write_text(PROFILE)


PARTS = {"python": python_lines, "members": member_lines, "options": option_lines, "json": json_lines}
