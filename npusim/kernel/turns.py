"""Runs a launch's blocks one after another. They take turns at each sync_all, so a run is deterministic."""

import sys
import threading
from collections.abc import Callable
from contextvars import copy_context

RunBlock = Callable[[int, Callable[[], None]], None]  # takes the block's index, and what to call at a sync_all


class _Abandoned(BaseException):
    """Unwinds a waiting block when another has failed."""


class _Pausable:
    """A block on a thread, which only keeps its stack: it runs while the launching thread waits for it."""

    def __init__(self, run_block: RunBlock, index: int) -> None:
        self.ended = self._abandoned = False
        self._failure: BaseException | None = None
        self._go, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        arguments = self._run, run_block, index, sys.gettrace()
        self._thread = threading.Thread(target=copy_context().run, args=arguments, name=f"block {index}", daemon=True)
        self._thread.start()

    def _run(self, run_block: RunBlock, index: int, debugger: Callable[..., None] | None) -> None:
        try:
            self._await_turn()
            if sys.gettrace() is None:
                sys.settrace(debugger)
            run_block(index, self._pause)
        except BaseException as failure:
            self._failure = failure
        self.ended = True
        self._paused.release()

    def _pause(self) -> None:
        self._paused.release()
        self._await_turn()

    def _await_turn(self) -> None:
        if not self._abandoned:
            self._go.acquire()
        if self._abandoned:
            raise _Abandoned

    def take_turn(self) -> None:
        if not self.ended:
            self._go.release()
            self._paused.acquire()
            if self._failure:
                raise self._failure

    def abandon(self) -> None:
        self._abandoned = True
        self._go.release()
        self._thread.join(timeout=1)  # it may be the one that the user interrupted


def run_blocks(count: int, run_block: RunBlock) -> None:
    """Threads start only when a block waits, and only for the blocks after it."""
    indices = iter(range(count))
    others: list[_Pausable] = []

    def let_others_run() -> None:
        others.extend(_Pausable(run_block, index) for index in indices)
        for other in others:
            other.take_turn()

    try:
        for index in indices:
            run_block(index, let_others_run)
        while not all(other.ended for other in others):
            let_others_run()
    finally:
        for other in others:
            other.abandon()
