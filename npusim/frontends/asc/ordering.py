"""Flags and barriers, written by hand."""

from typing import Any

from npusim.frontends.asc.enums import HardEvent, PipeID, expect
from npusim.frontends.asc.tensors import operand_of
from npusim.isa import Operand
from npusim.jit.block import current_block
from npusim.jit.scalars import whole
from npusim.jit.source import caller
from npusim.kernel import events, handshakes
from npusim.kernel.errors import NotModelledError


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


def _workspaces(gm_workspace: Any, ub_workspace: Any) -> tuple[Operand, Operand]:
    return operand_of(gm_workspace, "gm_workspace"), operand_of(ub_workspace, "ub_workspace")


def ib_set(gm_workspace: Any, ub_workspace: Any, block_idx: Any, event_id: Any, is_aiv_only: bool = True) -> None:
    """Raises a signal under the number of a block, usually its own. The workspace in GM must start as zeros."""
    signal = whole(block_idx, "block_idx"), whole(event_id, "event_id")
    handshakes.ib_set(current_block(), *_workspaces(gm_workspace, ub_workspace), *signal, caller())


def ib_wait(gm_workspace: Any, ub_workspace: Any, block_idx: Any, event_id: Any, is_aiv_only: bool = True) -> None:
    """Waits for the signal of `ib_set`, and lowers it."""
    signal = whole(block_idx, "block_idx"), whole(event_id, "event_id")
    handshakes.ib_wait(current_block(), *_workspaces(gm_workspace, ub_workspace), *signal, caller())


def notify_next_block(gm_workspace: Any, ub_workspace: Any) -> None:
    handshakes.notify_next_block(current_block(), *_workspaces(gm_workspace, ub_workspace), caller())


def wait_pre_block(gm_workspace: Any, ub_workspace: Any) -> None:
    handshakes.wait_pre_block(current_block(), *_workspaces(gm_workspace, ub_workspace), caller())


def cross_core_set_flag(flag_id: Any, mode_id: Any, pipe: PipeID) -> None:
    """In mode 0, which is among all the blocks. The wait does all the work."""
    if whole(mode_id, "mode_id") != 0:
        raise NotModelledError("npusim models cross-core flags in mode 0 only. The others work within an AI Core.")


def cross_core_wait_flag(flag_id: Any, mode_id: Any = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """Taken for `sync_all`, so it also orders what was issued between the set and the wait."""
    cross_core_set_flag(flag_id, mode_id, pipe)
    sync_all()
