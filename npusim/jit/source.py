"""Where in the user's source a call comes from."""

import linecache
import re
import sys
import traceback
from functools import lru_cache
from types import CodeType

from npusim.errors import Location

_ASSIGNED = re.compile(r"\s*(?:\w+\.)*([A-Za-z_]\w*)\s*(?::[^=]+)?[-+*/]?=(?!=)", re.ASCII)
_MOST_CALLS = 4096
# The line of each call, by its code's id and its offset. Keeping the code keeps the id from being used again.
_lines: dict[tuple[int, int], tuple[Location, CodeType]] = {}


@lru_cache(maxsize=4096)
def _is_ours(module: object) -> bool:
    return str(module).startswith("npusim.")


def raised_at(error: BaseException) -> Location:
    """The innermost line of a traceback that is not npusim's."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [(frame, line) for frame, line in frames if not _is_ours(frame.f_globals.get("__name__"))]
    return Location(lines[-1][0].f_code.co_filename, lines[-1][1]) if lines else caller()


def caller() -> Location:
    """The innermost line that is not npusim's."""
    frame = sys._getframe(2)  # only npusim calls this
    while (key := (id(frame.f_code), frame.f_lasti)) not in _lines:
        if not (_is_ours(frame.f_globals.get("__name__")) and frame.f_back):
            if len(_lines) == _MOST_CALLS:
                _lines.clear()
            _lines[key] = Location(frame.f_code.co_filename, frame.f_lineno), frame.f_code
            break
        frame = frame.f_back
    return _lines[key][0]


def assigned_name(where: Location, otherwise: str) -> str:
    """The variable that a line assigns, so that a finding can call a buffer what the user does."""
    match = _ASSIGNED.match(linecache.getline(where.file, where.line))
    return match[1] if match else otherwise
