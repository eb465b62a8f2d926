"""One source file on its way to an object file: it is preprocessed, rewritten and compiled."""

import re
from collections.abc import Collection, Iterator
from functools import cache, partial
from pathlib import Path

import msgspec

from npusim.chips import Chip
from npusim.cpp.compiling.c_library import names_given_up
from npusim.cpp.compiling.cache import digest, entry, entry_of_files
from npusim.cpp.compiling.compiler import COMMON_FLAGS, Compiler, Dialect
from npusim.cpp.compiling.declarations import calls_by_name
from npusim.cpp.compiling.includes import HEADERS, Reach, stand_in_for, stand_ins
from npusim.cpp.compiling.recipe import Recipe
from npusim.cpp.compiling.repairs import compile_with_repairs
from npusim.cpp.compiling.rewriting import ENTRY, Facts, enlisting, rewrite
from npusim.cpp.errors import CompileError
from npusim.cpp.toolchains import toolchain_of

PACKAGE = HEADERS.parent
_API, _PRELUDE = "kernel_operator.h", "npusim_prelude.h"
_DEVICE_CODE = re.compile(r"__aicore__|__global__|<<<|kernel_operator|tikicpulib")
_READ_BY_HEADERS = re.compile(r"_|ASCENDC_|NDEBUG|TILING_KEY_VAR")
# Headers that a file gets if it has one of these words.
_ON_DEMAND = {
    "npusim/left_out/matrix.h": re.compile(r"Matmul|TCubeTiling|(Mmad|LoadData\w*|Fixpipe)Params"),
    "npusim/left_out/simt.h": re.compile(r"Simt::|__simt_"),
}


@cache
def own_digest() -> str:
    """Of all in npusim that a build depends on."""
    files = [path for folder in ("include", "runtime", "compiling") for path in (PACKAGE / folder).rglob("*.*")]
    texts = [path.read_bytes() for path in sorted([*files, PACKAGE / "left_out.py"]) if path.suffix != ".pyc"]
    signatures = [(name, [each.leading for each in calls]) for name, calls in calls_by_name().items()]
    return digest(str(PACKAGE), texts, signatures)


def chip_macros(chip: Chip) -> dict[str, object]:
    toolchain = toolchain_of(chip)
    macros: dict[str, object] = {
        **toolchain.macros,
        "NPUSIM_UB_BYTES": chip.ub_bytes,
        "NPUSIM_RESERVED_UB": toolchain.reserved_ub_bytes,
        "NPUSIM_RESERVED_WORKSPACE": toolchain.reserved_workspace_bytes,
    }
    if chip.vector_registers:
        macros["NPUSIM_REGISTERS"] = 1
    return macros


def facts_in(folder: Path) -> Facts:
    return msgspec.msgpack.decode((folder / "facts").read_bytes(), type=Facts)


class Unit:
    """`stubs` are the kernels whose aclrtlaunch_ function the program declares for itself."""

    def __init__(
        self, source: Path, reach: Reach, recipe: Recipe, chip: Chip, compiler: Compiler, stubs: Collection[str]
    ) -> None:
        self._source, self._reach, self._recipe, self._compiler = source, reach, recipe, compiler
        self._stubs = sorted(stubs)
        self._has_device_code = not recipe.is_host_side and _DEVICE_CODE.search(reach.text) is not None
        self._instances = [each for each in recipe.instances if self._has_device_code and _name(each) in reach.text]
        own_macros = chip_macros(chip)
        if not self._has_device_code:
            own_macros = {name: value for name, value in own_macros.items() if name.startswith("NPUSIM_")}
        headers = {**recipe.headers, **dict(stand_ins(reach.missing, recipe.headers))}
        generated = entry_of_files({**headers, _PRELUDE: "\n".join([*self._prelude(), ""])})
        self._flags = [f"-D{name}={value}" for name, value in {**own_macros, **recipe.define}.items()]
        self._flags += [f"-I{folder}" for folder in (*recipe.include, generated, HEADERS)]
        self._flags += ["-include", _PRELUDE]  # by its name, since clang cannot take a path with a quote here

    def _prelude(self) -> Iterator[str]:
        """The API comes before any of the program's macros, which may have the names of its template parameters."""
        if not self._has_device_code:
            return
        recipe, text = self._recipe, self._reach.text
        headers = [_API if _API in map(stand_in_for, self._reach.missing) else "npusim/language.h"]
        headers += [header for header, words in _ON_DEMAND.items() if words.search(text)]
        hidden = [name.partition("(")[0] for name in recipe.define if not _READ_BY_HEADERS.match(name)]
        yield from (f'#pragma push_macro("{name}")\n#undef {name}' for name in hidden)
        yield from (f'#include "{header}"' for header in headers)
        yield from (f'#pragma pop_macro("{name}")' for name in hidden)
        if recipe.entry or not re.search(r"#\s*define\s+GET_TILING_DATA", text):
            yield '#include "npusim/tiling_macros.h"'
        if any(name.startswith(("ORIG_DTYPE_", "FORMAT_")) for name in recipe.define):
            yield '#include "npusim/type_macros.h"'
        if recipe.serves_launches:
            yield from names_given_up(text, recipe.entry)
        yield recipe.prelude

    def built(self) -> Path:
        """The folder of its object file."""
        text = self._preprocessed(self._compiler.dialects[0]) if self._reach.has_computed_include else None
        recipe = self._recipe
        settings = self._flags, self._instances, self._stubs, recipe.entry, recipe.entry_arguments, recipe.is_host_side
        return entry(digest(own_digest(), self._compiler.identity, self._reach.files, text, settings), self._compile)

    def _preprocessed(self, dialect: Dialect) -> str:
        flags = *dialect, *COMMON_FLAGS, *self._flags
        return self._compiler.run("-E", "-w", *flags, "-x", "c++", self._source).decode(errors="surrogateescape")

    def _compile(self, folder: Path) -> None:
        failures = []
        for dialect in self._compiler.dialects:
            try:
                return compile_with_repairs(self._preprocessed(dialect), partial(self._try, folder, dialect))
            except CompileError as failure:
                failures.append(failure)
        if "atvoss/" in self._reach.text:
            raise CompileError(f"{failures[0]}\nThis file includes ATVOSS, a library that npusim leaves out.")
        raise failures[0]

    def _try(self, folder: Path, dialect: Dialect, text: str) -> None:
        text, facts = rewrite(text, self._stubs, self._recipe.entry)
        rewritten = folder / "unit.ii"
        ending = "\n".join(self._enlistings(facts))
        rewritten.write_text(f'{text}\n# 1 "<launch>"\n{ending}\n', "utf-8", "surrogateescape")
        checks = () if self._recipe.is_host_side else self._compiler.checking_flags
        flags = *dialect, *COMMON_FLAGS, *self._compiler.program_flags, *checks
        self._compiler.run("-c", *flags, rewritten, "-o", folder / "unit.o")
        rewritten.unlink()
        (folder / "facts").write_bytes(msgspec.msgpack.encode(facts))

    def _enlistings(self, facts: Facts) -> Iterator[str]:
        templates = {kernel.name for kernel in facts.kernels if kernel.is_template}
        yield from (enlisting(each, each) for each in self._instances if _name(each) in templates)
        if self._recipe.entry in templates:
            yield enlisting(ENTRY, f"{ENTRY}<{self._recipe.entry_arguments}>")
        elif self._recipe.entry:
            yield enlisting(ENTRY, ENTRY)


def _name(instance: str) -> str:
    return instance.partition("<")[0].rpartition("::")[2].strip()
