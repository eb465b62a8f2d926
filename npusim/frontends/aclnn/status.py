"""How a call fails: it returns a status, and leaves a message for `aclGetRecentErrMsg`."""

import threading
from typing import NamedTuple, TypeVar

Status = TypeVar("Status", int, str)
_recent = threading.local()


class Failure(NamedTuple):
    status: int
    cause: str


def failed(call: str, status: Status, cause: str) -> Status:
    _recent.message = f"{call} returned {status}: {cause}"
    return status


def aclGetRecentErrMsg() -> str | None:
    """What caused this thread's last failure. Reading it clears it."""
    return vars(_recent).pop("message", None)
