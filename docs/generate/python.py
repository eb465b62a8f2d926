"""The public functions and classes, from their signatures and docstrings."""

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from functools import cached_property
from itertools import pairwise

import npusim
from benchmarks.markdown import table

_INTRODUCTION = """The public interface is what this manual documents: the names on this page, the
[asc](asc.md), [asc2](asc2.md), [aclnn](aclnn.md) and [directml](directml.md) modules of `npusim.frontends`, the
commands with their options and JSON keys, and the file formats. It keeps working in later releases, and so do
the import paths of the first release, such as `npusim.studies.explain_value`. Other names may change.

Every error is a `npusim.NpusimError`. Where a vendor's page names a built-in exception, it is that too."""
_INTERNAL = {"record", "start", "data", "convert", "scaled", "timing", "outlook", "is_operator", "identity", "counted"}
_OTHERS = {
    "npusim.files": "open_tensors read_tensor write_tensor",
    "npusim.numerics.statistics": "Statistics",
    "npusim.reports.html": "write_html",
    "npusim.reports.pipeline": "pipeline_chart",
    "npusim.reports.timeline": "write_timeline",
    "npusim.runtime": "Trust",
    "npusim.studies.explain": "explain_value",
    "npusim.studies.sweep": "Sweep SweepFailed SweepInterrupted dask_executor",
    "npusim.studies.tune": "Tuning",
}


def parts() -> Iterator[str]:
    yield from ("# Python API", _INTRODUCTION, "## Functions")
    named = {f"npusim.{name}": getattr(npusim, name) for name in npusim.__all__}
    for module, names in _OTHERS.items():
        named |= {f"{module}.{name}": getattr(importlib.import_module(module), name) for name in names.split()}
    classes = {name: each for name, each in named.items() if inspect.isclass(each)}
    for name, function in named.items():
        if name not in classes:
            yield from (f"### {name}", _call(name, function), inspect.getdoc(function))
    yield "## Classes"
    for name, kind in classes.items():
        yield f"### {name}"
        if name.rpartition(".")[2] != kind.__name__:
            yield from (_call(name, kind), f"Makes a `{kind.__name__}`.")
            continue
        yield inspect.getdoc(kind)
        if members := list(_members(kind)):
            yield table(("Member", "Meaning"), members)


def parameters(function: Callable[..., object]) -> str:
    """Without annotations, which name internal types, and without the addresses of default objects."""
    signature = inspect.signature(function)
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    text = str(signature.replace(parameters=plain, return_annotation=signature.empty))
    return re.sub(
        r"<([\w.]+): \d+>",
        r"\1",
        re.sub(r"<built-in function \w+>|<function \S+ at 0x\w+>|<[^<>]* at 0x\w+>", "...", text),
    )


def _call(name: str, function: Callable[..., object]) -> str:
    call = textwrap.fill(name + parameters(function), 100, subsequent_indent="    ", break_on_hyphens=False)
    return f"```text\n{call}\n```"


def _members(kind: type) -> Iterator[tuple[str, str]]:
    """Its fields, properties and methods that say what they are, and then its other attributes."""
    meanings = _field_docstrings(kind)
    yield from ((f"`{name}`", meaning) for name, meaning in meanings.items())
    shown = [field.name for field in fields(kind) if field.repr] if is_dataclass(kind) else []
    others = [name for name in shown if name not in meanings]
    for name, member in vars(kind).items() if kind is not npusim.Chip else ():
        is_property = isinstance(member, property | cached_property)
        if not _is_public(name) or not (is_property or inspect.isfunction(member)):
            continue
        if meaning := inspect.getdoc(member):
            yield f"`{name}`" if is_property else f"`{name}()`", " ".join(meaning.split("\n\n")[0].split())
        elif is_property:
            others.append(name)
    if names := [f"`{name}`" for name in others if _is_public(name)]:
        yield "Also", ", ".join(names)


def _field_docstrings(kind: type) -> dict[str, str]:
    """Python drops the string that follows a field, so it is read from the source."""
    (definition,) = ast.parse(inspect.getsource(kind)).body
    assert isinstance(definition, ast.ClassDef)
    meanings = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(meaning))):
                meanings[name] = meaning
    return meanings


def _is_public(name: str) -> bool:
    return not name.startswith("_") and name not in _INTERNAL
