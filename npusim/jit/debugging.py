"""Assertions and printing in a kernel, at compile time and at run time."""

from typing import Any

from npusim.errors import Location
from npusim.jit.block import current_block, running_block
from npusim.jit.source import caller
from npusim.jit.types import unwrapped
from npusim.kernel import Block
from npusim.kernel.errors import KernelAssertionError, KernelTypeError, described


def static_assert(test: Any, message: str | None = None) -> None:
    """`test` must be a constant."""
    if not isinstance(unwrapped(test), bool):
        raise KernelTypeError(f"static_assert takes a constant True or False, not {described(test)}.")
    device_assert(unwrapped(test), message)


def device_assert(test: Any, message: str | None = None) -> None:
    if not test:
        raise KernelAssertionError(message or "An assertion failed.")


def _printed(block: Block) -> set[Location]:
    return set()


def static_print(*values: Any, **options: Any) -> None:
    """Prints once for the launch, as the compiler would."""
    if block := running_block():
        printed = block.state(_printed)
        if block.index or caller() in printed:
            return
        printed.add(caller())
    print(*map(unwrapped, values), **options)


def device_print(*values: Any, sep: str | None = None, end: str | None = None) -> None:
    current_block()
    print(*values, sep=sep, end=end)
