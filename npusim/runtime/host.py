"""Which device a launch runs on when nobody names one, and who is told of its result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from npusim.chips import DEFAULT_CHIP, Chip
from npusim.runtime.launching import Device, active_device
from npusim.runtime.result import Result


class KernelWarning(UserWarning):
    """A finding of a launch outside any device, where no `results` would hold it."""


class Host:
    """The process that launches kernels, from any of its threads. A script that npusim runs is a host of its own."""

    def __init__(self) -> None:
        self.chip: Chip | None = None
        self.on_card = False  # the program believes that it has a real card
        self.allow: frozenset[str] = frozenset()

    def choose(self, chip: Chip) -> None:
        self.chip = chip

    def use_card(self) -> None:
        self.on_card = True
        for listener in card_listeners:
            listener()

    def new_device(self) -> Device:
        """For a launch outside any `with device` block."""
        return Device(self.chip or DEFAULT_CHIP, self.allow)

    def launched(self, result: Result) -> None:
        pass


card_listeners: list[Callable[[], object]] = []  # called whenever a program asks for a card
hosts = [Host()]  # the last is the current one
_listeners: ContextVar[tuple[Callable[[Result], None], ...]] = ContextVar("npusim_listeners", default=())


def launch_device() -> Device:
    return active_device() or hosts[-1].new_device()


@contextmanager
def listening(listener: Callable[[Result], None]) -> Iterator[None]:
    """Calls `listener` with the result of each kernel that is launched meanwhile."""
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def announce(result: Result) -> None:
    for listener in (hosts[-1].launched, *_listeners.get()):
        listener(result)
