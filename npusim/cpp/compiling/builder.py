"""Builds a program: each source is preprocessed, rewritten and compiled, then all are linked with the runtime."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from npusim.chips import Chip
from npusim.cpp.compiling.c_library import names_given_up
from npusim.cpp.compiling.cache import cache_folder, digest, entry
from npusim.cpp.compiling.compiler import Compiler, find_compiler
from npusim.cpp.compiling.declarations import calls_by_name
from npusim.cpp.compiling.includes import HEADERS, Reach, reach_of, stand_ins
from npusim.cpp.compiling.lines import LineTable
from npusim.cpp.compiling.rewriting import Kernel, rewrite
from npusim.cpp.errors import BuildError
from npusim.cpp.toolchains import toolchain_of
from npusim.errors import FileError, UsageError
from npusim.files.disk import PathLike

_PACKAGE = HEADERS.parent
_RUNTIME = _PACKAGE / "runtime"
_COMMON_FLAGS = ("-fno-pie", "-fno-omit-frame-pointer", "-U_FORTIFY_SOURCE", "-pthread", "-pipe")
_LINK_FLAGS = ("-no-pie", "-pthread", *(f"-Wl,--wrap={name}" for name in ("printf", "memcpy", "memmove", "memset")))
_DEVICE_CODE = re.compile(r"__aicore__|__global__|<<<|kernel_operator|tikicpulib")
_READ_BY_HEADERS = re.compile(r"_|ASCENDC_|NDEBUG|TILING_KEY_VAR")


@dataclass(frozen=True)
class Recipe:
    sources: tuple[Path, ...]
    include: tuple[Path, ...] = ()
    define: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)  # generated ones: the text of each name
    prelude: str = ""  # goes before each file's own text, after the language's declarations
    ending: str = ""  # goes after the first file's
    entry: str = ""  # an operator's kernel
    is_host_side: bool = False  # of an operator project, which has no device code whatever its headers say
    serves_launches: bool = False  # it gets a `main` that launches the kernel that it is asked for

    @property
    def link_flags(self) -> tuple[str, ...]:
        if self.serves_launches:
            return *_LINK_FLAGS, "-Wl,--wrap=main"  # in place of any that the kernels' files have
        if self.is_host_side:  # its files may name functions that are only for other chips
            return *_LINK_FLAGS, "-Wl,--unresolved-symbols=ignore-all,--export-dynamic,-z,lazy"
        return _LINK_FLAGS

    @classmethod
    def of(cls, sources: Iterable[PathLike], include: Iterable[PathLike], define: Mapping[str, object]) -> "Recipe":
        """From what a user gave, which is checked here."""
        include = [include] if isinstance(include, str | os.PathLike) else list(include)
        for folder in include:
            if not os.path.isdir(folder):
                raise FileError(f"The include folder {folder} does not exist. Check the name.")
        values = {name: "1" if value in (True, None) else str(value) for name, value in define.items()}
        values |= {name: "0" for name, value in define.items() if value is False}
        for name, value in values.items():
            if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", name, re.ASCII) or re.search("[\n\r\0]", value):
                raise UsageError(f"A macro is NAME or NAME=VALUE on one line, not {f'{name}={value}'!r}.")
        paths = dict.fromkeys(Path(source).resolve() for source in sources)
        return cls(tuple(paths), tuple(Path(folder).resolve() for folder in include), values)


class Executable(NamedTuple):
    path: Path
    lines: LineTable
    kernels: list[Kernel]
    sees_raw_accesses: bool


class _Facts(NamedTuple):
    """What rewriting a source found."""

    kernels: list[Kernel]
    has_main: bool


@cache
def _own_digest() -> str:
    files = [path for folder in ("include", "runtime", "compiling") for path in (_PACKAGE / folder).rglob("*.*")]
    texts = [path.read_bytes() for path in sorted([*files, _PACKAGE / "left_out.py"]) if path.suffix != ".pyc"]
    return digest(
        str(_PACKAGE), texts, [(name, [each.leading for each in calls]) for name, calls in calls_by_name().items()]
    )


def chip_macros(chip: Chip) -> dict[str, object]:
    toolchain = toolchain_of(chip)
    macros = {"NPUSIM_UB_BYTES": chip.ub_bytes, "NPUSIM_RESERVED_WORKSPACE": toolchain.reserved_workspace_bytes}
    return {**toolchain.macros, **macros, **({"NPUSIM_REGISTERS": 1} if chip.vector_registers else {})}


class _Unit:
    """One source file on its way to an object file."""

    def __init__(self, source: Path, reach: Reach, recipe: Recipe, chip: Chip, compiler: Compiler) -> None:
        self._source, self._reach, self._recipe, self._compiler = source, reach, recipe, compiler
        self._has_device_code = not recipe.is_host_side and _DEVICE_CODE.search(reach.text) is not None
        own_macros = chip_macros(chip)
        if not self._has_device_code:
            own_macros = {name: value for name, value in own_macros.items() if name.startswith("NPUSIM_")}
        self._flags = [f"-D{name}={value}" for name, value in {**own_macros, **recipe.define}.items()]
        self._flags += [f"-I{folder}" for folder in recipe.include]
        self._ending = recipe.ending if source == recipe.sources[0] else ""
        self.stubs: list[str] = []

    def _prelude(self) -> str:
        if not self._has_device_code:
            return ""
        # The API comes before any of the program's macros, which may have the names of its template parameters.
        api = "kernel_operator.h" if "kernel_operator.h" in self._reach.missing else "npusim/language.h"
        hidden = [name.partition("(")[0] for name in self._recipe.define if not _READ_BY_HEADERS.match(name)]
        lines = [f'#pragma push_macro("{name}")\n#undef {name}' for name in hidden]
        lines += [f'#include "{api}"', *(f'#pragma pop_macro("{name}")' for name in hidden)]
        if self._recipe.entry or not re.search(r"#\s*define\s+GET_TILING_DATA", self._reach.text):
            lines.append('#include "npusim/tiling_macros.h"')
        if any(name.startswith(("ORIG_DTYPE_", "FORMAT_")) for name in self._recipe.define):
            lines.append('#include "npusim/type_macros.h"')
        if self._recipe.serves_launches:
            lines += names_given_up(self._reach.text, self._recipe.entry)
        return "\n".join([*lines, self._recipe.prelude, ""])

    def built(self) -> Path:
        headers = {**self._recipe.headers, **dict(stand_ins(self._reach.missing, self._recipe.headers))}
        headers["npusim_prelude.h"] = self._prelude()
        generated = entry(digest(headers), partial(_write_headers, headers))
        self._flags += [f"-I{generated}", f"-I{HEADERS}", "-include", str(generated / "npusim_prelude.h")]
        texts = self._preprocessed(self._compiler.dialects[0]) if self._reach.has_computed_include else None
        inputs = self._reach.files, texts, self._flags, self._ending, self._recipe.entry, self.stubs
        return entry(digest(_own_digest(), self._compiler.identity, *inputs), self._compile)

    def _preprocessed(self, dialect: tuple[str, ...]) -> str:
        flags = *dialect, *_COMMON_FLAGS, *self._flags
        return self._compiler.run("-E", "-w", *flags, "-x", "c++", self._source).decode(errors="surrogateescape")

    def _compile(self, folder: Path) -> None:
        failures = []
        for dialect in self._compiler.dialects:
            text, kernels, has_main = rewrite(self._preprocessed(dialect), self.stubs, self._recipe.entry)
            rewritten = folder / "unit.ii"
            rewritten.write_text(f'{text}\n# 1 "<launch>"\n{self._ending}\n', "utf-8", "surrogateescape")
            flags = *dialect, *_COMMON_FLAGS, *self._compiler.program_flags
            try:
                self._compiler.run("-c", *flags, rewritten, "-o", folder / "unit.o")
            except BuildError as failure:
                failures.append(failure)
                continue
            rewritten.unlink()
            (folder / "facts").write_bytes(msgspec.msgpack.encode(_Facts(kernels, has_main)))
            return
        raise failures[0]


def _write_headers(headers: Mapping[str, str], folder: Path) -> None:
    for name, text in headers.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8", "surrogateescape")


def _runtime_part(compiler: Compiler, source: Path) -> Path:
    def make(folder: Path) -> None:
        switch = f"-DNPUSIM_SEES_RAW_ACCESSES={int(compiler.sees_raw_accesses)}"
        flags = "-std=gnu++17", "-O1", "-g0", *_COMMON_FLAGS, switch, f"-I{HEADERS}"
        compiler.run("-c", *flags, source, "-o", folder / "unit.o")

    return entry(digest(_own_digest(), compiler.identity, source.name), make)


def build(recipe: Recipe, chip: Chip) -> Executable:
    reaches = {source: reach_of(source, recipe.include) for source in recipe.sources}
    compiler = find_compiler()
    units = [_Unit(source, reach, recipe, chip, compiler) for source, reach in reaches.items()]
    stubs = {name for reach in reaches.values() for name in re.findall(r"aclrtlaunch_(\w+)\s*\(", reach.text)}
    for unit in units:
        unit.stubs = sorted(stubs)
    runtime = sorted(_RUNTIME.glob("*.cpp"))
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        jobs = [pool.submit(unit.built) for unit in units]
        jobs += [pool.submit(_runtime_part, compiler, source) for source in runtime]
        folders = [job.result() for job in jobs]
    finally:
        pool.shutdown(cancel_futures=True)
    facts = [msgspec.msgpack.decode((folder / "facts").read_bytes(), type=_Facts) for folder in folders[: len(units)]]
    if not (recipe.serves_launches or recipe.is_host_side or any(each.has_main for each in facts)):
        raise BuildError(
            f"{recipe.sources[0].name} has no main function. Name the file that has it too, name an operator "
            "project's folder, or launch the kernels from Python with npusim.load_kernels."
        )
    users_files = {str(path) for reach in reaches.values() for path in reach.files}
    key = digest([folder.name for folder in folders], recipe.link_flags)
    linked = entry(key, partial(_link, compiler, folders, users_files, recipe))
    lines = LineTable(**json.loads((linked / "lines.json").read_text()))
    kernels = [kernel for each in facts for kernel in each.kernels]
    return Executable(linked / "program", lines, kernels, compiler.sees_raw_accesses)


def _link(compiler: Compiler, folders: list[Path], users_files: set[str], recipe: Recipe, folder: Path) -> None:
    compiler.run(*(each / "unit.o" for each in folders), *recipe.link_flags, "-o", folder / "program")
    ours = str(cache_folder()), str(_PACKAGE), "/usr/", "<"

    def is_users(path: str) -> bool:
        return os.path.realpath(path) in users_files or not os.path.normpath(path).startswith(ours)

    table = LineTable.of((folder / "program").read_bytes(), is_users)
    (folder / "lines.json").write_text(json.dumps(vars(table)))
