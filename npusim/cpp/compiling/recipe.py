"""What to build a program from."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from npusim.errors import FileError, UsageError
from npusim.files.disk import PathLike

_LINK_FLAGS = ("-no-pie", "-pthread", *(f"-Wl,--wrap={name}" for name in ("printf", "memcpy", "memmove", "memset")))


@dataclass(frozen=True)
class Recipe:
    sources: tuple[Path, ...]
    include: tuple[Path, ...] = ()
    define: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)  # generated ones: the text of each name
    prelude: str = ""  # goes before each file's own text, after the language's declarations
    instances: tuple[str, ...] = ()  # of template kernels, to be launched by name
    entry: str = ""  # an operator's kernel
    entry_arguments: str = ""  # if that is a template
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
