"""How a user's script ended."""

import os
import traceback
from pathlib import Path

from npusim.cli.output import tell

_NPUSIM = f"{Path(__file__).parents[1]}{os.sep}"


def failure_status(error: Exception | SystemExit) -> int:
    """Shows a script's failure as Python would, and gives the exit status for it."""
    if not isinstance(error, SystemExit):
        tell(_own_traceback(error))
        return 2 if isinstance(error, SyntaxError) else 1
    if isinstance(error.code, int):
        return error.code
    tell(str(error.code))
    return 1


def _own_traceback(error: Exception) -> str:
    """Without the frames that started the script or its kernels."""
    shown = traceback.TracebackException.from_exception(error)
    own = [place for place, frame in enumerate(shown.stack) if not frame.filename.startswith(_NPUSIM)]
    shown.stack[:] = [shown.stack[place] for place in own] + (shown.stack[own[-1] + 1 :] if own else [])
    return "".join(shown.format()).rstrip()
