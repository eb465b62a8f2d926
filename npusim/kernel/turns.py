"""Runs a launch's blocks one at a time. They take turns wherever one waits, so a run is deterministic.

The launching thread runs blocks itself until one of them waits. From then on each new block gets a thread, which only
keeps its stack: the launching thread hands out the turns, and sleeps during each.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass

RunBlock = Callable[[int], None]  # takes the block's index


class _Abandoned(BaseException):
    """Unwinds a waiting block when another has failed."""


class _BlockThread:
    def __init__(self, run_block: RunBlock, index: int) -> None:
        self._abandoned = False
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
            run_block(index)
        except BaseException as failure:
            self._failure = failure
        self._paused.release()

    def pause(self) -> None:
        self._paused.release()
        self._await_turn()

    def _await_turn(self) -> None:
        if not self._abandoned:
            self._go.acquire()
        if self._abandoned:
            raise _Abandoned

    def take_turn(self) -> None:
        self._go.release()
        self._paused.acquire()
        if self._failure:
            raise self._failure

    def abandon(self) -> None:
        self._abandoned = True
        self._go.release()
        self._thread.join(timeout=1)  # it may be the one that the user interrupted


@dataclass(eq=False)
class _Waiting:
    thread: _BlockThread | None  # None for the block on the launching thread
    can_go_on: Callable[[], bool] | None  # None at a sync_all that not every block has reached
    is_stuck: bool = False


class Turns:
    """No more blocks than `cores` have started and not yet ended, as on the device."""

    def __init__(self, blocks: int, cores: int, run_block: RunBlock, on_resume: Callable[[], object] | None) -> None:
        self._on_resume = on_resume
        self._unstarted, self._cores, self._run_block = deque(range(blocks)), cores, run_block
        self._waiting: list[_Waiting] = []  # the longest first
        self._running: _BlockThread | None = None

    def run(self) -> None:
        try:
            while self._unstarted:
                self._run_block(self._unstarted.popleft())
                self._hand_out_turns()
        finally:
            for thread in filter(None, [self._running, *(each.thread for each in self._waiting)]):
                thread.abandon()

    @property
    def has_unstarted_blocks(self) -> bool:
        return bool(self._unstarted)

    def wait_for_all(self) -> None:
        """Returns once every other block waits for all too, or has ended."""
        self._wait(_Waiting(self._running, None))

    def wait_until(self, can_go_on: Callable[[], bool], is_stuck: bool) -> bool:
        """Lets the others run. Returns False if none of them can, so that the condition will never hold.

        A block that `is_stuck` gets that answer only once every block that might yet stop waiting has tried.
        """
        self._wait(_Waiting(self._running, can_go_on, is_stuck))
        return can_go_on()

    def _wait(self, waiting: _Waiting) -> None:
        self._waiting.append(waiting)
        if waiting.thread:
            waiting.thread.pause()
        else:
            self._hand_out_turns()
        if self._on_resume:
            self._on_resume()

    def _hand_out_turns(self) -> None:
        """Until it is the turn of the block on this thread, or no block waits."""
        while self._waiting and (thread := self._next()):
            self._running = thread
            thread.take_turn()
            self._running = None

    def _next(self) -> _BlockThread | None:
        if self._unstarted and len(self._waiting) < self._cores:
            return _BlockThread(self._run_block, self._unstarted.popleft())
        if not any(each.can_go_on for each in self._waiting):
            for each in self._waiting:
                each.can_go_on = lambda: True
        chosen = next((each for each in self._waiting if each.can_go_on and each.can_go_on()), None)
        if chosen is None:
            chosen = min((each for each in self._waiting if each.can_go_on), key=lambda each: each.is_stuck)
        self._waiting.remove(chosen)
        return chosen.thread
