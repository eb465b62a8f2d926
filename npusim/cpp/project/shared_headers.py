"""Finds the headers that a project names, but that only its library's build would put within reach.

That build searches the library's own folders, and copies each operator's kernel to a folder beside the others', so that
`../rms_norm/base.h` means a file in that operator's op_kernel. Each such name gets a header that leads to its file.
"""

import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from npusim.cpp.compiling.cache import entry_of_files
from npusim.cpp.compiling.includes import HEADERS, reach_of, stand_in_for

_LIBRARY_DEPTH = 3  # as in LIBRARY/experimental/math/OPERATOR
_MOST_STEPS_UP = 6
_NAME = re.compile(rf"(?:\./)?((?:\.\./){{0,{_MOST_STEPS_UP}}})((?:\w[\w-]*/)*\w[\w.-]*)", re.ASCII)
_FOR_KERNELS = {"inc/platform.h": "npusim/shared_platform.h", "inc/kernel_utils.h": "npusim/shared_utilities.h"}
_FOR_HOST = "npusim/host/tiling_base.h"
_INCLUDE_FOLDER = Path(*["up" for _ in range(_MOST_STEPS_UP)])  # deep enough for every name to stay in its entry


class SharedHeaders(NamedTuple):
    include: tuple[Path, ...]  # the folders to search, those that were given among them
    absent: list[str]  # names that host code goes without


def shared_headers(root: Path, side: str, sources: Sequence[Path], include: Sequence[Path]) -> SharedHeaders:
    """Host code names many headers only for their logging macros and helpers, so ours stand in for any absent one."""
    texts: dict[str, str] = {}
    absent: list[str] = []
    folders = tuple(include)
    while True:
        known = len(texts)
        for reach in (reach_of(source, folders) for source in sources):
            for name in sorted(reach.missing):
                parts = _NAME.fullmatch(name)
                if not parts or name in texts or f'"{name}"' not in reach.text or (HEADERS / name).exists():
                    continue
                if target := _target(root.resolve(), side, parts[2], climbs=bool(parts[1])):
                    texts[name] = f'#include "{target}"\n'
                elif side == "op_host" and not stand_in_for(name) and _may_be_the_vendors(name):
                    texts[name] = _unless_the_systems(name)
                    absent.append(name)
        if len(texts) == known:
            return SharedHeaders(folders, absent)
        folders = (*include, entry_of_files(texts, _INCLUDE_FOLDER))


def _may_be_the_vendors(name: str) -> bool:
    return name.endswith(".h") and not Path("/usr/include", name).exists()


def _unless_the_systems(name: str) -> str:
    return f'#if __has_include_next(<{name}>)\n#include_next <{name}>\n#else\n#include "{_FOR_HOST}"\n#endif\n'


def _target(root: Path, side: str, name: str, climbs: bool) -> str | None:
    """What the header of this name should include. The name has lost any `../`."""
    if side == "op_kernel" and name in _FOR_KERNELS:
        return _FOR_KERNELS[name]
    if found := _first(sorted(root.glob(f"{side}/**/{name}"))):
        return found
    if stand_in_for(name):
        return stand_in_for(name) if climbs else None
    return _first(_in_library(root, side, name))


def _in_library(root: Path, side: str, name: str) -> Iterator[Path]:
    """A folder that anyone can write to, such as /tmp, is nobody's library."""
    operator, _, file = name.partition("/")
    patterns = [name, f"common/inc/{name}", f"common/include/{name}", f"common/{side}/{name}"]
    if file:
        patterns += [f"{operator}/{side}/{file}", f"*/{operator}/{side}/{file}", f"*/{name}"]
    if operator == "inc":
        patterns.append(f"common/inc/{side}/{file}")
    libraries = root.parents[: min(_LIBRARY_DEPTH, len(root.parents) - 1)]
    for library in takewhile(lambda folder: not folder.stat().st_mode & stat.S_IWOTH, libraries):
        for pattern in patterns:
            yield from sorted(library.glob(pattern))


def _first(paths: Iterable[Path]) -> str | None:
    return next((str(path) for path in paths if path.is_file() and not re.search('["\n\r]', str(path))), None)
