"""The loop that answers a program's host code, and its launches."""

from collections.abc import Sequence
from typing import Any, NoReturn

import msgspec

from npusim.cpp.calls import ANYWHERE, ON_HOST, Answer
from npusim.cpp.device import run_launch
from npusim.cpp.errors import CrashError
from npusim.cpp.memory import Region
from npusim.cpp.process import HOST, Child
from npusim.errors import Location, UsageError, refusal
from npusim.operators.views import Allocation, Pointer
from npusim.runtime import Device
from npusim.runtime.host import announce


class Host:
    """`extra_calls` are handlers that only this program has."""

    def __init__(self, child: Child, device: Device, extra_calls: dict[str, Any] | None = None) -> None:
        self.child, self.device, self.memory = child, device, child.memory
        self.launching_line = child.sites[0]
        self._handles: list[Any] = [None]  # the program holds an object's position here as a pointer
        self._calls = ANYWHERE | ON_HOST | (extra_calls or {})

    def serve(self) -> int:
        """Until the program ends. Returns its exit status."""
        while (batch := self.child.receive()) is not None:
            returned = None
            for message in batch:
                name, site, arguments = msgspec.msgpack.decode(message)
                where = self.child.sites[site]
                if name not in self._calls:
                    problem = "{call} works only inside a kernel, but the host calls it."
                    raise refusal("unsupported", problem, where, call=name)
                returned = self._calls[name](self, where, *arguments)
            self.child.answer(HOST, *Answer.of(returned))
        return self.child.status()

    def handle(self, thing: object) -> int:
        if thing is None:
            return 0
        self._handles.append(thing)
        return len(self._handles) - 1

    def held(self, handle: int, where: Location) -> Any:
        if handle >= len(self._handles):
            raise CrashError(f"{where}: this passes a pointer that no aclCreate call returned. Initialise it first.")
        return self._handles[handle]

    def region_at(self, address: int) -> Region | None:
        return self.memory.region_near(address - self.child.origin)

    def pointer(self, address: int) -> Pointer | None:
        """An address outside device memory points at no bytes."""
        if not address:
            return None
        region = self.region_at(address)
        if region is None:
            return Pointer(Allocation(0))
        return Pointer(region.allocation, address - self.child.origin - region.start)


@ON_HOST.named("configure")
def _configure(host: Host, where: Location) -> None:
    host.launching_line = where


@ON_HOST.named("launch")
def _launch(host: Host, where: Location, name: str, blocks: int, parameters: Sequence[tuple[str, int]]) -> None:
    announce(run_launch(host.child, host.device, name, blocks, parameters, host.launching_line))


@ON_HOST.named("called on the host")
def _called_on_the_host(host: Host, where: Location, name: str) -> NoReturn:
    raise CrashError(
        f"{where}: this is a kernel, but the host calls it as a function. Launch it as {name}<<<blocks>>>(...)."
    )


@ON_HOST.named("unknown kernel")
def _unknown_kernel(host: Host, where: Location, name: str) -> NoReturn:
    raise UsageError(f"{where}: no file defines the kernel {name}. Name its source file, and any template arguments.")


@ON_HOST.named("argument count")
def _argument_count(host: Host, where: Location, name: str, takes: int, given: int) -> NoReturn:
    raise UsageError(f"{where}: the kernel {name} takes {takes} arguments, but this launch gives it {given}.")
