"""What the kernels before a launch left in the caches.

A profile has no addresses, so an input is taken to be the latest output of its size and type. It is still in L2 unless
too many bytes have moved since. Anything else in a running model finds L2 full of other kernels' dirty lines. On
captures of Atlas A2 this rule beat a model of L2 as a list of tensors, which mistakes other layers' weights for the
input.
"""

from collections import defaultdict
from typing import NamedTuple

from npusim.chips import Chip
from npusim.files.profiles import OPERATORS, Kernel, Profile, TensorSize
from npusim.timing import InstructionCache

INFERRED_DOUBT = 0.35  # how much of the span from warm to dirty stays in the range of a launch whose state is inferred
_MOST_OWN_BYTES = 3  # times L2's size, for a launch to gain from what is there


class Context(NamedTuple):
    """`cause` is the same for all launches that got their L2 state in the same way, and `reason` has the details."""

    cache: str
    icache: str
    cause: str
    reason: str


class _Write(NamedTuple):
    kernel: Kernel
    moved: int  # by the device in all, when it was done


def contexts(profile: Profile, chip: Chip, cache: str = "auto") -> dict[int, Context]:
    """For the line of each cast and quantiser. Any `cache` but `auto` holds for all of them."""
    kernels = profile.kernels.values()
    # A list of casts alone does not show what ran between them.
    is_whole = any(kernel.operator not in OPERATORS and (kernel.inputs or kernel.outputs) for kernel in kernels)
    devices: dict[str, _History] = defaultdict(lambda: _History(chip, is_whole))
    found = {}
    for kernel in kernels:
        history = devices[kernel.device]
        if kernel.operator in OPERATORS and kernel.inputs:
            state, cause, details = history.l2_for(kernel) if cache == "auto" else (cache, "it was given", "")
            found[kernel.line] = Context(state, history.icache_for(kernel), cause, cause + details)
        history.add(kernel)
    return found


class _History:
    """What one device has run so far."""

    def __init__(self, chip: Chip, is_whole: bool) -> None:
        self._chip, self._is_whole = chip, is_whole
        self._window = chip.reuse_window * chip.l2_bytes
        self._moved = 0
        self._writes: dict[TensorSize, _Write] = {}
        self._icache = InstructionCache()

    def add(self, kernel: Kernel) -> None:
        self._moved += _bytes_of(kernel)
        for tensor in kernel.outputs:
            self._writes[tensor] = _Write(kernel, self._moved)
        if _is_on_cores(kernel):
            self._icache = self._icache.after(_code_of(kernel))

    def icache_for(self, kernel: Kernel) -> str:
        """Captures show that a launch on one core misses however recent the last was, as if it got another core."""
        return self._icache.state_for(_code_of(kernel)) if self._is_whole and kernel.cores != 1 else "cold"

    def l2_for(self, kernel: Kernel) -> tuple[str, str, str]:
        """The state, its cause, and the details that follow it."""
        if not self._window:
            return "auto", f"no rule for L2 is established on {self._chip.name}, so its size decides", ""
        if _bytes_of(kernel) >= _MOST_OWN_BYTES * self._chip.l2_bytes and self._is_whole:
            return "dirty", "it is far larger than L2", ""
        write = self._writes.get(kernel.inputs[0])
        if write is None or (not self._is_whole and self._moved > write.moved):
            if self._is_whole and self._moved >= self._window:
                return "dirty", "no earlier kernel wrote its input", ""
            return "auto", "the profile does not show where its input came from, so its size decides", ""
        since = self._moved - write.moved
        details = f": {write.kernel.operator} on line {write.kernel.line}, with {since / 1e6:,.1f} MB moved since"
        if not _is_on_cores(write.kernel):
            return "dirty", "its input came from an engine outside the cores", details
        if since >= self._window:
            return "dirty", "its input was written too long ago", details
        return "warm", "a recent kernel wrote its input", details


def _bytes_of(kernel: Kernel) -> int:
    return sum(dtype.nbytes(elements) for dtype, elements in (*kernel.inputs, *kernel.outputs))


def _is_on_cores(kernel: Kernel) -> bool:
    return kernel.engine in ("aicore", "unknown")


def _code_of(kernel: Kernel) -> tuple[object, ...]:
    """As on a `Device`, launches of one operator, types and core count run the same code."""
    return kernel.operator, tuple(tensor.dtype for tensor in (*kernel.inputs, *kernel.outputs)), kernel.cores
