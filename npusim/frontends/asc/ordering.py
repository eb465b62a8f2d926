"""Flags and barriers, written by hand."""

from typing import Any

from npusim.frontends.asc.enums import HardEvent, PipeID, expect
from npusim.jit.block import current_block
from npusim.jit.scalars import whole
from npusim.jit.source import caller
from npusim.kernel import events


def event_name(event: HardEvent) -> str:
    return expect(event, HardEvent, "event").name


def set_flag(event: HardEvent, event_id: Any = 0) -> None:
    events.set_flag(current_block(), event_name(event), whole(event_id, "event_id"), caller())


def wait_flag(event: HardEvent, event_id: Any = 0) -> None:
    events.wait_flag(current_block(), event_name(event), whole(event_id, "event_id"), caller())


def pipe_barrier(pipe: PipeID) -> None:
    events.pipe_barrier(current_block(), expect(pipe, PipeID, "pipe").name.removeprefix("PIPE_"), caller())


def data_cache_clean_and_invalid(*args: Any, **named: Any) -> None:
    """There is nothing to do: here a scalar store reaches GM at once, and a scalar load is never stale."""
    current_block()


def sync_all(*workspaces: Any, **options: Any) -> None:
    """A barrier across all blocks. The software form's workspaces are not needed, and go unused."""
    current_block().sync_all(caller())
