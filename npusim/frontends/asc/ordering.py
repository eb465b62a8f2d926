"""Flags and barriers, written by hand."""

from functools import lru_cache
from typing import Any

from npusim.frontends.asc.enums import PIPE_OF, HardEvent, PipeID, expect
from npusim.isa import Barrier, Flag, SetFlag, WaitFlag
from npusim.jit.block import current_block
from npusim.jit.errors import NotModelledError
from npusim.jit.scalars import whole
from npusim.jit.source import caller


def flag_of(event: HardEvent, event_id: Any) -> Flag:
    return _flag(expect(event, HardEvent, "event"), whole(event_id, "event_id"))


@lru_cache(maxsize=256)
def _flag(event: HardEvent, number: int) -> Flag:
    source, target = event.name.split("_")
    if source not in PIPE_OF or target not in PIPE_OF:
        raise NotModelledError(f"npusim does not model {event}, which belongs to the matrix unit.")
    return Flag(PIPE_OF[source], PIPE_OF[target], number)


def set_flag(event: HardEvent, event_id: Any = 0) -> None:
    current_block().issue(SetFlag(flag_of(event, event_id), where=caller()))


def wait_flag(event: HardEvent, event_id: Any = 0) -> None:
    current_block().issue(WaitFlag(flag_of(event, event_id), where=caller()))


def pipe_barrier(pipe: PipeID) -> None:
    name = expect(pipe, PipeID, "pipe").name.removeprefix("PIPE_")
    if name not in (*PIPE_OF, "ALL"):
        raise NotModelledError(f"npusim does not model {pipe}, which belongs to the matrix unit.")
    current_block().issue(Barrier(PIPE_OF.get(name), where=caller()))


def data_cache_clean_and_invalid(*args: Any, **named: Any) -> None:
    """There is nothing to do: here a scalar store reaches GM at once, and a scalar load is never stale."""
    current_block()


def sync_all(*workspaces: Any, **options: Any) -> None:
    """A barrier across all blocks. The software form's workspaces are not needed, and go unused."""
    current_block().sync_all()
