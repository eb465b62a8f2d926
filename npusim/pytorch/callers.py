"""Tells the user's code from that of libraries, and from torch's and npusim's own."""

import os
import site
import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Literal

from npusim.errors import Location

Owner = Literal["user", "library", "internal"]


def _folders(*paths: object) -> tuple[str, ...]:
    return tuple(f"{path}{os.sep}" for path in paths)


_NPUSIM = _folders(Path(__file__).parents[1])
_PACKAGES = _folders(*site.getsitepackages(), site.getusersitepackages())
_PYTHON = *_folders(sysconfig.get_path("stdlib")), "<frozen "


@cache
def owner_of(file: str) -> Owner:
    torch = _folders(Path(sys.modules["torch"].__file__ or "").parent)
    if file.startswith(_NPUSIM + torch):
        return "internal"
    if file.startswith(_PACKAGES) or {"site-packages", "dist-packages"} & set(Path(file).parts):
        return "library"
    return "internal" if file.startswith(_PYTHON) else "user"


def owner(frame: FrameType | None) -> Owner:
    """Whose code a frame runs. That of an import statement, if the frame is Python's import machinery."""
    while frame and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return owner_of(frame.f_code.co_filename) if frame else "internal"


def calling_lines() -> tuple[Location | None, Location | None]:
    """The user's innermost line, and the innermost line of any library that it called on the way here."""
    frame: FrameType | None = sys._getframe(1)
    library = None
    while frame:
        file = frame.f_code.co_filename
        kind = owner_of(file)
        if kind == "user":
            return Location(file, frame.f_lineno), library
        if kind == "library" and library is None:
            library = Location(file, frame.f_lineno)
        frame = frame.f_back
    return None, library


def called_by_torch() -> bool:
    """Whether the innermost code outside npusim is torch's own."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(_NPUSIM):
        frame = frame.f_back
    return owner(frame) == "internal"
