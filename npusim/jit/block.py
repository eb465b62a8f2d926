"""The block that the calling thread's Python kernel is running as."""

from collections.abc import Callable
from contextvars import ContextVar

from npusim.kernel import Block
from npusim.kernel.errors import KernelRuntimeError

_current: ContextVar[Block | None] = ContextVar("npusim_block", default=None)


def run_as(block: Block, kernel: Callable[[], object]) -> None:
    token = _current.set(block)
    try:
        kernel()
    finally:
        _current.reset(token)


def running_block() -> Block | None:
    return _current.get()


def current_block() -> Block:
    block = _current.get()
    if block is None:
        raise KernelRuntimeError(
            "This call works only inside a kernel. Put it in a @jit function, and launch that as kernel[cores](...)."
        )
    return block
