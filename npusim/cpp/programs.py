"""Runs a C++ program that has its own `main`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from npusim.chips import DEFAULT_CHIP, ChipSpec
from npusim.errors import UsageError
from npusim.files.disk import PathLike
from npusim.runtime import Device, Result

SUFFIXES = (".asc", ".cpp", ".cc", ".cxx", ".cce")


class CppRun(NamedTuple):
    """A program's launches, and its exit status."""

    results: list[Result]
    status: int


def is_cpp(path: PathLike) -> bool:
    """Whether this is a C++ source file, or a folder, which can only be an operator project."""
    return Path(path).suffix.lower() in SUFFIXES or os.path.isdir(path)


def run_cpp(
    sources: PathLike | Iterable[PathLike],
    argv: Sequence[str] = (),
    *,
    include: Iterable[PathLike] = (),
    define: Mapping[str, object] | None = None,
    chip: ChipSpec | None = None,
    overrides: Mapping[str, Any] | None = None,
    allow: Iterable[str] = (),
    strict: bool = False,
    cache: str = "auto",
    icache: str = "cold",
) -> CppRun:
    """Build and run a C++ program, with the user's rights. `include` and `define` are the compiler's -I and -D.

    A folder among the sources is an operator project, whose `aclnn_` header the program may include.
    """
    from npusim.cpp.compiling.builder import build
    from npusim.cpp.compiling.recipe import Recipe
    from npusim.cpp.host import Host
    from npusim.cpp.memory import SharedMemory
    from npusim.cpp.process import Child
    from npusim.cpp.project.layout import usual_chip

    paths = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    files = [path for path in paths if not os.path.isdir(path)]
    folders = [path for path in paths if path not in files]
    usual = usual_chip(Path(folders[0])) if folders else DEFAULT_CHIP
    device = Device(chip or usual, allow, strict=strict, cache=cache, icache=icache, overrides=overrides)
    if not files:
        raise UsageError("There is no source file to run. For an operator project by itself, use run_project.")
    recipe, operator_calls = Recipe.of(files, include, define or {}), {}
    with device, SharedMemory(device.chip) as memory:
        if folders:
            from npusim.cpp.project.aclnn_calls import calls_of, headers_of
            from npusim.cpp.project.project import Project

            projects = [Project(folder, recipe, device, memory) for folder in folders]
            headers = {name: text for project in projects for name, text in headers_of(project).items()}
            recipe, operator_calls = replace(recipe, headers=headers), calls_of(projects)
        with Child(build(recipe, device.chip), memory, files, argv) as child:
            status = Host(child, device, operator_calls).serve()
    return CppRun(device.results, status)
