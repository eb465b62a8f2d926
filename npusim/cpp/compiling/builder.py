"""Builds a program: its sources are compiled, then linked with the runtime."""

import json
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from npusim.chips import Chip
from npusim.cpp.compiling.cache import cache_folder, digest, entry
from npusim.cpp.compiling.compiler import COMMON_FLAGS, Compiler, find_compiler
from npusim.cpp.compiling.includes import HEADERS, reach_of
from npusim.cpp.compiling.lines import LineTable
from npusim.cpp.compiling.recipe import Recipe
from npusim.cpp.compiling.rewriting import Kernel
from npusim.cpp.compiling.unit import PACKAGE, Unit, facts_in, own_digest
from npusim.cpp.errors import BuildError


class Executable(NamedTuple):
    path: Path
    lines: LineTable
    kernels: list[Kernel]
    sees_raw_accesses: bool


def build(recipe: Recipe, chip: Chip) -> Executable:
    reaches = {source: reach_of(source, recipe.include) for source in recipe.sources}
    compiler = find_compiler()
    stubs = {name for reach in reaches.values() for name in re.findall(r"aclrtlaunch_(\w+)\s*\(", reach.text)}
    jobs: list[Callable[[], Path]] = [Unit(*each, recipe, chip, compiler, stubs).built for each in reaches.items()]
    jobs += [partial(_runtime_part, compiler, source) for source in sorted(PACKAGE.glob("runtime/*.cpp"))]
    folders = _side_by_side(jobs)

    facts = [facts_in(folder) for folder in folders[: len(reaches)]]
    if not (recipe.serves_launches or recipe.is_host_side or any(each.has_main for each in facts)):
        raise BuildError(
            f"{recipe.sources[0].name} has no main function. Name the file that has it too, name an operator "
            "project's folder, or launch the kernels from Python with npusim.load_kernels."
        )
    # Only now is it known which instances of one file's templates the others launch.
    if wanted := sorted({instance for each in facts for instance in each.instances} - set(recipe.instances)):
        return build(replace(recipe, instances=(*recipe.instances, *wanted)), chip)

    users_files = {str(path) for reach in reaches.values() for path in reach.files}
    key = digest([folder.name for folder in folders], recipe.link_flags)
    linked = entry(key, partial(_link, compiler, folders, users_files, recipe))
    lines = LineTable(**json.loads((linked / "lines.json").read_text()))
    kernels = [kernel for each in facts for kernel in each.kernels]
    return Executable(linked / "program", lines, kernels, compiler.sees_raw_accesses)


def _side_by_side(jobs: list[Callable[[], Path]]) -> list[Path]:
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        return [future.result() for future in [pool.submit(job) for job in jobs]]
    finally:
        pool.shutdown(cancel_futures=True)


def _runtime_part(compiler: Compiler, source: Path) -> Path:
    def make(folder: Path) -> None:
        switch = f"-DNPUSIM_SEES_RAW_ACCESSES={int(compiler.sees_raw_accesses)}"
        flags = "-std=gnu++17", "-O1", "-g0", *COMMON_FLAGS, switch, f"-I{HEADERS}"
        compiler.run("-c", *flags, source, "-o", folder / "unit.o")

    return entry(digest(own_digest(), compiler.identity, source.name), make)


def _link(compiler: Compiler, folders: list[Path], users_files: set[str], recipe: Recipe, folder: Path) -> None:
    compiler.run(*(each / "unit.o" for each in folders), *recipe.link_flags, "-o", folder / "program")
    ours = str(cache_folder()), str(PACKAGE), "/usr/", "<"

    def is_users(path: str) -> bool:
        return os.path.realpath(path) in users_files or not os.path.normpath(path).startswith(ours)

    table = LineTable.of((folder / "program").read_bytes(), is_users)
    (folder / "lines.json").write_text(json.dumps(vars(table)))
